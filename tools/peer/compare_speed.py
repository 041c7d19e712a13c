#!/usr/bin/env python3
"""Times `linewatch bench` and PyTorch on the same networks, in one run on one GPU, and writes JSON.

Each LOAD is MODEL:BATCH[,BATCH...], with @SMS appended to hold both sides to that many multiprocessors. MODEL is an
ONNX file, or a network of networks.py with random weights. Needs torch, onnx, onnxruntime and cuda-bindings, and the
library of each such network: ultralytics, timm or transformers.
"""

import argparse
import json
import multiprocessing
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from networks import NETWORKS, export
from pipeline_timing import linewatch_figures, ultralytics_fps
from torch_timing import Peer, Setting

PEERS = {"cudnn": False, "compile": True}


def parse_load(text: str) -> list[tuple[Path | str, int, int | None]]:
    model, _, rest = text.rpartition(":")
    batches, _, sms = rest.partition("@")
    return [
        (model if model in NETWORKS else Path(model), int(batch), int(sms) if sms else None)
        for batch in batches.split(",")
    ]


def serve(setting: Setting, parent: Connection) -> None:
    """Compiling takes a minute, so all peers do it at once, and each then waits for its turn on the GPU."""
    peer = Peer(setting)
    parent.send("ready")
    parent.recv()
    parent.send(peer.median_ms())


def check_detections(linewatch: str, model: Path, clip: Path) -> None:
    """The confident objects that the GPU finds in a few frames must be those that the CPU finds."""

    def detect(device: str) -> list[list[dict[str, Any]]]:
        command = [linewatch, "detect", "--model", str(model), "--device", device, "--frames", "0,20,40", str(clip)]
        return [json.loads(line)["detections"] for line in subprocess.check_output(command).splitlines()]

    def same(one: dict[str, Any], other: dict[str, Any]) -> bool:
        left, top, right, bottom = one["box"]
        slack = 2 + 0.02 * max(right - left, bottom - top)
        return one["label"] == other["label"] and all(
            abs(a - b) < slack for a, b in zip(one["box"], other["box"], strict=True)
        )

    for cpu, gpu in zip(detect("cpu"), detect("cuda"), strict=True):
        for wanted, offered in ((cpu, gpu), (gpu, cpu)):
            if not all(any(same(one, other) for other in offered) for one in wanted if one["score"] > 0.5):
                raise SystemExit(f"{model}: the GPU found {gpu} where the CPU found {cpu}")


def bench(linewatch: str, model: Path, batch: int, sms: int | None, flags: list[str]) -> dict[str, Any]:
    command = [linewatch, "bench", "--model", str(model), "--device", "cuda", "--batch", str(batch), "--json", *flags]
    command += ["--seconds", "0.3", *(["--sms", str(sms)] if sms else [])]
    report: dict[str, Any] = json.loads(subprocess.check_output(command))
    return report


def network_ms(report: dict[str, Any]) -> float:
    return float(report["batches"][-1]["network"]["median_ms"])


def quantised(linewatch: str, model: Path, clip: Path, folder: Path) -> Path:
    path = folder / f"{model.stem}-int8.onnx"
    if not path.exists():
        command = [linewatch, "model", "quantize", "--model", str(model), "--out", str(path), str(clip)]
        # Speed does not depend on how well it is calibrated.
        command += ["--max-frames", "16"]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return path


