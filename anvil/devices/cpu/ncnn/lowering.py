"""From an ONNX graph of one frame size to ncnn's layers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from anvil.devices.cpu.ncnn.kernels import large_as_small, transposed_as_plain
from anvil.devices.cpu.ncnn.netfile import FLOAT32_TAG, NetFile, Setting, UnsupportedError
from anvil.images import Floats

_PACK = 8
"""ncnn keeps so many channels side by side, and is slow at widths that are no multiple of it."""
_LARGE_KERNEL = 5
_WITHOUT_WINOGRAD = 1 << 5
_ARITHMETIC = {"Add": (0, 0), "Sub": (1, 7), "Mul": (2, 2), "Div": (3, 8)}
"""ncnn's number for the operation, and for it with its operands swapped."""


@dataclass(frozen=True)
class Lowered:
    file: NetFile
    inputs: dict[str, str]
    outputs: dict[str, str]
    """ncnn's names, by the graph's."""


@dataclass(frozen=True)
class _Blob:
    """A 1 x C x H x W tensor as it is stored."""

    name: str
    places: NDArray[np.intp]
    """Where each channel lies. The others are padding, and hold finite values that nothing uses."""
    stored: int
    folded: int = 1
    """The factor of a PixelShuffle that has yet to be applied."""
    is_grid: bool = False
    """Whether it is a sampling grid, which the graph sees as 1 x H x W x 2."""

    def spread(self, values: Floats, axis: int = 0) -> Floats:
        """Place per-channel values as the channels are stored, with zeros for the padding."""
        shape = list(values.shape)
        shape[axis] = self.stored
        result = np.zeros(shape, np.float32)
        np.moveaxis(result, axis, 0)[self.places] = np.moveaxis(values, axis, 0)
        return result


def _dense(name: str, channels: int) -> _Blob:
    return _Blob(name, np.arange(channels), channels)


def _require(holds: object) -> None:
    if not holds:
        raise UnsupportedError("it has a shape or a setting that is not translated")


def lower(model: onnx.ModelProto) -> Lowered:
    """Translate a graph from `sized_graph`, or raise `UnsupportedError`."""
    return _Lowering(model).finish()


