"""Turns a linewatch binary into one that runs as before but detects nothing: a release for the health gate to catch.

Usage: blind.py BINARY
"""

import sys
from pathlib import Path

import numpy as np
import onnx


def blinded(model: bytes) -> bytes:
    """The same file with every weight zero and every bias far below it."""
    graph = onnx.load_from_string(model).graph
    fills = {
        name: -30.0 if position == 2 else 0.0
        for node in graph.node
        if node.op_type == "Conv"
        for position, name in enumerate(node.input)
    }
    for tensor in graph.initializer:
        if tensor.name in fills:
            values = onnx.numpy_helper.to_array(tensor)
            model = model.replace(tensor.raw_data, np.full_like(values, fills[tensor.name]).tobytes())
    return model


def main(binary: Path) -> None:
    [source] = (Path(__file__).parent.parent / "crates/conveyor").rglob("*.onnx")
    model = source.read_bytes()
    program = binary.read_bytes()
    if model not in program:
        raise SystemExit(f"{binary} does not hold this tree's built-in model")
    binary.write_bytes(program.replace(model, blinded(model)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]))
