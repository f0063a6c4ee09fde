"""What a graph asks of a device, by operator type, counted from its shapes without running it."""

from collections import defaultdict
from dataclasses import dataclass
from math import prod

import onnx

from anvil.graphs.export import disabled_optimizers, exported, sized_graph
from anvil.graphs.layers import CONVOLUTIONS, convolution_multiply_adds
from anvil.graphs.program import Program

ATTENTION = "Attention"
_PRODUCTS = {"MatMul", "Gemm"}
_RENAMING = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity"}
_PICKING = {"Slice", "Gather"}
"""These operators read only the values that they write."""
_COPYING = {"Concat", "Split", "Transpose", "Pad", "Tile", "Expand", "Cast"}
_COPYING |= {"DepthToSpace", "SpaceToDepth"}
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Neg", "Abs", "Min", "Max", "Pow", "Sqrt", "Reciprocal"}
_ELEMENTWISE |= {"Relu", "PRelu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "Exp", "Erf", "Gelu"}
_FLOPS_PER_VALUE = (
    dict.fromkeys(_RENAMING | _PICKING | _COPYING, 0)
    | dict.fromkeys(_ELEMENTWISE, 1)
    | {"BatchNormalization": 2, "Softmax": 3, "LayerNormalization": 5}
    | {"Resize": 8, "GridSample": 8}  # bilinear: four multiply-adds
)
"""The operations for each value written. A function such as the sigmoid counts as one operation."""
_BETWEEN_PRODUCTS = _RENAMING | {"Add", "Mul", "Div", "Where", "Cast", "Transpose"}

Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Operator:
    name: str
    """The ONNX type, or `Attention` for a softmax with the matrix products on either side."""
    count: int
    flops: int | None
    """A multiply-add is two. None if this type has no rule, or a node's shape depends on data."""
    values_moved: int | None
    """The values read and written, weights included, if no operators are fused."""
    weights_moved: int = 0
    """Those of them that are the weights of a convolution or a matrix product."""


def fixed_graph(program: Program, size: tuple[int, int]) -> onnx.ModelProto:
    """Return the graph as a compiler sees it: for one frame size, with its constants folded."""
    return sized_graph(exported(program), (1, 3, *size[::-1]), disabled_optimizers(program))


def audit_graph(model: onnx.ModelProto) -> list[Operator]:
    """List the operators of a graph from `fixed_graph`, those with the most traffic first."""
    graph = model.graph
    shapes: Shapes = {item.name: tuple(item.dims) for item in graph.initializer}
    constants = set(shapes)
    for item in (*graph.input, *graph.value_info, *graph.output):
        tensor, axes = item.type.tensor_type, item.type.tensor_type.shape.dim
        if tensor.HasField("shape") and all(axis.HasField("dim_value") for axis in axes):
            shapes[item.name] = tuple(axis.dim_value for axis in axes)
    sizes = {name: prod(shape) for name, shape in shapes.items()}

    attending = _attention_outputs(graph)
    groups: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in graph.node:
        groups[ATTENTION if node.output[0] in attending else node.op_type].append(node)

    operators = []
    for name, nodes in groups.items():
        count = sum(node.op_type == "Softmax" for node in nodes) or len(nodes)
        if any(t and t not in shapes for node in nodes for t in (*node.input, *node.output)):
            operators.append(Operator(name, count, None, None))
            continue
        flops = [_flops(node, sizes, shapes) for node in nodes]
        total = None if None in flops else sum(filter(None, flops))
        weighted = (node for node in nodes if node.op_type in (*CONVOLUTIONS, *_PRODUCTS))
        weights = sum(sizes[x] for node in weighted for x in node.input[:2] if x in constants)
        moved = sum(_moved(node, sizes) for node in nodes)
        operators.append(Operator(name, count, total, moved, weights))
    return sorted(operators, key=lambda item: -(item.values_moved or 0))


def _flops(node: onnx.NodeProto, sizes: dict[str, int], shapes: Shapes) -> int | None:
    written = sizes[node.output[0]]
    if node.op_type in CONVOLUTIONS:
        return 2 * convolution_multiply_adds(node, sizes, shapes)
    if node.op_type in _PRODUCTS:
        is_transposed = any(item.name == "transA" and item.i for item in node.attribute)
        return 2 * written * shapes[node.input[0]][0 if is_transposed else -1]
    if node.op_type.startswith(("Reduce", "Global")):
        return sizes[node.input[0]]
    return written * _FLOPS_PER_VALUE[node.op_type] if node.op_type in _FLOPS_PER_VALUE else None


def _moved(node: onnx.NodeProto, sizes: dict[str, int]) -> int:
    if node.op_type in _RENAMING:
        return 0
    read = sum(sizes[name] for name in node.input if name)
    written = sum(sizes[name] for name in node.output if name)
    return written + (written if node.op_type in _PICKING else read)


def _attention_outputs(graph: onnx.GraphProto) -> set[str]:
    """Find each matrix product, softmax and second product, and name their outputs."""
    producers = {name: node for node in graph.node for name in node.output}

    def behind(node: onnx.NodeProto, wanted: str) -> onnx.NodeProto | None:
        source = producers.get(node.input[0])
        while source and source.op_type in _BETWEEN_PRODUCTS:
            source = next((producers[name] for name in source.input if name in producers), None)
        return source if source and source.op_type == wanted else None

    return {
        part.output[0]
        for last in graph.node
        if last.op_type == "MatMul"
        and (softmax := behind(last, "Softmax"))
        and (first := behind(softmax, "MatMul"))
        for part in (first, softmax, last)
    }
