"""The state of a graph's translation: its tensors so far, and the steps that make them."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from anvil.devices.cpu.jit.memory import Layout, Sides, Tensor
from anvil.devices.cpu.jit.moving import copy_channels
from anvil.devices.cpu.jit.running import Step
from anvil.errors import AnvilError
from anvil.images import Floats

Settings = dict[str, Any]
_CACHED_FLOATS = 1 << 17


class UnsupportedError(AnvilError):
    """The graph has something that is not translated here, so ONNX Runtime has to run it."""


def require(holds: object) -> None:
    if not holds:
        raise UnsupportedError("it has a shape or a setting that is not translated")


def settings_of(node: onnx.NodeProto) -> Settings:
    return {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}


def window_of(settings: Settings) -> tuple[int, int, int]:
    """Return the side, stride and padding of a square window."""
    require(settings.get("auto_pad", b"NOTSET") == b"NOTSET")
    require(set(settings.get("dilations", [1])) == {1})
    require(not any(settings.get("output_padding", ())) and "output_shape" not in settings)
    sides = settings.get("kernel_shape", [])
    strides, pads = settings.get("strides", [1]), settings.get("pads", [0])
    require(all(len(set(values)) == 1 for values in (sides, strides, pads)))
    return sides[0], strides[0], pads[0]


class Planner:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.layout, self.steps = Layout(), list[Step]()
        self.constants = {item.name: onnx.numpy_helper.to_array(item) for item in graph.initializer}
        self.shapes = {
            item.name: [axis.dim_value for axis in item.type.tensor_type.shape.dim]
            for item in (*graph.input, *graph.value_info, *graph.output)
        }
        self.outputs = [item.name for item in graph.output]
        self.waiting = {node.output[0]: node for node in graph.node}
        """The nodes that have no steps yet, in order, by their results."""
        self.readers = defaultdict[str, list[onnx.NodeProto]](list)
        for node in graph.node:
            for name in set(node.input):
                self.readers[name].append(node)
        self.tensors = {item.name: self.new_planes(item.name) for item in graph.input}
        self._as_planes: dict[str, Tensor] = {}

    def forget_used(self) -> None:
        """Free the memory of the tensors that no waiting node reads."""
        for name in list(self.tensors):
            is_read = any(node.output[0] in self.waiting for node in self.readers[name])
            if not is_read and name not in self.outputs:
                del self.tensors[name]
                self._as_planes.pop(name, None)
        self.layout.keep_only([*self.tensors.values(), *self._as_planes.values()])

    def only_reader(self, name: str) -> onnx.NodeProto | None:
        readers = self.readers[name]
        return readers[0] if len(readers) == 1 and name not in self.outputs else None

    def sides(self, name: str) -> Sides:
        shape = self.shapes.get(name, [])
        require(len(shape) == 4 and shape[0] == 1 and all(shape))
        return shape[2], shape[3]

    def new_planes(self, name: str) -> Tensor:
        sides = self.sides(name)
        return self.layout.planes(self.shapes[name][1], sides)

    def constant(self, node: onnx.NodeProto, position: int, default: Any = None) -> Any:
        name = node.input[position] if position < len(node.input) else ""
        require(name in self.constants or (not name and default is not None))
        return self.constants.get(name, default)

    def tensor(self, name: str) -> Tensor:
        if name not in self.tensors:
            self.shapes[name] = list(self.constants[name].shape)
            self.tensors[name] = self.elementwise(name, np.positive, name)
        return self.tensors[name]

    def planes(self, name: str) -> Tensor:
        source = self.tensor(name)
        if not source.is_planes and name not in self._as_planes:
            self._as_planes[name] = self.copy(source, self.layout.planes(len(source), source.sides))
        return self._as_planes.get(name, source)

    def blocks(self, name: str) -> Tensor:
        source = self.tensor(name)
        if source.is_blocks:
            return source
        return self.copy(source, self.layout.blocks(len(source), source.sides))

    def copy(self, source: Tensor, target: Tensor) -> Tensor:
        """A larger target takes each channel from several, in DepthToSpace's CRD order."""
        height, width = source.sides
        growth = target.sides[0] // height
        channel, down, right = np.unravel_index(
            np.arange(len(source)), (len(target), growth, growth)
        )
        pitches = target.pitches[channel]
        starts = target.starts[channel] + (down * growth * width + right) * pitches
        theirs = starts, pitches * growth, pitches * growth**2 * width
        routes = np.stack([source.starts, source.pitches, source.pitches * width, *theirs], 1)

        def work(memory: Floats, top: int, bottom: int) -> None:
            copy_channels(memory, routes, width, top, bottom)

        self.steps.append(Step(work, height, len(source) * source.pixels))
        return target

    def elementwise(self, result: str, function: Callable[..., object], *names: str) -> Tensor:
        """Apply a function that takes `out`, and makes each row from the same row of its inputs."""
        operands = [self._operand(name) for name in names]
        target = self.new_planes(result)

        def work(memory: Floats, top: int, bottom: int) -> None:
            arrays = (x.within(memory) if isinstance(x, Tensor) else x for x in operands)
            rows = [x if x.shape[1] == 1 else x[:, top:bottom] for x in arrays]
            with np.errstate(all="ignore"):
                function(*rows, out=target.within(memory)[:, top:bottom])

        self.steps.append(Step(work, target.sides[0], len(target) * target.pixels))
        return target

    def channelwise(
        self, result: str, function: Callable[[Floats, Floats, slice], object], name: str
    ) -> Tensor:
        """Apply a function to some planes, to the result's planes, and to which ones they are."""
        source, target = self.planes(name), self.new_planes(result)
        require(len(source) == len(target))
        most = max(_CACHED_FLOATS // source.pixels, 1)

        def work(memory: Floats, first: int, end: int) -> None:
            with np.errstate(all="ignore"):
                for at in range(first, end, most):
                    some = slice(at, min(at + most, end))
                    function(source.within(memory)[some], target.within(memory)[some], some)

        self.steps.append(Step(work, len(source), len(source) * source.pixels))
        return target

    def _operand(self, name: str) -> Tensor | Floats:
        if name not in self.constants:
            return self.planes(name)
        value = self.constants[name]
        require(value.dtype == np.float32 and value.ndim <= 4 and value.shape[-4:-3] in [(), (1,)])
        if value.min() == value.max():  # folding leaves whole frames of zeros
            return np.full((1, 1, 1), value.flat[0])
        return value.reshape((1, 1, 1, *value.shape)[-3:])
