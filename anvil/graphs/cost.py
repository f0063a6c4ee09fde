"""A graph's parameters and operations as two totals, or None where they cannot be counted."""

import re
from math import prod

import onnx

from anvil.graphs.audit import audit_graph
from anvil.graphs.branches import all_graphs

_HEAVY = re.compile("Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN|DFT|STFT|^(If|Loop|Scan)$")
_WEIGHT_INPUTS = {"DequantizeLinear": slice(1), "BatchNormalization": slice(1, 3)}
_WEIGHTED = re.compile("Conv|MatMul|Gemm|Einsum|LSTM|GRU|RNN|PRelu|Normalization")
_SCALING = "Add", "Mul"


def total_flops(model: onnx.ModelProto) -> int | None:
    """Add up `audit_graph`. An uncounted operator is passed over only if it is a cheap one."""
    operators = audit_graph(model)
    uncounted = [item.name for item in operators if item.flops is None]
    if any(_HEAVY.search(name) or not onnx.defs.has(name) for name in uncounted):
        return None
    return sum(item.flops or 0 for item in operators) or None


def count_parameters(model: onnx.ModelProto) -> int | None:
    """Count the layers' weights, each once. Other constants, such as a sampling grid, are none."""
    graphs = list(all_graphs(model.graph))
    shapes = {item.name: tuple(item.dims) for graph in graphs for item in graph.initializer}
    weights: set[str] = set()
    for node in (node for graph in graphs for node in graph.node):
        if node.op_type in _WEIGHT_INPUTS or _WEIGHTED.search(node.op_type):
            weights.update(node.input[_WEIGHT_INPUTS.get(node.op_type, slice(None))])
        elif node.op_type in _SCALING:
            weights.update(name for name in node.input if _is_per_channel(shapes.get(name, ())))
    return sum(prod(shapes[name]) for name in weights & shapes.keys()) or None


def _is_per_channel(shape: tuple[int, ...]) -> bool:
    """A linear layer's bias, or a vector over an image's channels."""
    channels = shape[-3] if len(shape) > 2 else shape[0] if len(shape) == 1 else 0
    return prod(shape) == channels > 1
