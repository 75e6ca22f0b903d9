"""Changes to an exported graph: for runtimes that misread it, and for a smaller file."""

import numpy as np
import onnxruntime
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper
from onnxscript.optimizer import remove_unused_nodes

_FEWEST_QUANTIZED = 1024
"""Smaller tensors stay exact, as depthwise filters do. They weigh little."""
_TO_THE_END = 2**31 - 1


def avoid_opencv_faults(model: ModelProto) -> None:
    """Replace the nodes that OpenCV misreads by others that compute the same."""
    rewrites = {"HardSigmoid": _hard_sigmoid, "Shape": _shape}
    _fold_constants(model)
    graph = model.graph
    nodes: list[NodeProto] = []
    for node in graph.node:
        nodes += rewrites[node.op_type](node) if node.op_type in rewrites else [node]
    graph.ClearField("node")
    graph.node.extend(nodes)
    remove_unused_nodes(model)


def _fold_constants(model: ModelProto) -> None:
    """Store what is computed from weights alone, which torch's exporter does only for small tensors.

    OpenCV 4.11 cannot split a stored tensor, as SigLIP's pooler does.
    """
    graph = model.graph
    folded: list[NodeProto] = []
    constants = {"", *(tensor.name for tensor in graph.initializer)}  # An omitted input has no name.
    for node in list(graph.node):
        if node.input and constants.issuperset(node.input):
            constants.update(node.output)
            folded.append(node)
            graph.node.remove(node)
    if not folded:
        return
    read = {name for node in folded for name in node.input}
    names = [name for node in folded for name in node.output if name]
    weights = [tensor for tensor in graph.initializer if tensor.name in read]
    outputs = [helper.make_empty_tensor_value_info(name) for name in names]
    part = helper.make_graph(folded, "constants", [], outputs, weights)
    program = helper.make_model(part, ir_version=model.ir_version, opset_imports=model.opset_import)
    values = onnxruntime.InferenceSession(program.SerializeToString()).run(names, {})
    graph.initializer.extend(map(numpy_helper.from_array, values, names))


def _hard_sigmoid(node: NodeProto) -> list[NodeProto]:
    """OpenCV 4.11 and 5.1 fuse `x * HardSigmoid(y)` into `HardSwish(y)`, even if x is not y.

    That breaks each squeeze-and-excitation block. A Relu between them changes no value, and prevents it.
    """
    output = node.output[0]
    node.output[0] = f"{output}.gate"
    return [node, helper.make_node("Relu", node.output, [output])]


def _shape(node: NodeProto) -> list[NodeProto]:
    """OpenCV 4.11 ignores `start` and `end`, so a Slice takes their place."""
    output, given = node.output[0], {attribute.name: attribute.i for attribute in node.attribute}
    bounds = {f"{output}.start": given.get("start", 0), f"{output}.end": given.get("end", _TO_THE_END)}
    constants = [
        helper.make_node("Constant", [], [name], value=numpy_helper.from_array(np.array([bound], np.int64)))
        for name, bound in bounds.items()
    ]
    return [
        *constants,
        helper.make_node("Shape", node.input, [f"{output}.whole"]),
        helper.make_node("Slice", [f"{output}.whole", *bounds], [output]),
    ]


def quantize(graph: GraphProto) -> None:
    """Store each large weight of a product or a convolution as int8, with a scale for each output channel.

    Embeddings of positions stay exact, since a few outliers in them would leave the rest too coarse.
    Activations stay in float32, so it needs no calibration. ONNX Runtime does not fold a DequantizeLinear
    into a constant, so the weights stay in 8 bits when the graph is saved as `.ort`.
    """
    weights = {node.input[1] for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")}
    by_columns = {node.input[1] for node in graph.node if node.op_type == "MatMul"}
    for stored in list(graph.initializer):
        name, weight = stored.name, numpy_helper.to_array(stored)
        is_large = weight.dtype == np.float32 and weight.ndim in (2, 4) and weight.size >= _FEWEST_QUANTIZED
        is_depthwise = weight.ndim == 4 and weight.shape[1] == 1
        if name not in weights or not is_large or is_depthwise:
            continue
        axis = weight.ndim - 1 if name in by_columns else 0
        others = tuple(other for other in range(weight.ndim) if other != axis)
        scale = np.abs(weight).max(axis=others, keepdims=True).clip(1e-12) / np.float32(127)
        parts = {
            f"{name}.int8": (weight / scale).round().astype(np.int8),
            f"{name}.scale": scale.ravel(),
            f"{name}.zero": np.zeros(scale.size, np.int8),
        }
        graph.initializer.remove(stored)
        graph.initializer.extend(numpy_helper.from_array(values, part) for part, values in parts.items())
        graph.node.insert(0, helper.make_node("DequantizeLinear", list(parts), [name], axis=axis))
