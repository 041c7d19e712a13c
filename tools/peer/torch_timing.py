"""Times PyTorch at its best on one network: FP16, channels last, cuDNN's own search, replayed as a CUDA graph."""

import statistics
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from cuda.bindings import driver
from networks import build
from onnx_torch import Translator, run_once

ROUNDS = 100
MAX_ERROR = 0.05


@dataclass(frozen=True)
class Setting:
    model: Path | str
    """An ONNX file, or the name of one of `NETWORKS`."""
    batch: int
    sms: int | None
    compiled: bool


def green_stream(sms: int) -> torch.cuda.Stream:
    """A stream whose work is held to `sms` multiprocessors, as `linewatch bench --sms` holds its own."""

    def checked(status: driver.CUresult, *results: Any) -> Any:
        if status != driver.CUresult.CUDA_SUCCESS:
            raise RuntimeError(f"no green context: {status}")
        return results[0]

    device = checked(*driver.cuDeviceGet(0))
    whole = checked(*driver.cuDeviceGetDevResource(device, driver.CUdevResourceType.CU_DEV_RESOURCE_TYPE_SM))
    parts = checked(*driver.cuDevSmResourceSplitByCount(1, whole, 0, sms))
    description = checked(*driver.cuDevResourceGenerateDesc([parts[0]], 1))
    flags = driver.CUgreenCtxCreate_flags.CU_GREEN_CTX_DEFAULT_STREAM
    context = checked(*driver.cuGreenCtxCreate(description, device, flags))
    stream = checked(*driver.cuGreenCtxStreamCreate(context, driver.CUstream_flags.CU_STREAM_NON_BLOCKING, 0))
    return torch.cuda.ExternalStream(int(stream))


def reference(model: Path | str) -> tuple[torch.nn.Module, torch.Tensor, torch.Tensor]:
    """A module, a picture, and the first output that it must give for that picture."""
    if isinstance(model, str):
        module, picture = build(model)
        wanted = module(picture)[0][0]
        # A module may keep tensors from a call, which would stay on the CPU.
        return build(model)[0], picture, wanted
    file, values = run_once(model, side=640)
    picture, wanted = (torch.from_numpy(values[port.name]) for port in (file.graph.input[0], file.graph.output[0]))
    return Translator(file, values).module(), picture, wanted[0]


class Peer:
    """The network built, checked against its FP32 result and captured."""

    def __init__(self, setting: Setting) -> None:
        module, picture, wanted = reference(setting.model)
        torch.backends.cudnn.benchmark = True
        module = module.cuda().half().to(memory_format=torch.channels_last)
        picture = picture.cuda().half()
        self.pictures = picture.repeat(setting.batch, 1, 1, 1).contiguous(memory_format=torch.channels_last)
        # Freezing lets the compiler treat the weights as the constants that they are.
        self.network = torch.compile(module, options={"freezing": True}) if setting.compiled else module
        self.stream = green_stream(setting.sms) if setting.sms else torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.no_grad(), torch.cuda.stream(self.stream):
            for _ in range(3):
                self.network(self.pictures)
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.outputs = self.network(self.pictures)
            self.graph.replay()
            got = self.outputs[0][-1].float().cpu().numpy()
        # Sorting makes the check blind to the order in which a top-k head lists near-ties.
        error = np.linalg.norm(np.sort(got, None) - np.sort(wanted.numpy(), None)) / np.linalg.norm(wanted)
        if not error < MAX_ERROR:
            raise RuntimeError(f"the peer's output is off by {error:.1%}")

    def median_ms(self) -> float:
        """Replays back to back between events, as `linewatch bench` does. The first half warms the GPU up."""
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(2 * ROUNDS)]
        with torch.cuda.stream(self.stream):
            for mark in marks:
                self.graph.replay()
                mark.record()
        self.stream.synchronize()
        return float(statistics.median(first.elapsed_time(second) for first, second in pairwise(marks[ROUNDS:])))
