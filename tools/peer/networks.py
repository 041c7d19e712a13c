"""Published networks as their makers' libraries build them, with seeded random weights."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

CLASSES = 80


@dataclass(frozen=True)
class Network:
    build: Callable[[], torch.nn.Module]
    side: int
    outputs: tuple[str, ...]
    family: str | None = None


class Outputs(torch.nn.Module):
    """Picks a module's results out of whatever it returns them in."""

    def __init__(self, inner: torch.nn.Module, *keys: Any) -> None:
        super().__init__()
        self.inner = inner
        self.keys = keys

    def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.inner(pictures)
        return tuple((results[key] if isinstance(results, dict | tuple) else results) for key in self.keys)


def yolo(name: str) -> torch.nn.Module:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.nn.tasks import DetectionModel

    model = DetectionModel(f"{name}.yaml", nc=CLASSES, verbose=False).eval().fuse(verbose=False)
    model.model[-1].export = True
    model.model[-1].format = "onnx"
    return Outputs(model, 0)


def convnext() -> torch.nn.Module:
    import timm

    return Outputs(timm.create_model("convnext_tiny", num_classes=CLASSES), 0)


def dinov2(side: int) -> torch.nn.Module:
    """With a linear head on the class token and the mean of the patches, so that every token is needed."""
    from transformers import Dinov2Config, Dinov2ForImageClassification

    config = Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=side, num_labels=CLASSES)
    return Outputs(Dinov2ForImageClassification(config), "logits")


def rf_detr_nano() -> torch.nn.Module:
    from transformers import RfDetrConfig, RfDetrDinov2Config, RfDetrForObjectDetection

    backbone = RfDetrDinov2Config(
        hidden_size=384, num_attention_heads=6, image_size=384, patch_size=16, num_windows=2, out_indices=[3, 6, 9, 12]
    )
    config = RfDetrConfig(backbone_config=backbone, decoder_layers=2, decoder_n_points=2, num_labels=91)
    model = RfDetrForObjectDetection(config)
    for module in model.modules():
        # Tracing would resize the positions to the size that they have, by a method that ONNX lacks.
        if hasattr(module, "interpolate_pos_encoding"):
            module.interpolate_pos_encoding = lambda *_, owner=module: owner.position_embeddings
    return Outputs(model, "pred_boxes", "logits")


NETWORKS = {
    **{name: Network(partial(yolo, name), 640, ("output0",)) for name in ("yolov8n", "yolov8s", "yolov8x", "yolo11m")},
    "convnext-t": Network(convnext, 224, ("logits",), "classifier"),
    "dinov2-s-224": Network(partial(dinov2, 224), 224, ("logits",), "classifier"),
    "dinov2-s-448": Network(partial(dinov2, 448), 448, ("logits",), "classifier"),
    "rf-detr-n": Network(rf_detr_nano, 384, ("dets", "labels")),
}


def build(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    """The module, which is the same in every process, and one input for it."""
    torch.manual_seed(0)
    network = NETWORKS[name]
    module = network.build().eval().requires_grad_(False)
    return module, torch.rand(1, 3, network.side, network.side)


def export(name: str, folder: Path) -> Path:
    """Writes the ONNX file, unless the folder has it."""
    path = folder / f"{name}.onnx"
    if not path.exists():
        module, picture = build(name)
        outputs = list(NETWORKS[name].outputs)
        torch.onnx.export(
            module, (picture,), path, input_names=["input"], output_names=outputs, opset_version=17, dynamo=False
        )
    return path
