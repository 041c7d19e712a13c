"""Rebuilds an ONNX detector as the PyTorch module that its author would have written.

Shape arithmetic is folded away, x * sigmoid(x) becomes SiLU, and a batch-1 export takes any batch.
"""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch.nn import functional

Call = tuple[Callable[..., Any], tuple[Any, ...]]
PLAIN: dict[str, Callable[..., Any]] = {
    "Abs": torch.abs,
    "Add": operator.add,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Log": torch.log,
    "MatMul": torch.matmul,
    "Mod": torch.remainder,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Pow": torch.pow,
    "Relu": torch.relu,
    "Sigmoid": torch.sigmoid,
    "Sqrt": torch.sqrt,
    "Sub": operator.sub,
    "Where": torch.where,
}


def cast(x: torch.Tensor, to_float: bool) -> torch.Tensor:
    return x.half() if to_float else x.long()


def run_once(path: Path, side: int) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model, and every tensor in it for one random picture. Free image sizes become `side`."""
    model = onnx.load(path)
    sizes = [dim.dim_value or side for dim in model.graph.input[0].type.tensor_type.shape.dim]
    picture = np.random.default_rng(0).random([1, 3, *sizes[2:]], dtype=np.float32)
    names = [name for node in model.graph.node for name in node.output if name]
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(exposed.SerializeToString(), options, providers=["CPUExecutionProvider"])
    feed = {model.graph.input[0].name: picture}
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    return model, weights | feed | dict(zip(names, session.run(names, feed), strict=True))


class Translator:
    """Builds the module's graph node by node."""

    def __init__(self, model: onnx.ModelProto, values: dict[str, np.ndarray]) -> None:
        self.values = values
        self.root = torch.nn.Module()
        self.graph = torch.fx.Graph()
        self.live: dict[str, torch.fx.Node] = {model.graph.input[0].name: self.graph.placeholder("picture")}
        self.sigmoids = {node.output[0]: node.input[0] for node in model.graph.node if node.op_type == "Sigmoid"}
        for node in model.graph.node:
            if node.op_type != "Shape" and any(name in self.live for name in node.input):
                result = self.graph.call_function(*self.translate(node))
                several = node.op_type in ("Split", "TopK")
                for index, name in enumerate(node.output):
                    self.live[name] = self.graph.call_function(operator.getitem, (result, index)) if several else result
        self.graph.output(tuple(self.live[output.name] for output in model.graph.output))

    def module(self) -> torch.fx.GraphModule:
        module = torch.fx.GraphModule(self.root, self.graph)
        module.graph.eliminate_dead_code()
        module.recompile()
        return module

    def tensor(self, name: str) -> torch.fx.Node:
        if name in self.live:
            return self.live[name]
        attribute = f"constant{len(self.graph.nodes)}"
        self.root.register_buffer(attribute, torch.from_numpy(self.values[name].copy()))
        return self.graph.get_attr(attribute)

    def translate(self, node: onnx.NodeProto) -> Call:
        kind = node.op_type
        names = list(node.input)
        fields = {field.name: onnx.helper.get_attribute_value(field) for field in node.attribute}
        x = self.tensor(names[0])
        source = self.values[names[0]]
        result = self.values[node.output[0]]
        batched_shape = [-1, *result.shape[1:]]
        axis = fields.get("axis", -1)
        if kind == "Mul" and self.sigmoids.get(names[1]) == names[0]:
            return functional.silu, (x,)
        if kind in PLAIN:
            return PLAIN[kind], (x, *map(self.tensor, names[1:]))
        match kind:
            case "Conv" | "MaxPool":
                return self.windowed(kind, x, names, fields)
            case "Div":
                return (operator.truediv if result.dtype.kind == "f" else operator.floordiv), (x, self.tensor(names[1]))
            case "Concat":
                return torch.cat, ([self.tensor(name) for name in names], axis)
            case "Split":
                axis = fields.get("axis", 0)
                return torch.split, (x, [self.values[name].shape[axis] for name in node.output], axis)
            case "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Identity":
                return torch.reshape, (x, batched_shape)
            case "Expand":
                return torch.broadcast_to, (x, batched_shape)
            case "Tile":
                return torch.tile, (x, self.values[names[1]].tolist())
            case "Transpose":
                return torch.permute, (x, list(fields["perm"]))
            case "Slice":
                return operator.getitem, (x, self.slices(names, source.ndim))
            case "Gather" if names[1] not in self.live:
                return operator.getitem, (x, (*[slice(None)] * fields.get("axis", 0), self.values[names[1]].tolist()))
            case "GatherElements":
                return torch.gather, (x, fields.get("axis", 0), self.tensor(names[1]))
            case "Pad":
                pads = self.values[names[1]].reshape(2, -1).T[::-1]
                return functional.pad, (x, pads.ravel().tolist())
            case "Resize":
                mode = "nearest" if fields.get("mode", b"nearest") == b"nearest" else "bilinear"
                return functional.interpolate, (x, None, result.shape[2] / source.shape[2], mode)
            case "Softmax":
                return torch.softmax, (x, axis)
            case "LayerNormalization":
                return functional.layer_norm, (x, source.shape[axis:], *map(self.tensor, names[1:]), fields["epsilon"])
            case "ReduceMax" | "ReduceMean" | "ReduceSum":
                axes = fields.get("axes") or self.values[names[1]].tolist()
                function = {"ReduceMax": torch.amax, "ReduceMean": torch.mean, "ReduceSum": torch.sum}[kind]
                return function, (x, list(axes), bool(fields.get("keepdims", 1)))
            case "TopK":
                return torch.topk, (x, result.shape[axis], axis)
            case "Clip":
                return torch.clamp, (x, *(self.values[name].item() if name else None for name in names[1:]))
            case "GridSample":
                corners = bool(fields.get("align_corners", 0))
                return functional.grid_sample, (x, self.tensor(names[1]), "bilinear", "zeros", corners)
            case "Cast":
                return cast, (x, result.dtype.kind == "f")
        raise SystemExit(f"the peer lacks {kind} (node {node.name})")

    def windowed(self, kind: str, x: torch.fx.Node, names: list[str], fields: dict[str, Any]) -> Call:
        pads = list(fields.get("pads", [0] * 4))
        strides = list(fields.get("strides", [1, 1]))
        if pads[:2] != pads[2:]:
            raise SystemExit(f"the peer lacks {kind} with uneven padding")
        dilations = list(fields.get("dilations", [1, 1]))
        if kind == "MaxPool":
            ceil = bool(fields.get("ceil_mode", 0))
            return functional.max_pool2d, (x, list(fields["kernel_shape"]), strides, pads[:2], dilations, ceil)
        weights = self.tensor(names[1])
        bias = self.tensor(names[2]) if len(names) > 2 else None
        return torch.conv2d, (x, weights, bias, strides, pads[:2], dilations, fields.get("group", 1))

    def slices(self, names: list[str], rank: int) -> tuple[slice, ...]:
        starts, ends, *rest = (self.values[name].tolist() for name in names[1:])
        axes = rest[0] if rest else range(len(starts))
        steps = rest[1] if len(rest) > 1 else [1] * len(starts)
        slices = [slice(None)] * rank
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
            slices[axis] = slice(start, end if end < 2**31 - 1 else None, step)
        return tuple(slices)
