"""From an ONNX graph of one frame size to a plan. Each rule adds the steps of one operator."""

from collections.abc import Callable
from functools import partial

import cv2
import numpy as np
import onnx

from anvil.devices.cpu.jit.convolutions import convolution, rounding_after, slopes_of
from anvil.devices.cpu.jit.memory import Tensor
from anvil.devices.cpu.jit.moving import round_to_half, sample_grid
from anvil.devices.cpu.jit.planner import (
    Planner,
    Settings,
    UnsupportedError,
    require,
    settings_of,
    window_of,
)
from anvil.devices.cpu.jit.running import Plan, Step
from anvil.devices.cpu.jit.simd import LANES
from anvil.images import Floats

_Rule = Callable[[Planner, onnx.NodeProto, Settings], Tensor | None]
"""It returns the node's result, unless it has stored that of a later node."""


def lower(model: onnx.ModelProto) -> Plan:
    """Translate a graph from `sized_graph`, or raise `UnsupportedError`."""
    planner = Planner(model.graph)
    require(all(x.type.tensor_type.elem_type == onnx.TensorProto.FLOAT for x in model.graph.input))
    inputs = dict(planner.tensors)
    while planner.waiting:
        node = planner.waiting.pop(next(iter(planner.waiting)))
        if node.op_type not in _RULES:
            raise UnsupportedError(f"the operator {node.op_type} is not translated")
        require(len(node.output) == 1)
        if result := _RULES[node.op_type](planner, node, settings_of(node)):
            planner.tensors[node.output[0]] = result
        planner.forget_used()
    outputs = {name: planner.planes(name) for name in planner.outputs}
    return Plan(planner.steps, planner.layout.size, inputs, outputs)


def _applying(function: Callable[..., object]) -> _Rule:
    return lambda planner, node, _: planner.elementwise(node.output[0], function, *node.input)


def _sigmoid(x: Floats, out: Floats) -> None:
    np.exp(np.negative(x, out), out)
    np.reciprocal(np.add(out, 1, out), out)


def _activation(planner: Planner, node: onnx.NodeProto, _: Settings) -> Tensor:
    slopes = np.asarray(slopes_of(planner, node)).reshape(-1, 1, 1)

    def activate(x: Floats, out: Floats) -> None:
        np.multiply(np.minimum(x, 0, out=out), slopes, out)
        out += np.maximum(x, 0)

    return planner.elementwise(node.output[0], activate, node.input[0])


def _clip(planner: Planner, node: onnx.NodeProto, _: Settings) -> Tensor:
    low, high = planner.constant(node, 1, -np.inf), planner.constant(node, 2, np.inf)
    return planner.elementwise(node.output[0], partial(np.clip, min=low, max=high), node.input[0])


