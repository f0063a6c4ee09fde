"""Static quantisation with 8-bit kernels, as a QDQ graph: W8A8 (INT8) and W8A16.

Note [Unsigned weights]: without VNNI, ONNX Runtime multiplies uint8 activations by int8 weights
with an instruction that saturates at 16 bits, and that error would be blamed on INT8. The same
symmetric weights stored as uint8 around 128 take a kernel that is exact on every CPU, so graphs are
kept and exported that way. VNNI needs them signed, so our own sessions get them so on a CPU that
has been tried and does not saturate.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import onnx

from anvil.errors import AnvilError
from anvil.graphs.editing import Rewrite
from anvil.graphs.layers import CONVOLUTIONS, layers_of
from anvil.images import Floats
from anvil.quantisation.half import HALF
from anvil.quantisation.ranges import Ranges
from anvil.quantisation.rounding import Format, round_graph
from anvil.quantisation.schemes import Scheme

_KEEP_THEIR_INPUT_GRID = {"Slice", "Split", "DepthToSpace", "Resize", "GridSample"}
"""These only move or average values, so a range of their own could only add error."""
_MATRIX_PRODUCTS = {"MatMul", "Gemm"}
_CONTRIB = "com.microsoft"
_SMALLEST_STEP = 1e-9
_BIAS_LIMIT = 2**30


@dataclass(frozen=True)
class Grid:
    """The values `(level - zero) * step` that a tensor can take."""

    step: float
    zero: int
    bits: int = 8

    @classmethod
    def covering(cls, low: float, high: float, bits: int = 8) -> "Grid":
        low, high = min(low, 0), max(high, 0)
        step = max((high - low) / (2**bits - 1), _SMALLEST_STEP)
        return cls(step, round(-low / step), bits)

    @property
    def dtype(self) -> str:
        return f"uint{self.bits}"

    @property
    def limits(self) -> tuple[float, float]:
        return -self.zero * self.step, (2**self.bits - 1 - self.zero) * self.step

    def levels(self, values: Floats) -> Floats:
        return np.clip(np.round(values / self.step) + self.zero, 0, 2**self.bits - 1)

    def parameters(self, graph: Rewrite) -> list[str]:
        """Add the scale and the zero point to the graph, and return their names."""
        zero = np.array(self.zero, self.dtype)
        return [graph.constant(np.float32(self.step)), graph.constant(zero)]


def grids_of(model: onnx.ModelProto, ranges: Ranges, bits: int = 8) -> dict[str, Grid]:
    # 8-bit pixels lie exactly on both grids, since 65535 is 255 * 257.
    grids = {item.name: Grid.covering(0, 1, bits) for item in model.graph.input}
    for node in model.graph.node:
        inherited = grids.get(node.input[0]) if node.op_type in _KEEP_THEIR_INPUT_GRID else None
        for name in filter(ranges.__contains__, node.output):
            grids[name] = inherited or Grid.covering(*ranges[name], bits)
    return grids


def quantise(model: onnx.ModelProto, grids: dict[str, Grid], scheme: Scheme) -> onnx.ModelProto:
    layers = layers_of(model)
    if unknown := (scheme.keep | (scheme.only or set())) - {layer.number for layer in layers}:
        raise AnvilError(f"It has no layer {min(unknown)}: its layers are 1 to {len(layers)}.")
    numbers = {node.output[0]: layer.number for layer in layers for node in layer.nodes}
    integers = _Integers(grids, scheme.bits)

    def format_of(node: onnx.NodeProto) -> Format | None:
        if numbers[node.output[0]] in scheme.keep:
            return HALF
        by_layer = scheme.only is None or numbers[node.output[0]] in scheme.only
        by_type = scheme.operators is None or node.op_type in scheme.operators
        return integers if by_layer and by_type else None

    return with_wide_operators(round_graph(model, format_of))


def with_wide_operators(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give 16-bit tensors ONNX Runtime's own Q and DQ. The standard ones need opset 21 for that."""
    wide = {x.name for x in model.graph.initializer if x.data_type == onnx.TensorProto.UINT16}
    for node in model.graph.node:
        if node.op_type in ("QuantizeLinear", "DequantizeLinear") and node.input[-1] in wide:
            node.domain = _CONTRIB
    if wide and all(item.domain != _CONTRIB for item in model.opset_import):
        model.opset_import.add(domain=_CONTRIB, version=1)
    return model


