"""Trains the built-in detector on the built-in conveyor, from random weights, and writes it as ONNX.

    cargo build --release -p linewatch-conveyor --example training_frames
    python3 tools/train_conveyor.py target/release/examples/training_frames crates/conveyor/conveyor.onnx

Needs PyTorch and onnx. The defaults suit a GPU with 16 GB.
"""

import argparse
import math
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn
from torch.nn import functional

WIDTH = 320
HEIGHT = 192
STRIDE = 16
COLUMNS = WIDTH // STRIDE
LINES = HEIGHT // STRIDE
PADDING = 114.0
TYPICAL_SIDE = 32.0
# Smaller seeds are left for tests and the demo.
FIRST_SEED = 1 << 32
MOST_PARTS = 20
# With more of a part out of the frame, its flaw could be out of sight too.
LEAST_VISIBLE = 0.9
# Channels, kernel, stride, and whether the layer's input is added to its output.
LAYERS = [(16, 4, 4, False), (32, 3, 2, False), (32, 3, 1, True), (64, 3, 2, False), (64, 3, 1, True), (64, 3, 1, True)]
RGB_TO_YUV = [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]]


@dataclass
class Scenes:
    """Frames as [N, H, W, RGB] bytes, and [N, MOST_PARTS, (class, x1, y1, x2, y2, visible)] padded with zeros."""

    labels: list[str]
    frames: Tensor
    parts: Tensor


def generate(generator: Path, count: int, device: torch.device) -> Scenes:
    """Runs the generator on every core."""
    header = subprocess.run([generator, "0", "0"], check=True, capture_output=True, text=True).stdout.split()
    shape = (int(header[1]), int(header[0]), 3)
    frames = torch.empty((count, *shape), dtype=torch.uint8, device=device)
    parts = torch.zeros(count, MOST_PARTS, 6)
    workers = min(os.cpu_count() or 1, 16)

    def fill(worker: int) -> None:
        slots = range(worker, count, workers)
        command = [str(generator), str(FIRST_SEED * (worker + 1)), str(len(slots))]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            for slot in slots:
                truth = torch.tensor([float(word) for word in process.stdout.readline().split()]).view(-1, 6)
                parts[slot, : len(truth)] = truth
                pixels = bytearray(process.stdout.read(math.prod(shape)))
                frames[slot] = torch.frombuffer(pixels, dtype=torch.uint8).view(shape)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(fill, range(workers)))
    return Scenes(header[2:], frames, parts.to(device))