class _Lowering:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.graph, self.file = model.graph, NetFile()
        self.constants = {i.name: onnx.numpy_helper.to_array(i) for i in self.graph.initializer}
        self.shapes = {
            item.name: [axis.dim_value for axis in item.type.tensor_type.shape.dim]
            for item in (*self.graph.input, *self.graph.value_info, *self.graph.output)
        }
        self.blobs = {
            item.name: _dense(self.file.add("Input", [], {}), self.shapes[item.name][1])
            for item in self.graph.input
        }
        self.unfolded: dict[str, str] = {}

    def finish(self) -> Lowered:
        inputs = {name: blob.name for name, blob in self.blobs.items()}
        for node in self.graph.node:
            shape = self.shapes.get(node.output[0], [])
            if node.op_type not in _RULES:
                raise UnsupportedError(f"the operator {node.op_type} is not translated")
            _require(len(node.output) == 1 and len(shape) == 4 and shape[0] == 1 and all(shape))
            settings = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            _require(settings.get("auto_pad", b"NOTSET") == b"NOTSET")
            self.blobs[node.output[0]] = _RULES[node.op_type](self, node, settings)
        names = [item.name for item in self.graph.output]
        outputs = [self.dense(name).name for name in names]
        for name, blob in self.blobs.items():
            if name in self.shapes and not blob.is_grid:
                height, width = (side // blob.folded for side in self.shapes[name][2:])
                self.file.sizes[blob.name] = height, width
        return Lowered(self.file, inputs, dict(zip(names, outputs, strict=True)))

    def constant(self, node: onnx.NodeProto, position: int, default: Any = None) -> Any:
        name = node.input[position] if position < len(node.input) else ""
        _require(name in self.constants or (not name and default is not None))
        return self.constants.get(name, default)

    def blob(self, name: str) -> _Blob:
        if name not in self.blobs:
            value = self.constants[name]
            value = value.reshape((1,) * (4 - value.ndim) + value.shape)
            _require(value.dtype == np.float32 and value.ndim == 4 and len(value) == 1)
            sides: dict[int, Setting] = dict(enumerate(value.shape[:0:-1]))
            self.blobs[name] = _dense(self.file.add("MemoryData", [], sides, value), value.shape[1])
            self.shapes[name] = list(value.shape)
        _require(not self.blobs[name].is_grid)
        return self.blobs[name]

    def whole(self, name: str) -> _Blob:
        """Return that tensor with any pending PixelShuffle applied."""
        blob = self.blob(name)
        if blob.folded == 1:
            return blob
        if blob.name not in self.unfolded:
            self.unfolded[blob.name] = self.file.add("PixelShuffle", [blob.name], {0: blob.folded})
        return replace(blob, name=self.unfolded[blob.name], folded=1)

    def dense(self, name: str) -> _Blob:
        """Return that tensor as `whole` does, and without its padding channels."""
        blob = self.whole(name)
        runs = np.split(blob.places, np.flatnonzero(np.diff(blob.places) != 1) + 1)
        parts = [self.channels(blob, run[0], run[-1] + 1) for run in runs]
        return _dense(self.joined(parts), len(blob.places))

    def packed(self, blob: _Blob) -> _Blob:
        """Fill up its last pack of channels, or all that is joined to it would be unpacked."""
        if not (extra := -blob.stored % _PACK):
            return blob
        return replace(self.then(blob, "Padding", {8: extra}), stored=blob.stored + extra)

    def joined(self, parts: list[str]) -> str:
        return self.file.add("Concat", parts, {}) if len(parts) > 1 else parts[0]

    def channels(self, blob: _Blob, start: int, end: int) -> str:
        if end - start == blob.stored:
            return blob.name
        area = blob.folded**2
        return self.file.add("Crop", [blob.name], {9: [start * area], 10: [end * area], 11: [0]})

    def then(self, blob: _Blob, kind: str, settings: dict[int, Setting], *weights: Floats) -> _Blob:
        """Append a layer that leaves each channel where it is."""
        return replace(blob, name=self.file.add(kind, [blob.name], settings, *weights))

    def convolve(
        self, node: onnx.NodeProto, source: str, kernel: Floats, folded: int, **shape: int
    ) -> _Blob:
        channels, area = len(kernel) // folded**2, folded**2
        stored = channels if channels < _PACK else channels + -channels % _PACK
        bias = np.repeat(self.constant(node, 2, np.zeros(channels)), area)
        kernel = np.pad(kernel, ((0, stored * area - len(kernel)), (0, 0), (0, 0), (0, 0)))
        settings: dict[int, Setting] = {
            0: len(kernel),
            1: kernel.shape[3],
            3: shape["stride"],
            4: shape["pad"],
            5: 1,
            6: kernel.size,
            31: _WITHOUT_WINOGRAD if kernel.shape[1] < _PACK else 0,  # too few channels to pay
        }
        kind = "Deconvolution" if shape.get("transposed") else "Convolution"
        bias = np.pad(bias, (0, len(kernel) - len(bias)))
        name = self.file.add(kind, [source], settings, FLOAT32_TAG, kernel, bias)
        return _Blob(name, np.arange(channels), stored, folded)


_Settings = dict[str, Any]


def _window(settings: _Settings) -> tuple[int, int, int]:
    """Return the side, stride and padding of a square window."""
    _require(settings.get("group", 1) == 1 and set(settings.get("dilations", [1])) == {1})
    _require(not any(settings.get("output_padding", ())) and "output_shape" not in settings)
    sides = settings.get("kernel_shape", [])
    strides, pads = settings.get("strides", [1]), settings.get("pads", [0])
    _require(all(len(set(values)) == 1 for values in (sides, strides, pads)))
    return sides[0], strides[0], pads[0]


def _depthwise(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    side, stride, pad = _window(settings | {"group": 1})
    source, kernel = graph.dense(node.input[0]), graph.constant(node, 1)
    _require(len(kernel) == source.stored == settings["group"])
    shape = {0: len(kernel), 1: side, 3: stride, 4: pad, 5: 1, 6: kernel.size, 7: len(kernel)}
    bias = graph.constant(node, 2, np.zeros(len(kernel)))
    return graph.then(source, "ConvolutionDepthWise", shape, FLOAT32_TAG, kernel, bias)


def _conv(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    if settings.get("group", 1) > 1:
        return _depthwise(graph, node, settings)
    (side, stride, pad), source = _window(settings), graph.whole(node.input[0])
    kernel = source.spread(graph.constant(node, 1), 1)
    if side < _LARGE_KERNEL:
        return graph.convolve(node, source.name, kernel, 1, stride=stride, pad=pad)
    kernel, copies = large_as_small(kernel, stride)
    before, after = (np.array(graph.shapes[name][2:]) for name in (node.input[0], node.output[0]))
    # Pixels that fall short of a whole step are dropped by Reorg, as the stride drops them.
    bottom, right = np.maximum((after + 3 * copies - 1) * stride - before - pad, 0)
    name = graph.file.add("Padding", [source.name], {0: pad, 1: bottom, 2: pad, 3: right})
    if stride > 1:
        name = graph.file.add("Reorg", [name], {0: stride})
    parts = [
        graph.file.add("Crop", [name], {9: list(at), 10: list(at + after + 2), 11: [1, 2]})
        for at in 3 * np.array(list(np.ndindex(copies, copies)))
    ]
    return graph.convolve(node, graph.joined(parts), kernel, 1, stride=1, pad=0)


def _conv_transpose(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    window = _, stride, pad = _window(settings)
    source = graph.blob(node.input[0])
    if window != (4, 2, 1) or source.folded > 2:
        source = graph.whole(node.input[0])
    kernel = source.spread(graph.constant(node, 1))
    if window == (4, 2, 1):
        kernel = transposed_as_plain(kernel, source.folded)
        return graph.convolve(node, source.name, kernel, 2 * source.folded, stride=1, pad=1)
    kernel = kernel.swapaxes(0, 1)
    return graph.convolve(node, source.name, kernel, 1, stride=stride, pad=pad, transposed=True)


def _prelu(graph: _Lowering, node: onnx.NodeProto, _: _Settings) -> _Blob:
    source, slopes = graph.blob(node.input[0]), graph.constant(node, 1)
    _require(slopes.shape[-3:] == (len(source.places), 1, 1))
    slopes = np.repeat(source.spread(slopes.ravel()), source.folded**2)
    return graph.then(source, "PReLU", {0: len(slopes)}, slopes)


def _batch_norm(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    source, epsilon = graph.dense(node.input[0]), settings.get("epsilon", 1e-5)
    parts = (graph.constant(node, position) for position in (1, 3, 4, 2))
    return graph.then(source, "BatchNorm", {0: source.stored, 1: epsilon}, *parts)


def _arithmetic(graph: _Lowering, node: onnx.NodeProto, _: _Settings) -> _Blob:
    shape = graph.shapes[node.output[0]]
    for swapped, (name, other) in enumerate((node.input, node.input[::-1])):
        value = graph.constants.get(other)
        if value is not None and graph.shapes.get(name) == shape and np.ptp(value) == 0:
            number, operation = float(value.flat[0]), _ARITHMETIC[node.op_type][swapped]
            if node.op_type == "Add" and number == 0:
                return graph.blob(name)
            source = graph.dense(name) if node.op_type == "Div" else graph.blob(name)
            return graph.then(source, "BinaryOp", {0: operation, 1: 1, 2: number})
    left, right = map(graph.whole, node.input)
    is_alike = left.stored == right.stored and np.array_equal(left.places, right.places)
    if not is_alike or node.op_type == "Div":
        left, right = map(graph.dense, node.input)
    name = graph.file.add("BinaryOp", [left.name, right.name], {0: _ARITHMETIC[node.op_type][0]})
    return replace(max(left, right, key=lambda blob: blob.stored), name=name)


def _concat(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    _require(settings["axis"] == 1)
    parts = [graph.whole(name) for name in node.input]
    if max(part.stored for part in parts) >= 2 * _PACK:
        parts = [graph.packed(part) for part in parts]
    starts = np.cumsum([0, *(part.stored for part in parts)])
    places = np.concatenate([part.places + at for part, at in zip(parts, starts[:-1], strict=True)])
    return _Blob(graph.file.add("Concat", [part.name for part in parts], {}), places, starts[-1])


def _slice(graph: _Lowering, node: onnx.NodeProto, _: _Settings) -> _Blob:
    start, end, axes = (graph.constant(node, position) for position in (1, 2, 3))
    _require(list(axes) == [1] and list(graph.constant(node, 4, [1])) == [1])
    source = graph.blob(node.input[0])
    places = source.places[start[0] : end[0]]
    first, stop = places[0], places[-1] + 1
    return _Blob(graph.channels(source, first, stop), places - first, stop - first, source.folded)


def _resize(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    _require(settings.get("mode") == b"linear" and not settings.get("antialias"))
    _require(settings.get("coordinate_transformation_mode", b"half_pixel") == b"half_pixel")
    before, after = (graph.shapes[name] for name in (node.input[0], node.output[0]))
    _require(np.array_equal(before * graph.constant(node, 2), after) and before[1] == after[1])
    _require(min(before[2:]) > 1)  # ncnn always reads two neighbours
    return graph.then(graph.whole(node.input[0]), "Interp", {0: 2, 3: after[2], 4: after[3]})


def _transpose(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    _require(settings.get("perm") == [0, 2, 3, 1])
    return replace(graph.dense(node.input[0]), is_grid=True)


def _grid_sample(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    _require(node.input[1] in graph.blobs)
    source, grid = graph.whole(node.input[0]), graph.blobs[node.input[1]]
    _require(settings == {"align_corners": 1, "mode": b"bilinear", "padding_mode": b"border"})
    _require(grid.is_grid)
    name = graph.file.add("GridSample", [source.name, grid.name], {0: 1, 1: 2, 2: 1, 3: 1})
    return replace(source, name=name)


def _reduce(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    axes = [int(axis) % 4 - 1 for axis in graph.constant(node, 1)]
    _require(axes and min(axes) >= 0)
    operation = {"ReduceSum": 0, "ReduceMean": 3}[node.op_type]
    source = graph.dense(node.input[0]).name
    name = graph.file.add("Reduction", [source], {0: operation, 1: 0, 3: axes, 4: 1, 5: 1})
    return _dense(name, graph.shapes[node.output[0]][1])


def _max_pool(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    side, stride, pad = _window(settings)
    _require(not pad and not settings.get("ceil_mode"))
    return graph.then(graph.whole(node.input[0]), "Pooling", {0: 0, 1: side, 2: stride, 5: 1})


def _depth_to_space(graph: _Lowering, node: onnx.NodeProto, settings: _Settings) -> _Blob:
    _require(settings.get("mode") == b"CRD")
    source = _dense(graph.dense(node.input[0]).name, graph.shapes[node.output[0]][1])
    return replace(source, folded=settings["blocksize"])


def _clip(graph: _Lowering, node: onnx.NodeProto, _: _Settings) -> _Blob:
    low, high = (float(graph.constant(node, position)) for position in (1, 2))
    return graph.then(graph.blob(node.input[0]), "Clip", {0: low, 1: high})


_RULES: dict[str, Callable[[_Lowering, onnx.NodeProto, _Settings], _Blob]] = {
    **dict.fromkeys(_ARITHMETIC, _arithmetic),
    "BatchNormalization": _batch_norm,
    "Clip": _clip,
    "Concat": _concat,
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "DepthToSpace": _depth_to_space,
    "GridSample": _grid_sample,
    "LeakyRelu": lambda g, n, s: g.then(g.blob(n.input[0]), "ReLU", {0: s.get("alpha", 0.01)}),
    "MaxPool": _max_pool,
    "Neg": lambda g, n, _: g.then(g.blob(n.input[0]), "UnaryOp", {0: 1}),
    "PRelu": _prelu,
    "ReduceMean": _reduce,
    "ReduceSum": _reduce,
    "Relu": lambda g, n, _: g.then(g.blob(n.input[0]), "ReLU", {}),
    "Resize": _resize,
    "Sigmoid": lambda g, n, _: g.then(g.blob(n.input[0]), "Sigmoid", {}),
    "Slice": _slice,
    "Sqrt": lambda g, n, _: g.then(g.dense(n.input[0]), "UnaryOp", {0: 5}),
    "Transpose": _transpose,
}
