"""Writes the operator cases of the installed `onnx` package as models that the loader takes.

usage: operator_cases.py FOLDER

Each becomes a classifier of one black pixel, whose further outputs are the case's, as floats. What they should be is
stored in the same file, as the weights `expected0`, `expected1` and so on. A case is written in up to two forms:

    NAME.live.onnx       its first input depends on the picture, so the engine computes it
    NAME.constant.onnx   every input is constant, so the loader folds it
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases


def as_array(value):
    """The value as an array of real numbers, or None for text, a sequence or an optional."""
    if isinstance(value, TensorProto):
        value = numpy_helper.to_array(value)
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSUc":
        return np.asarray(value)
    return None


def survives_as_float(array):
    narrowed = array.astype(np.float32)
    return array.dtype.kind == "f" or np.array_equal(narrowed.astype(array.dtype), array)


def drop_training_outputs(case, outputs):
    """Only training reads the statistics of a normalisation, and the engines do not give them."""
    graph = case.model.graph
    if [node.op_type for node in graph.node] == ["LayerNormalization"]:
        del graph.node[0].output[1:]
        del graph.output[1:]
        del outputs[1:]


def wrap(case, inputs, outputs, is_live):
    graph = case.model.graph
    weights = {"case_flat": np.array([3]), "case_first": np.array(0), "case_pair": np.zeros((1, 2), np.float32)}
    nodes = [
        helper.make_node("Reshape", ["case_picture", "case_flat"], ["case_samples"]),
        helper.make_node("Gather", ["case_samples", "case_first"], ["case_zero"]),
        helper.make_node("Add", ["case_zero", "case_pair"], ["case_classes"]),
    ]
    weights |= {port.name: array for port, array in zip(graph.input, inputs, strict=True)}
    if is_live:
        first = graph.input[0]
        weights["case_input"] = weights.pop(first.name).astype(np.float32)
        nodes.append(helper.make_node("Add", ["case_input", "case_zero"], ["case_live"]))
        nodes.append(helper.make_node("Cast", ["case_live"], [first.name], to=first.type.tensor_type.elem_type))
    nodes.extend(graph.node)
    names = ["case_classes"]
    for index, (port, array) in enumerate(zip(graph.output, outputs, strict=True)):
        weights[f"expected{index}"] = array.astype(np.float32)
        names.append(f"case_output{index}")
        nodes.append(helper.make_node("Cast", [port.name], [f"case_float{index}"], to=TensorProto.FLOAT))
        nodes.append(helper.make_node("Add", [f"case_float{index}", "case_zero"], [names[-1]]))
    wrapped = helper.make_graph(
        nodes,
        case.name,
        [helper.make_tensor_value_info("case_picture", TensorProto.FLOAT, [1, 3, 1, 1])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names],
        [*graph.initializer, *(numpy_helper.from_array(array, name) for name, array in weights.items())],
    )
    model = helper.make_model(wrapped, opset_imports=case.model.opset_import, ir_version=case.model.ir_version)
    # The engines widen 16-bit floats, so they do not repeat the rounding that the expected values have had.
    is_narrow = any(array.dtype.name in ("float16", "bfloat16") for array in inputs + outputs)
    relative = max(case.rtol, 1e-2 if is_narrow else 0)
    absolute = max(case.atol, 1e-2 if is_narrow else 1e-6)
    helper.set_model_props(model, {"relative": str(relative), "absolute": str(absolute)})
    return model


def main():
    warnings.simplefilter("ignore")
    folder = Path(sys.argv[1])
    cases = collect_testcases(None)
    left_out = 0
    for case in cases:
        inputs, outputs = ([as_array(value) for value in values] for values in case.data_sets[0])
        if any(array is None for array in inputs + outputs):
            left_out += 1
            continue
        drop_training_outputs(case, outputs)
        onnx.save(wrap(case, inputs, outputs, False), folder / f"{case.name}.constant.onnx")
        if inputs and survives_as_float(inputs[0]):
            onnx.save(wrap(case, inputs, outputs, True), folder / f"{case.name}.live.onnx")
    print(f"onnx {onnx.__version__} has {len(cases)} cases, of which {left_out} are not on tensors of real numbers")


if __name__ == "__main__":
    main()
