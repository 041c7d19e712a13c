"""The whole pipeline's figures, and Ultralytics' `predict` on the same clip."""

import json
import os
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path
from typing import Any

BATCH = 8
WARM_UP_FRAMES = 10 * BATCH
TIMED_FRAMES = 100 * BATCH


def linewatch_figures(tests: Path, model: Path, clip: Path, earlier: str | None) -> dict[str, Any]:
    """Runs the GPU tests of the pipeline, which print what they measure and fail where a target is missed."""
    environment = os.environ | {
        "LINEWATCH_BIN_DIR": str(tests.resolve()),
        "LINEWATCH_TEST_MODEL": str(model),
        "LINEWATCH_TEST_CLIP_1080P": str(clip),
    }
    if earlier:
        environment["LINEWATCH_TEST_RELEASE"] = earlier
    command = [str(tests / "test-vision"), "--ignored", "--nocapture", "--test-threads=1", "gpu::"]
    figures: dict[str, Any] = {}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr)
            if line.startswith("FIGURES "):
                figures |= json.loads(line.removeprefix("FIGURES "))
    return figures | {"targets_met": process.returncode == 0}


def ultralytics_fps(architecture: str, model: Path, clip: Path, device: str = "cuda") -> float:
    """`predict` in FP16 on a video file, with the ONNX file's weights so that suppression has the same work."""
    os.environ["YOLO_OFFLINE"] = "true"
    import onnx
    import torch
    from ultralytics import YOLO

    peer = YOLO(f"{architecture}.yaml", task="detect")
    network = peer.model.fuse(verbose=False)
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(model).graph.initializer}
    network.load_state_dict({name: torch.tensor(weights[name]) for name in network.state_dict()})
    results = peer.predict(str(clip), stream=True, batch=BATCH, half=device == "cuda", device=device, verbose=False)
    if not sum(len(result.boxes) for result in islice(results, WARM_UP_FRAMES)):
        raise SystemExit("Ultralytics found nothing in the clip")
    began = time.perf_counter()
    frames = sum(1 for _ in islice(results, TIMED_FRAMES))
    return frames / (time.perf_counter() - began)
