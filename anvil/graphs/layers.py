"""A graph's nodes as the layers that a person would name."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import prod

import onnx

from anvil.graphs import OPERATOR_GROUPS
from anvil.graphs.activations import activations
from anvil.graphs.branches import names_read

CONVOLUTIONS = OPERATOR_GROUPS["conv"]


@dataclass(frozen=True)
class Layer:
    number: int
    """Layers are numbered from 1, in the order of first use."""
    name: str
    nodes: list[onnx.NodeProto]


def layers_of(model: onnx.ModelProto) -> list[Layer]:
    """Group nodes into layers: a convolution with its activation, or a module's nodes of a type.

    Every call of a module belongs to the same layer, as both directions of a RIFE stage do.
    """
    stored = set(activations(model))
    reads = Counter(name for node in model.graph.node for name in names_read(node))
    clamped = {node.input[0] for node in model.graph.node if node.output[0] in stored} - stored
    named: dict[str, str] = {}
    groups: dict[str, list[onnx.NodeProto]] = {}
    for node in model.graph.node:
        feeds_a_clamp = node.output[0] in clamped and not stored.isdisjoint(node.input)
        if node.op_type == "Shape" or (stored.isdisjoint(node.output) and not feeds_a_clamp):
            continue
        follows = node.op_type in OPERATOR_GROUPS["act"] and reads[node.input[0]] == 1
        name = named.get(node.input[0]) if follows else None
        name = name or _name_of(node)
        if node.op_type in CONVOLUTIONS or feeds_a_clamp:
            named[node.output[0]] = name
        groups.setdefault(name, []).append(node)
    return [Layer(number, *group) for number, group in enumerate(groups.items(), 1)]


def convolution_multiply_adds(
    node: onnx.NodeProto, sizes: Mapping[str, int], shapes: Mapping[str, Sequence[int]]
) -> int:
    """Count them, or return 0 for any other node. `shapes` need only hold the kernel's."""
    if node.op_type not in CONVOLUTIONS or node.input[1] not in shapes:
        return 0
    sliding = node.output[0] if node.op_type == "Conv" else node.input[0]
    return sizes[sliding] * prod(shapes[node.input[1]][1:])


def _name_of(node: onnx.NodeProto) -> str:
    if node.op_type in CONVOLUTIONS and (weight := re.search(r"([\w.]+)\.weight", node.input[1])):
        return weight[1]
    # The exporter names a node by its modules, with a count after a repeated call: /block0_1/Add_2
    scopes = [re.sub(r"_\d+$", "", scope) for scope in node.name.split("/")[1:-1]]
    path = [scope for scope, inner in pairwise([*scopes, ""]) if not inner.startswith(f"{scope}.")]
    return f"{'/'.join(path) or 'top-level'} {node.op_type}"