def quantised_operators(exact: onnx.ModelProto, rounded: onnx.ModelProto) -> list[str]:
    """Such as `Conv 60/60`: the nodes of each type whose result is quantised as it is made.

    This is read from the finished graph, so it does not take a scheme's word for it.
    """
    readers = defaultdict(list)
    for node in rounded.graph.node:
        for name in node.input:
            readers[name].append(node)
    made_by = {node.name: node.output[0] for node in rounded.graph.node}
    original = {name for node in exact.graph.node for name in node.output}

    def is_cut(name: str) -> bool:
        # A result that keeps its own name is exact; later rounding of it is its reader's doing.
        if name not in original:
            return all(node.op_type == "QuantizeLinear" for node in readers[name])
        clamps = [node for node in readers[name] if node.op_type in ("Relu", "Clip")]
        return bool(clamps) and clamps == readers[name] and is_cut(clamps[0].output[0])

    counts: dict[str, list[bool]] = defaultdict(list)
    for layer in layers_of(exact):
        for node in layer.nodes:
            counts[node.op_type].append(is_cut(made_by[node.name]))
    return [f"{op} {sum(cut)}/{len(cut)}" for op, cut in sorted(counts.items()) if any(cut)]


class _Integers(Format):
    def __init__(self, grids: dict[str, Grid], bits: int) -> None:
        self.grids, self.bits = grids, bits

    def round_activation(self, graph: Rewrite, tensor: str, source: str, target: str) -> None:
        parameters = self.grids[tensor].parameters(graph)
        levels = graph.add("QuantizeLinear", [source, *parameters])
        graph.add("DequantizeLinear", [levels, *parameters], target)

    def round_weight(self, graph: Rewrite, node: onnx.NodeProto, position: int) -> str:
        weight = graph.constants[node.input[position]]
        if node.op_type not in CONVOLUTIONS:
            # An NPU needs both operands of an elementwise operator in one type.
            bits = 8 if node.op_type in _MATRIX_PRODUCTS else self.bits
            grid = Grid.covering(float(weight.min()), float(weight.max()), bits)
            levels = graph.constant(grid.levels(weight).astype(grid.dtype))
            return graph.add("DequantizeLinear", [levels, *grid.parameters(graph)])

        axis, steps = self._kernel_steps(graph, node)
        if position == 1:
            others = [other for other in range(weight.ndim) if other != axis]
            kernel = (np.round(weight / np.expand_dims(steps, others)) + 128).astype(np.uint8)
            stored = [kernel, steps, np.full(len(steps), 128, np.uint8)]
        else:
            # A grouped transposed convolution has fewer kernel columns than channels.
            axis, steps = 0, np.resize(steps, len(weight)) * self.grids[node.input[0]].step
            stored = [np.round(weight / steps).astype(np.int32), steps]
        return graph.add("DequantizeLinear", [*map(graph.constant, stored)], axis=axis)

    def _kernel_steps(self, graph: Rewrite, node: onnx.NodeProto) -> tuple[int, Floats]:
        """The axis of the output channels, and one step for each of them."""
        axis = 1 if node.op_type == "ConvTranspose" else 0
        kernel = np.moveaxis(graph.constants[node.input[1]], axis, 0)
        steps = np.maximum(np.abs(kernel).reshape(len(kernel), -1).max(1) / 127, _SMALLEST_STEP)
        if len(node.input) > 2:
            # A dead channel's tiny step would overflow its bias, which shares that step.
            bias = np.abs(graph.constants[node.input[2]]).reshape(-1, len(steps)).max(0)
            steps = np.maximum(steps, bias / (self.grids[node.input[0]].step * _BIAS_LIMIT))
        return axis, steps.astype(np.float32)


def sign_kernels(model: onnx.ModelProto) -> None:
    """Store the same numbers in the form that VNNI multiplies. See Note [Unsigned weights]."""
    constants = {item.name: item for item in model.graph.initializer}
    kernels = {node.input[1] for node in model.graph.node if node.op_type == "Conv"}
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" and node.output[0] in kernels:
            for name in node.input[0], node.input[2]:
                signed = onnx.numpy_helper.to_array(constants[name]).astype(np.int16) - 128
                constants[name].CopyFrom(onnx.numpy_helper.from_array(signed.astype(np.int8), name))
