"""The forms in which people export a network, each turned into ours.

Ours has the float32 inputs `first`, `last` and perhaps `t`. Nodes are put in front of the user's
graph, which build from those whatever it takes.
"""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from anvil.errors import AnvilError
from anvil.graphs.branches import all_graphs, names_read, tensors_in
from anvil.models.networks import INPUTS, TIME, channels_of

STACKED_CHANNELS = 6, 7, 11
"""Both frames; then a plane of `t`; then four planes that describe a sampling grid."""
_FLOATS = TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE
_FORMS = (
    "two inputs of 1 x 3 x H x W, or one of 6, 7 or 11 channels, in float32 or float16, and "
    "perhaps one more for the time"
)


def sides_of(item: onnx.ValueInfoProto) -> list[int]:
    """0 for a side that is left open."""
    return [max(axis.dim_value, 0) for axis in item.type.tensor_type.shape.dim]


def widen(graph: onnx.GraphProto) -> None:
    """Make a graph in FP16 compute in FP32, from which every precision is then derived."""
    kinds = [item.type.tensor_type.elem_type for item in (*graph.input, *graph.output)]
    if TensorProto.FLOAT16 not in kinds + [item.data_type for item in graph.initializer]:
        return
    for tensor in tensors_in(graph):
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for part in all_graphs(graph):
        for item in (*part.input, *part.output, *part.value_info):
            if item.type.tensor_type.elem_type == TensorProto.FLOAT16:
                item.type.tensor_type.elem_type = TensorProto.FLOAT
        for setting in (setting for node in part.node for setting in node.attribute):
            if setting.name in ("to", "dtype") and setting.i == TensorProto.FLOAT16:
                setting.i = TensorProto.FLOAT


def split_inputs(
    graph: onnx.GraphProto,
) -> tuple[list[onnx.ValueInfoProto], onnx.ValueInfoProto | None]:
    """Return its frames, which are two inputs or one stack, and its input for the time."""
    frames = [item for item in graph.input if _channels(item) in (0, 3, *STACKED_CHANNELS)]
    times = [item for item in graph.input if _is_time(item)]
    channels = list(map(_channels, frames))
    if len(frames) == 3 and not times and channels[2] == 0:  # every side was left open
        frames, times, channels = frames[:2], frames[2:], channels[:2]
    is_pair = len(frames) == 2 and set(channels) <= {0, 3}
    is_stack = len(frames) == 1 and channels[0] in STACKED_CHANNELS
    most_times = int(is_pair or channels == [6])
    if not (is_pair or is_stack) or not len(times) == len(graph.input) - len(frames) <= most_times:
        found = "; ".join(map(helper.printable_value_info, graph.input))
        raise AnvilError(f"needs {_FORMS}, but has {found}")
    return frames, next(iter(times), None)


def _channels(item: onnx.ValueInfoProto) -> int | None:
    sides = sides_of(item)
    is_image = len(sides) == 4 and sides[0] in (0, 1) and sides[2:] != [1, 1]
    return sides[1] if is_image and item.type.tensor_type.elem_type == TensorProto.FLOAT else None


def _is_time(item: onnx.ValueInfoProto) -> bool:
    is_number = set(sides_of(item)) <= {0, 1} and _channels(item) is None
    return item.type.tensor_type.elem_type in _FLOATS and (is_number or _channels(item) == 1)


def adapt_inputs(graph: onnx.GraphProto) -> None:
    """Give the graph our inputs. Its own names must not clash with ours."""
    frames, time = split_inputs(graph)
    front, channels = _Front(), _channels(frames[0])
    height, width = (side or name for side, name in zip(sides_of(frames[0])[2:], "HW", strict=True))
    takes_time = time is not None or channels in (7, 11)
    if len(frames) == 2:
        for ours, theirs in zip(INPUTS, frames, strict=True):
            front.add("Identity", [ours], theirs.name)
    else:
        parts = [*INPUTS, *[TIME] * (channels != 6), *(front.grid() if channels == 11 else [])]
        _unstack(graph, frames[0].name, parts)
        if any(frames[0].name in names_read(node) for node in graph.node):
            front.add("Concat", parts, frames[0].name, axis=1)
    if time is not None:
        value = TIME
        if _channels(time) is None:
            corner = front.add("Slice", [TIME, *map(front.constant, ([0, 0], [1, 1], [2, 3]))])
            value = front.add("Reshape", [corner, front.constant([1] * len(sides_of(time)))])
        front.add("Cast", [value], time.name, to=time.type.tensor_type.elem_type)
    inputs = [
        helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, channels_of(x), height, width])
        for x in (*INPUTS, *[TIME] * takes_time)
    ]
    nodes = [*front.nodes, *graph.node]
    del graph.input[:], graph.node[:]
    graph.input.extend(inputs)
    graph.node.extend(nodes)


class _Front:
    """The nodes that go before the user's."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []

    def add(self, op: str, inputs: list[str], output: str = "", **settings: Any) -> str:
        output = output or f"front/{op}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **settings))
        return output

    def constant(self, value: object, kind: type = np.int64) -> str:
        return self.add("Constant", [], value=numpy_helper.from_array(np.array(value, kind)))

    def grid(self) -> list[str]:
        """The planes 2x/(W-1) - 1, 2y/(H-1) - 1, 2/(W-1) and 2/(H-1)."""
        zero, one, two = (self.constant(number, np.float32) for number in (0, 1, 2))
        shape, places, steps = self.add("Shape", [TIME]), [], []
        for axis, along in ((3, [1, -1]), (2, [-1, 1])):
            side = self.add("Gather", [shape, self.constant(axis)])
            side = self.add("Cast", [side], to=TensorProto.FLOAT)
            steps.append(self.add("Div", [two, self.add("Sub", [side, one])]))
            line = self.add("Mul", [self.add("Range", [zero, side, one]), steps[-1]])
            places.append(self.add("Reshape", [self.add("Sub", [line, one]), self.constant(along)]))
        return [self.add("Expand", [values, shape]) for values in places + steps]


def _unstack(graph: onnx.GraphProto, stack: str, parts: list[str]) -> None:
    """Where the graph takes the stack apart again, hand it the parts.

    Otherwise INT8 would round pixels, the time and sampling coordinates to one common step.
    """
    starts = list(accumulate((3 if part in INPUTS else 1 for part in parts), initial=0))
    constants = {item.name: item for item in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t

    def ranges(node: onnx.NodeProto) -> list[tuple[int, int]]:
        if node.input[:1] != [stack] or not set(node.input[1:]) <= set(constants):
            return []
        values = [numpy_helper.to_array(constants[name]).tolist() for name in node.input[1:]]
        axis = next((item.i for item in node.attribute if item.name == "axis"), 0)
        if node.op_type == "Split" and axis == 1 and values:
            return list(pairwise(accumulate(values[0], initial=0)))
        if node.op_type == "Slice" and values[2:] in ([[1]], [[1], [1]]):
            return [slice(values[0][0], values[1][0]).indices(starts[-1])[:2]]
        return []

    nodes = []
    for node in graph.node:
        if (taken := ranges(node)) and all(a < b and {a, b} <= set(starts) for a, b in taken):
            for (start, end), output in zip(taken, node.output, strict=True):
                own = parts[starts.index(start) : starts.index(end)]
                joined = helper.make_node("Concat", own, [output], axis=1)
                nodes.append(
                    joined if len(own) > 1 else helper.make_node("Identity", own, [output])
                )
        else:
            nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
