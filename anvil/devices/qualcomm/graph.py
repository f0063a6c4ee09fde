"""A program's graph as the HTP compiler wants it.

INT8 and W8A16 have the CPU's ranges and weights, so they differ from it by their arithmetic alone.
Whatever is left in floating point, such as sampling coordinates, runs in FP16.

Note [INT8 on the HTP]: given the same inputs, each layer is within 0.64 of a level of the CPU's
unrounded result (a warp, 3). But near ties go the other way in 2% of a convolution's values, and
there is no rounding before its PReLU or LeakyReLU. A flow network amplifies any such change: as
many flips on the CPU alone move RIFE 4's score on one crop over 5 dB. So compare layers, or means.
"""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper

from anvil.devices.deployable import CHANNELS_FIRST, CHANNELS_LAST
from anvil.devices.qualcomm.warps import slow_warps, with_split_warps
from anvil.graphs.editing import Rewrite
from anvil.graphs.program import Program, Samples
from anvil.models.networks import channels_of
from anvil.quantisation.building import calibrated_grids, exact_graph
from anvil.quantisation.int8 import Grid, quantise, quantised_operators, with_wide_operators
from anvil.quantisation.schemes import parse_scheme


@dataclass(frozen=True)
class StaticGraph:
    model: onnx.ModelProto
    grids: dict[str, Grid]
    """Of the inputs and outputs that are integers."""
    details: dict[str, list[str]]


def static_graph(
    program: Program, precision: str, samples: Samples | None, size: tuple[int, int]
) -> StaticGraph:
    """For one size, with the channels last at its edges, as a player's frames are."""
    model = exact = exact_graph(program)
    edges, details = {}, {}
    if samples:
        grids = calibrated_grids(program, samples, precision)
        model = quantise(exact, grids, parse_scheme(precision))
        cut = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}
        edges = {x: grids[x] for x in (*program.inputs, *cut.intersection(program.outputs))}
        details = {"quantised operators": quantised_operators(exact, model)}
    if any(node.op_type == "GridSample" for node in exact.graph.node):
        value_bytes = parse_scheme(precision).bits // 8 if samples else 2
        model = with_split_warps(model, slow_warps(program, size, value_bytes))
    return StaticGraph(_rewritten(model, program, edges, size), edges, details)


def _rewritten(
    model: onnx.ModelProto, program: Program, grids: dict[str, Grid], size: tuple[int, int]
) -> onnx.ModelProto:
    graph = Rewrite(model)
    inner = {name: graph.fresh_name(name) for name in (*program.inputs, *program.outputs)}

    def convert(op: str, source: str, edge: str, target: str | None = None) -> str:
        return graph.add(op, [source, *grids[edge].parameters(graph)], target)

    for name in program.inputs:
        pixels = convert("DequantizeLinear", name, name) if name in grids else name
        graph.add("Transpose", [pixels], inner[name], perm=CHANNELS_FIRST)
    halved: set[str] = set()
    for node in model.graph.node:
        inputs, outputs = ([inner.get(x, x) for x in side] for side in (node.input, node.output))
        if node.op_type == "Cast" and helper.get_node_attr_value(node, "to") == TensorProto.FLOAT16:
            halved.add(node.output[0])  # it emulates what the HTP does to every float
        if node.op_type == "Cast" and not halved.isdisjoint([*node.input, *node.output]):
            graph.add("Identity", inputs, outputs[0])
        else:
            graph.keep(node, _with_signed_weights(graph, node, inputs), outputs)
    for name in program.outputs:
        moved = graph.add(
            "Transpose", [inner[name]], None if name in grids else name, perm=CHANNELS_LAST
        )
        if name in grids:
            convert("QuantizeLinear", moved, name, name)

    done = with_wide_operators(graph.finish())
    for number, node in enumerate(done.graph.node):
        node.name = f"{node.op_type}_{number}"
    for item in (*done.graph.input, *done.graph.output):
        dtype = grids[item.name].dtype if item.name in grids else "float32"
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        shape = (
            [1, size[1], size[0], channels_of(item.name)] if item.name in program.inputs else None
        )
        item.CopyFrom(helper.make_tensor_value_info(item.name, kind, shape))
    return done


def _with_signed_weights(graph: Rewrite, node: onnx.NodeProto, inputs: list[str]) -> list[str]:
    """Undoes Note [Unsigned weights]: the HTP takes per-channel weights only as int8."""
    if node.op_type != "DequantizeLinear" or len(inputs) < 3:
        return inputs
    weights, zeros = graph.constants.get(inputs[0]), graph.constants.get(inputs[2])
    if weights is None or zeros is None or zeros.ndim == 0 or (zeros != 128).any():
        return inputs
    signed = (weights.astype(np.int16) - 128).astype(np.int8)
    return [graph.constant(signed), inputs[1], graph.constant(np.zeros(len(zeros), np.int8))]