def flags_of(model: Path | str) -> list[str]:
    family = NETWORKS[model].family if isinstance(model, str) else None
    return ["--family", family] if family else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("loads", metavar="LOAD", nargs="+", type=parse_load)
    parser.add_argument("--clip", type=Path, required=True, help="a video on which to check the detections first")
    parser.add_argument("--linewatch", default="linewatch")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    parser.add_argument("--tune", action="store_true", help="pass --tune to linewatch bench")
    parser.add_argument("--earlier", metavar="LINEWATCH", help="also time this program, such as an earlier release")
    parser.add_argument("--int8", action="store_true", help="also time each detector quantised on the clip")
    parser.add_argument("--patience", type=float, default=1800, metavar="S", help="how long a peer may compile")
    parser.add_argument("--exports", type=Path, metavar="DIR", help="where to keep the ONNX files that are made")
    parser.add_argument(
        "--pipeline",
        type=Path,
        metavar="DIR",
        help="also time the first model from file to MQTT, with the tests that `tools/gpu-test collect DIR` gathered; "
        "--clip must then be H.264 of 1080p at 30 fps",
    )
    parser.add_argument("--ultralytics", metavar="NAME", help="the first model's architecture, such as yolov8n")
    arguments = parser.parse_args()
    loads = [load for group in arguments.loads for load in group]

    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + arguments.patience
    children = {}
    for load in loads:
        for name in arguments.peers:
            children[load, name], theirs = context.Pipe()
            setting = Setting(load[0], load[1], load[2], PEERS[name])
            context.Process(target=serve, args=(setting, theirs), daemon=True).start()
            theirs.close()
    scratch = tempfile.TemporaryDirectory()
    folder = arguments.exports or Path(scratch.name)
    names = sorted({model for model, _, _ in loads if isinstance(model, str)})
    with context.Pool(max(len(names), 1)) as pool:
        exported = dict(zip(names, pool.starmap(export, [(name, folder) for name in names]), strict=True))
    # Random weights find nothing. There the engine's own probe, which compares every row, is the check.
    for file in {model for model, _, _ in loads if isinstance(model, Path)}:
        check_detections(arguments.linewatch, file, arguments.clip)

    def runs(model: Path | str) -> dict[str, tuple[str, Path]]:
        """Each program and file to time."""
        file = exported[model] if isinstance(model, str) else model
        found = {"linewatch": (arguments.linewatch, file)}
        if arguments.earlier:
            found["earlier"] = (arguments.earlier, file)
        if arguments.int8:
            found["int8"] = (arguments.linewatch, quantised(arguments.linewatch, file, arguments.clip, folder))
        return found

    # A first run compiles the kernels, and all can do that at once.
    with ThreadPoolExecutor() as threads:
        models = list(dict.fromkeys(model for model, _, _ in loads))
        planned = dict(zip(models, threads.map(runs, models), strict=True))
        first = [(*run, batch, sms, flags_of(model)) for model, batch, sms in loads for run in planned[model].values()]
        list(threads.map(lambda job: bench(*job), first))
    for key, child in list(children.items()):
        try:
            if not child.poll(max(deadline - time.monotonic(), 0)):
                raise TimeoutError
            child.recv()
        except (EOFError, TimeoutError):
            print(f"the peer {key} failed, and is left out", file=sys.stderr)
            del children[key]

    rows = []
    for model, batch, sms in loads:
        _, file = planned[model]["linewatch"]
        flags = flags_of(model)
        tuning = ["--tune"] * arguments.tune
        report = bench(arguments.linewatch, file, batch, sms, flags + tuning)
        ours = network_ms(report)
        row = {"model": file.stem, "batch": batch, "engine": report["engine"], "linewatch_ms": ours}
        row["bytes_per_frame"] = report["bytes_per_frame"]
        stages = report["batches"][-1]
        row["whole_pass_ms"] = round(sum(stages[name]["median_ms"] for name in ("preprocess", "network", "decode")), 4)
        row["served_ms"] = stages["served"]["median_ms"]
        if arguments.earlier:
            earlier_ms = network_ms(bench(arguments.earlier, file, batch, sms, flags))
            row |= {"earlier_ms": earlier_ms, "times_earlier": round(earlier_ms / ours, 2)}
        if arguments.int8:
            int8_ms = network_ms(bench(*planned[model]["int8"], batch, sms, flags + tuning))
            row |= {"int8_ms": int8_ms, "int8_times_fp16": round(ours / int8_ms, 2)}
        for name in arguments.peers:
            if peer := children.get(((model, batch, sms), name)):
                peer.send("go")
                theirs_ms = peer.recv()
                row |= {f"{name}_ms": round(theirs_ms, 4), f"times_{name}": round(theirs_ms / ours, 2)}
        print(json.dumps(row), file=sys.stderr)
        rows.append(row)
    result: dict[str, Any] = {"network": rows}
    if arguments.pipeline:
        result["pipeline"] = linewatch_figures(arguments.pipeline, Path(loads[0][0]), arguments.clip, arguments.earlier)
    if arguments.ultralytics:
        with redirect_stdout(sys.stderr):
            result["ultralytics_predict_per_s"] = ultralytics_fps(
                arguments.ultralytics, Path(loads[0][0]), arguments.clip
            )
    print(json.dumps(result, indent=1))


if __name__ == "__main__":
    main()
