"""Static W8A8 quantisation, as a QDQ graph.

Note [Unsigned weights]: without VNNI, ONNX Runtime multiplies uint8 activations by int8 weights
with an instruction that saturates at 16 bits, and that error would be blamed on INT8. The same
symmetric weights stored as uint8 around 128 take a kernel that is exact on every CPU.
"""

from dataclasses import dataclass

import numpy as np
import onnx

from anvil.graphs.ranges import Ranges
from anvil.graphs.rounding import CONVOLUTIONS, Rounding
from anvil.images import Floats

_KEEP_THEIR_INPUT_GRID = {"Slice", "Split", "DepthToSpace", "Resize", "GridSample"}
"""These only move or average values, so a range of their own could only add error."""
_SMALLEST_STEP = 1e-9
_BIAS_LIMIT = 2**30


@dataclass(frozen=True)
class Grid:
    """The 256 values `(level - zero) * step` that a tensor can take."""

    step: float
    zero: int

    @classmethod
    def covering(cls, low: float, high: float) -> "Grid":
        low, high = min(low, 0), max(high, 0)
        step = max((high - low) / 255, _SMALLEST_STEP)
        return cls(step, round(-low / step))

    @property
    def limits(self) -> tuple[float, float]:
        return -self.zero * self.step, (255 - self.zero) * self.step


@dataclass(frozen=True)
class Quantised:
    model: onnx.ModelProto
    grids: dict[str, Grid]
    operators: list[str]


def quantise(model: onnx.ModelProto, ranges: Ranges) -> Quantised:
    rounding = _Int8(model, ranges)
    return Quantised(rounding.apply(), rounding.grids, sorted(rounding.operators))


class _Int8(Rounding):
    def __init__(self, model: onnx.ModelProto, ranges: Ranges) -> None:
        super().__init__(model)
        self.ranges = ranges
        self.grids: dict[str, Grid] = {}

    def round_activation(self, exact: str, rounded: str, producer: onnx.NodeProto | None) -> None:
        if producer is None:
            grid = Grid.covering(0, 1)  # 8-bit pixels pass unchanged
        elif producer.op_type in _KEEP_THEIR_INPUT_GRID and producer.input[0] in self.grids:
            grid = self.grids[producer.input[0]]
        else:
            grid = Grid.covering(*self.ranges[rounded])
        self.grids[rounded] = grid
        parameters = self._parameters(grid)
        levels = self.graph.add("QuantizeLinear", [exact, *parameters])
        self.graph.add("DequantizeLinear", [levels, *parameters], rounded)

    def round_weight(self, node: onnx.NodeProto, position: int) -> str:
        weight = self.graph.constants[node.input[position]]
        if node.op_type not in CONVOLUTIONS:
            grid = Grid.covering(float(weight.min()), float(weight.max()))
            levels = np.clip(np.round(weight / grid.step) + grid.zero, 0, 255).astype(np.uint8)
            inputs = [self.graph.constant(levels), *self._parameters(grid)]
            return self.graph.add("DequantizeLinear", inputs)

        axis, steps = self._kernel_steps(node)
        if position == 1:
            per_channel = np.expand_dims(
                steps, [other for other in range(weight.ndim) if other != axis]
            )
            levels = (np.round(weight / per_channel) + 128).astype(np.uint8)
            stored = [levels, steps, np.full(len(steps), 128, np.uint8)]
        else:
            # A grouped transposed convolution has fewer kernel columns than channels.
            axis, steps = 0, np.resize(steps, len(weight)) * self.grids[node.input[0]].step
            stored = [np.round(weight / steps).astype(np.int32), steps]
        return self.graph.add("DequantizeLinear", [*map(self.graph.constant, stored)], axis=axis)

    def _kernel_steps(self, node: onnx.NodeProto) -> tuple[int, Floats]:
        """The axis of the output channels, and one step for each of them."""
        axis = 1 if node.op_type == "ConvTranspose" else 0
        kernel = np.moveaxis(self.graph.constants[node.input[1]], axis, 0)
        steps = np.maximum(np.abs(kernel).reshape(len(kernel), -1).max(1) / 127, _SMALLEST_STEP)
        if len(node.input) > 2:
            # A dead channel's tiny step would overflow its bias, which shares that step.
            bias = np.abs(self.graph.constants[node.input[2]]).reshape(-1, len(steps)).max(0)
            steps = np.maximum(steps, bias / (self.grids[node.input[0]].step * _BIAS_LIMIT))
        return axis, steps.astype(np.float32)

    def _parameters(self, grid: Grid) -> list[str]:
        return [
            self.graph.constant(np.float32(grid.step)),
            self.graph.constant(np.uint8(grid.zero)),
        ]