class Augmenter:
    """Does to a batch what a codec, a colour conversion and another camera position would."""

    def __init__(self, frames: Tensor) -> None:
        self.device = device = frames.device
        self.half_frame = torch.tensor([frames.shape[2], frames.shape[1]], device=device) / 2
        steps = torch.arange(8.0, device=device)
        dct = torch.cos((2 * steps + 1) * steps[:, None] * math.pi / 16) / 2
        dct[0] /= math.sqrt(2)
        self.dct = torch.kron(dct, dct)
        self.coarseness = (1 + 0.5 * (steps + steps[:, None])).view(64, 1)
        self.to_yuv = torch.tensor(RGB_TO_YUV, device=device)
        self.to_rgb = torch.linalg.inv(self.to_yuv)
        self.size = torch.tensor([WIDTH, HEIGHT], device=device)

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return low + (high - low) * torch.rand(shape, device=self.device)

    def compress(self, rgb: Tensor) -> Tensor:
        """Halves the chroma and quantises 8x8 cosine transforms, from barely to harshly."""
        count, _, height, width = rgb.shape
        yuv = torch.einsum("oc,nchw->nohw", self.to_yuv, rgb)
        chroma = functional.interpolate(functional.avg_pool2d(yuv[:, 1:], 2), scale_factor=2)
        yuv = torch.cat([yuv[:, :1], chroma], 1)
        blocks = functional.pixel_unshuffle(yuv, 8).reshape(count, 3, 64, -1)
        step = self.coarseness * (0.5 + 24 * self.uniform(0, 1, count, 1, 1, 1) ** 2)
        blocks = self.dct.T @ (torch.round(self.dct @ blocks / step) * step)
        yuv = functional.pixel_shuffle(blocks.reshape(count, 3 * 64, height // 8, width // 8), 8)
        return torch.einsum("oc,nchw->nohw", self.to_rgb, yuv)

    def recolour(self, rgb: Tensor) -> Tensor:
        """Covers a wrong YUV matrix or range, and other exposures."""
        count = len(rgb)
        mixing = torch.eye(3, device=self.device) + self.uniform(-0.05, 0.05, count, 3, 3)
        rgb = torch.einsum("noc,nchw->nohw", mixing * self.uniform(0.75, 1.25, count, 1, 1), rgb)
        return (rgb + self.uniform(-18, 18, count, 1, 1, 1)).clamp(0, 255)

    def letterbox(self, rgb: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
        """Fits the frames to the input, half of them zoomed and shifted, some upside down or mirrored."""
        count, _, _, width = rgb.shape
        moved = self.uniform(0, 1, count, 1) < 0.5
        scale = WIDTH / width * (1 + moved * self.uniform(-0.25, 0.15, count, 1))
        scale = scale * self.uniform(-0.3, 1, count, 2).sign()
        shift = moved * self.uniform(-14, 14, count, 2)
        theta = torch.cat([torch.diag_embed(self.size / 2 / scale), (-shift / scale)[..., None]], 2)
        grid = functional.affine_grid(theta / self.half_frame[:, None], [count, 3, HEIGHT, WIDTH], align_corners=False)
        images = functional.grid_sample(rgb - PADDING, grid, align_corners=False) + PADDING

        corners = (parts[..., 1:5].unflatten(2, (2, 2)) - self.half_frame) * scale[:, None, None]
        corners = corners + (shift + self.size / 2)[:, None, None]
        low = corners.amin(2)
        high = corners.amax(2)
        area = (high - low).prod(2, keepdim=True).clamp(min=1)
        low = low.clamp(min=0)
        high = high.minimum(self.size)
        visible = parts[..., 5:] * (high - low).clamp(min=0).prod(2, keepdim=True) / area
        return images, torch.cat([parts[..., :1], low, high, visible], 2)

    def __call__(self, frames: Tensor, parts: Tensor) -> tuple[Tensor, Tensor]:
        rgb = frames.permute(0, 3, 1, 2).contiguous().float()
        half = len(rgb) // 2
        rgb[:half] = self.compress(rgb[:half])
        rgb[::8] = functional.avg_pool2d(rgb[::8], 3, 1, 1, count_include_pad=False)
        images, parts = self.letterbox(self.recolour(rgb), parts)
        # One picture is empty, so that no part is expected where the lanes usually are.
        images[-1] = self.uniform(0, 255, 3, 1, 1) + self.uniform(-9, 9, 3, HEIGHT, WIDTH)
        parts[-1] = 0
        return images / 255, parts


class Layer(nn.Module):
    """Convolution, normalisation and ReLU, then the input again if it is residual."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int, residual: bool) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel % 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        result = functional.relu(self.norm(self.conv(features)))
        return result + features if self.residual else result


class Detector(nn.Module):
    """Each cell of one coarse map gives a box, as an offset from a typical one on that cell, and class logits."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        inputs = [3] + [channels for channels, *_ in LAYERS]
        self.layers = nn.Sequential(*(Layer(count, *layer) for count, layer in zip(inputs, LAYERS, strict=False)))
        self.boxes = nn.Conv2d(inputs[-1], 4, 1)
        self.classes = nn.Conv2d(inputs[-1], classes, 1)
        assert self.classes.bias is not None
        nn.init.constant_(self.classes.bias, -4.0)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self.layers(images)
        return self.boxes(features).flatten(2) * STRIDE, self.classes(features).flatten(2)


def typical_boxes() -> Tensor:
    """[1, (centre x, centre y, width, height), cell]."""
    cell = torch.arange(COLUMNS * LINES)
    side = torch.full(cell.shape, TYPICAL_SIDE)
    return torch.stack([(cell % COLUMNS + 0.5) * STRIDE, (cell // COLUMNS + 0.5) * STRIDE, side, side])[None]


def losses(offsets: Tensor, logits: Tensor, parts: Tensor, typical: Tensor) -> tuple[Tensor, Tensor]:
    """The class loss, and the mean box error in pixels.

    Cells next to a part's centre must name it. The ring around them may, and learns the same box, so that
    suppression merges whatever it reports.
    """
    boxes = torch.cat([(parts[..., 1:3] + parts[..., 3:5]) / 2, parts[..., 3:5] - parts[..., 1:3]], 2)
    distances = (boxes[..., :2, None] - typical[:, None, :2]).abs().amax(2) + 1e4 * (parts[..., 5:] < 0.6)
    distance, nearest = distances.min(1)
    owner = torch.cat([boxes, parts[..., :1], parts[..., 5:]], 2).gather(1, nearest[..., None].expand(-1, -1, 6))
    owner = owner.transpose(1, 2)
    near = distance < 0.9 * STRIDE
    whole = owner[:, 5] >= LEAST_VISIBLE
    central = whole & (distance < 0.6 * STRIDE)
    own_class = owner[:, 4:5] == torch.arange(logits.shape[1], device=logits.device)[:, None]
    counted = ~(own_class & (near & whole & ~central)[:, None])
    targets = (own_class & central[:, None]).float()
    class_loss = functional.binary_cross_entropy_with_logits(logits, targets, counted.float(), reduction="sum")
    box_error = ((offsets + typical - owner[:, :4]).abs().mean(1) * near).sum() / near.sum().clamp(min=1)
    return class_loss / central.sum().clamp(min=1), box_error


def train(scenes: Scenes, batch: int, deadline: float) -> Detector:
    """Warms up and anneals by the clock, so any budget ends on a settled model."""
    device = scenes.frames.device
    model = Detector(len(scenes.labels))
    model.to(device)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.03, betas=(0.9, 0.98), fused=True)
    augment = Augmenter(scenes.frames)
    typical = typical_boxes().to(device)
    start = time.monotonic()
    step = 0
    while (progress := (time.monotonic() - start) / max(deadline - start, 1)) < 1:
        step += 1
        optimiser.param_groups[0]["lr"] = 8e-3 * min(step / 100, 1) * (1 + math.cos(math.pi * progress)) / 2
        chosen = torch.randint(len(scenes.frames), (batch,), device=device)
        images, parts = augment(scenes.frames[chosen], scenes.parts[chosen])
        offsets, logits = model(images)
        class_loss, box_error = losses(offsets, logits, parts, typical)
        optimiser.zero_grad()
        torch.autograd.backward(class_loss + 0.15 * box_error)
        nn.utils.clip_grad_norm_(model.parameters(), 2.0)
        optimiser.step()
        if step % 250 == 0:
            print(f"step {step}: class loss {class_loss.item():.4f}, box error {box_error.item():.2f} px", flush=True)
    print(f"{step} steps of {batch} frames")
    model.cpu().eval()
    return model


def export(model: Detector, labels: list[str]) -> onnx.ModelProto:
    """Writes the graph node by node, with normalisation folded in, ending in the usual [1, 4 + classes, cells]."""
    nodes: list[onnx.NodeProto] = []
    weights: list[TensorProto] = []

    def constant(values: Tensor) -> str:
        weights.append(numpy_helper.from_array(values.detach().numpy(), f"weight{len(weights)}"))
        return str(weights[-1].name)

    def node(operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"{operator.lower()}{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name))
        nodes[-1].attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return name

    def convolve(source: str, conv: nn.Conv2d, gain: Tensor, bias: Tensor) -> str:
        inputs = (source, constant(conv.weight * gain.view(-1, 1, 1, 1)), constant(bias))
        pads = [int(pad) for pad in conv.padding] * 2
        return node("Conv", *inputs, kernel_shape=list(conv.kernel_size), strides=list(conv.stride), pads=pads)

    def head(source: str, conv: nn.Conv2d, gain: float) -> str:
        assert conv.bias is not None
        result = convolve(source, conv, torch.tensor(gain), conv.bias * gain)
        return node("Reshape", result, constant(torch.tensor([1, conv.out_channels, COLUMNS * LINES])))

    features = "images"
    for layer in model.layers:
        assert isinstance(layer, Layer)
        norm = layer.norm
        assert norm.running_var is not None and norm.running_mean is not None
        gain = norm.weight / (norm.running_var + norm.eps).sqrt()
        result = node("Relu", convolve(features, layer.conv, gain, norm.bias - norm.running_mean * gain))
        features = node("Add", result, features) if layer.residual else result
    boxes = node("Add", head(features, model.boxes, float(STRIDE)), constant(typical_boxes()))
    node("Concat", boxes, node("Sigmoid", head(features, model.classes, 1.0)), axis=1)
    nodes[-1].output[0] = "output0"

    source = helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, HEIGHT, WIDTH])
    sink = helper.make_tensor_value_info("output0", TensorProto.FLOAT, [1, 4 + len(labels), COLUMNS * LINES])
    graph = helper.make_graph(nodes, "conveyor", [source], [sink], weights)
    result_model = helper.make_model(
        graph, producer_name="linewatch", ir_version=8, opset_imports=[helper.make_opsetid("", 17)]
    )
    helper.set_model_props(
        result_model,
        {
            "description": "Machined parts on the generated Linewatch conveyor",
            "license": "Apache-2.0",
            "task": "detect",
            "imgsz": str([HEIGHT, WIDTH]),
            "names": str(dict(enumerate(labels))),
        },
    )
    onnx.checker.check_model(result_model, full_check=True)
    return result_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("generator", type=Path, help="the training_frames example")
    parser.add_argument("output", type=Path, help="the ONNX file to write")
    parser.add_argument("--frames", type=int, default=8000, help="how many frames to generate")
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=85, help="the time for generating and training")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    torch.manual_seed(0)
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    scenes = generate(
        arguments.generator, arguments.frames, torch.device("cuda" if torch.cuda.is_available() else "cpu")
    )
    print(f"{len(scenes.frames)} frames, {deadline - time.monotonic():.0f} s left to train", flush=True)
    onnx.save(export(train(scenes, arguments.batch, deadline), scenes.labels), arguments.output)


if __name__ == "__main__":
    main()