def _batch_norm(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    scale, bias, mean, variance = (planner.constant(node, k)[:, None, None] for k in (1, 2, 3, 4))
    gain = scale / np.sqrt(variance + np.float32(settings.get("epsilon", 1e-5)))
    offset = bias - mean * gain

    def normalise(x: Floats, out: Floats) -> None:
        np.add(np.multiply(x, gain, out), offset, out)

    return planner.elementwise(node.output[0], normalise, node.input[0])


def _cast(planner: Planner, node: onnx.NodeProto, _: Settings) -> None:
    back = rounding_after(planner, node)
    if back is None:
        raise UnsupportedError("it computes in another type than FP32")
    source, target = planner.planes(node.input[0]), planner.new_planes(back.output[0])
    count = len(source) * source.pixels

    def work(memory: Floats, first: int, end: int) -> None:
        round_to_half(memory, source.start, target.start, first, end)

    planner.steps.append(Step(work, -(-count // LANES), count))
    del planner.waiting[back.output[0]]
    planner.tensors[back.output[0]] = target


def _concat(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    require(settings["axis"] == 1)
    parts = [planner.tensor(name) for name in node.input]
    require(len({part.sides for part in parts}) == 1)
    return Tensor.joined(parts)


def _slice(planner: Planner, node: onnx.NodeProto, _: Settings) -> Tensor:
    start, end, axes = (planner.constant(node, position) for position in (1, 2, 3))
    require(list(axes) == [1] and list(planner.constant(node, 4, [1])) == [1])
    planner.sides(node.output[0])  # which refuses an empty slice
    return planner.tensor(node.input[0])[start[0] : end[0]]


def _depth_to_space(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    require(settings.get("mode") == b"CRD")
    return planner.copy(planner.tensor(node.input[0]), planner.new_planes(node.output[0]))


def _resize(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    require(settings.get("mode") == b"linear" and not settings.get("antialias"))
    require(settings.get("coordinate_transformation_mode", b"half_pixel") == b"half_pixel")
    before, after = (planner.shapes[name] for name in (node.input[0], node.output[0]))
    require(np.array_equal(before * planner.constant(node, 2), after))

    def resize(sources: Floats, targets: Floats, _: slice) -> None:
        for source, target in zip(sources, targets, strict=True):
            cv2.resize(source, target.shape[::-1], target)

    return planner.channelwise(node.output[0], resize, node.input[0])


def _transpose(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    """Only a sampling grid is transposed, and it stays as it is."""
    require(settings.get("perm") == [0, 2, 3, 1] and node.output[0] not in planner.outputs)
    for reader in planner.readers[node.output[0]]:
        require(reader.op_type == "GridSample" and reader.input[0] != node.output[0])
    grid = planner.tensor(node.input[0])
    return grid if (grid.pitches == 1).all() else planner.planes(node.input[0])


def _grid_sample(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    require(settings == {"align_corners": 1, "mode": b"bilinear", "padding_mode": b"border"})
    source, grid = planner.tensor(node.input[0]), planner.tensor(node.input[1])
    require(planner.shapes[node.input[1]] == [1, *grid.sides, 2] and len(grid) == 2)
    require(min(source.sides) > 1)  # two neighbours are always read
    if source.is_blocks:
        pitch, target = LANES, planner.layout.blocks(len(source), grid.sides)
    else:
        pitch, source, target = 1, planner.planes(node.input[0]), planner.new_planes(node.output[0])
    routes = np.stack([source.starts[::pitch], target.starts[::pitch]], 1)
    planes, sides = tuple(grid.starts.tolist()), (*source.sides, pitch)

    def work(memory: Floats, first: int, end: int) -> None:
        sample_grid(memory, routes, planes, sides, first, end)

    planner.steps.append(Step(work, grid.pixels, 8 * len(routes) * grid.pixels))
    return target


def _reduce(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    axes = tuple(int(axis) % 4 - 1 for axis in planner.constant(node, 1))
    require(axes and min(axes) >= 0 and settings.get("keepdims", 1))
    function = np.sum if node.op_type == "ReduceSum" else np.mean
    reduce = partial(function, axis=axes, keepdims=True)
    if 1 not in axes:
        return planner.elementwise(node.output[0], reduce, node.input[0])
    source, target = planner.planes(node.input[0]), planner.new_planes(node.output[0])
    planner.steps.append(Step(lambda x, *_: reduce(source.within(x), out=target.within(x)), 1, 0))
    return target


def _taps(planes: Floats, made: Floats, side: int, stride: int) -> list[Floats]:
    """For each place in a window, what all windows have there."""
    height, width = ((length - 1) * stride + 1 for length in made.shape[1:])
    return [
        planes[:, y : y + height : stride, x : x + width : stride]
        for y, x in np.ndindex(side, side)
    ]


def _max_pool(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor:
    side, stride, pad = window_of(settings)
    require(not pad and not settings.get("ceil_mode"))

    def pool(sources: Floats, targets: Floats, _: slice) -> None:
        targets.fill(-np.inf)
        for tap in _taps(sources, targets, side, stride):
            np.maximum(targets, tap, out=targets)

    return planner.channelwise(node.output[0], pool, node.input[0])


def _conv(planner: Planner, node: onnx.NodeProto, settings: Settings) -> Tensor | None:
    if settings.get("group", 1) == 1:
        convolution(planner, node, settings)
        return None
    (side, stride, pad), kernel = window_of(settings), planner.constant(node, 1)
    require(len(kernel) == settings["group"] and kernel.shape[1] == 1)
    weights = kernel.reshape(len(kernel), -1, 1, 1).swapaxes(0, 1)
    bias = planner.constant(node, 2, np.zeros(len(kernel)))[:, None, None]

    def depthwise(sources: Floats, targets: Floats, channels: slice) -> None:
        padded = np.pad(sources, ((0, 0), (pad, pad), (pad, pad)))
        targets[:] = bias[channels]
        for tap, weight in zip(_taps(padded, targets, side, stride), weights, strict=True):
            targets += tap * weight[channels]

    return planner.channelwise(node.output[0], depthwise, node.input[0])


_RULES: dict[str, _Rule] = {
    "Add": _applying(np.add),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": convolution,
    "DepthToSpace": _depth_to_space,
    "Div": _applying(np.divide),
    "GridSample": _grid_sample,
    "LeakyRelu": _activation,
    "MaxPool": _max_pool,
    "Mul": _applying(np.multiply),
    "Neg": _applying(np.negative),
    "PRelu": _activation,
    "ReduceMean": _reduce,
    "ReduceSum": _reduce,
    "Relu": _activation,
    "Resize": _resize,
    "Sigmoid": _applying(_sigmoid),
    "Slice": _slice,
    "Sqrt": _applying(np.sqrt),
    "Sub": _applying(np.subtract),
    "Transpose": _transpose,
}
