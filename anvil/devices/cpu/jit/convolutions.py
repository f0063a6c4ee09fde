"""Translating a convolution, together with the nodes after it that `convolve` can do as well."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import onnx

from anvil.devices.cpu.jit import convolving
from anvil.devices.cpu.jit.convolving import BATCH, SLOTS, Shape, convolve
from anvil.devices.cpu.jit.memory import Tensor, aligned
from anvil.devices.cpu.jit.planner import Planner, Settings, require, settings_of, window_of
from anvil.devices.cpu.jit.running import Step
from anvil.devices.cpu.jit.simd import LANES, ROWS, Indices
from anvil.devices.cpu.jit.weights import Kernel, prepared, transposed_as_plain
from anvil.images import Floats


@dataclass
class _Ending:
    """What follows the sum of the products."""

    result: str
    slopes: Floats
    skip: str | None = None
    flags: int = 0


def slopes_of(planner: Planner, node: onnx.NodeProto) -> Floats | None:
    """Return what it multiplies negative values by, if it is such an activation."""
    if node.op_type == "PRelu":
        slopes = planner.constant(node, 1)
        require(slopes.size == 1 or slopes.shape[-3:] == (slopes.size, 1, 1))
        return np.ravel(slopes)
    usual = {"Relu": 0, "LeakyRelu": 0.01}.get(node.op_type)
    return None if usual is None else np.array([settings_of(node).get("alpha", usual)], np.float32)


def rounding_after(planner: Planner, cast: onnx.NodeProto) -> onnx.NodeProto | None:
    """If this node casts to FP16, and only for a cast back to FP32, return the second cast."""
    back = planner.only_reader(cast.output[0])
    if not (back and cast.op_type == back.op_type == "Cast"):
        return None
    kinds = [settings_of(node)["to"] for node in (cast, back)]
    return back if kinds == [onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT] else None


def _ending(planner: Planner, result: str, may_add: bool) -> _Ending:
    """Take over the nodes that follow, for as long as they come in `convolve`'s order."""
    ending = _Ending(result, np.ones(1))

    def take(*nodes: onnx.NodeProto, flag: int = 0) -> None:
        for node in nodes:
            del planner.waiting[node.output[0]]
        ending.result, ending.flags = nodes[-1].output[0], ending.flags | flag

    def round_if_asked(flag: int) -> None:
        if (cast := planner.only_reader(ending.result)) and (back := rounding_after(planner, cast)):
            take(cast, back, flag=flag)

    def add_if_asked(flag: int, rounding: int) -> None:
        node = planner.only_reader(ending.result)
        if may_add and not ending.skip and node and node.op_type == "Add":
            other = node.input[node.input[0] == ending.result]
            if other in planner.tensors and planner.shapes[other] == planner.shapes[result]:
                ending.skip = other
                take(node, flag=flag)
                round_if_asked(rounding)

    round_if_asked(convolving.ROUND_SUM)
    add_if_asked(convolving.ADD_EARLY, convolving.ROUND_EARLY)
    node = planner.only_reader(ending.result)
    if node and (slopes := slopes_of(planner, node)) is not None:
        ending.slopes = slopes
        take(node)
        round_if_asked(convolving.ROUND_ACTIVATION)
        add_if_asked(convolving.ADD_LATE, convolving.ROUND_LATE)
    return ending


def _gathered(planner: Planner, source: Tensor, kernel: Kernel) -> tuple[Indices, Indices]:
    """Return `convolve`'s sources and taps. Channels that lie in planes are put side by side."""
    starts, pitches = source.starts.copy(), source.pitches.copy()
    if count := int(np.sum(loose := pitches != LANES)):
        packed = planner.layout.blocks(count, source.sides, min(count, LANES))
        planner.copy(source[loose], packed)
        starts[loose], pitches[loose] = packed.starts, packed.pitches
    lanes = starts % LANES
    blocks, first, numbers = np.unique(starts - lanes, return_index=True, return_inverse=True)
    sources = [
        (start, pitch, *shift)
        for shift in kernel.shifts
        for start, pitch in zip(blocks, pitches[first], strict=True)
    ]
    numbers = np.arange(len(kernel.shifts))[:, None] * len(blocks) + numbers
    return np.array(sources), (numbers * BATCH * LANES + lanes).ravel()[kernel.inputs]


def convolution(planner: Planner, node: onnx.NodeProto, settings: Settings) -> None:
    require(settings.get("group", 1) == 1)
    window = side, stride, pad = window_of(settings)
    source, weights = planner.tensor(node.input[0]), planner.constant(node, 1)
    sides = planner.sides(node.output[0])
    if node.op_type == "Conv":
        weights = weights[:, None, None]
    else:
        require(window == (4, 2, 1) or (side == stride != 4 and not pad))
        weights, stride = transposed_as_plain(weights), 1
    channels, spread = weights.shape[:2]
    height, width = sides[0] // spread, sides[1] // spread

    # With few channels, all phases share one block, and are put in their places afterwards.
    is_folded = spread > 1 and channels < LANES
    growth, made = (1, channels * spread**2) if is_folded else (spread, channels)
    ending = _ending(planner, node.output[0], may_add=not is_folded)

    def in_blocks(values: Floats) -> Floats:
        """From the axes channel, row phase and column phase to one, in the targets' order."""
        values = np.broadcast_to(values, (channels, spread, spread, *values.shape[3:]))
        values = values.reshape(made, growth**2, *values.shape[3:]).swapaxes(0, 1)
        padded = np.zeros((growth**2, made + -made % LANES, *values.shape[2:]), np.float32)
        padded[:, :made] = values
        return padded.reshape(-1, *padded.shape[2:])

    kernel = prepared(in_blocks(weights), stride, pad)
    bias = planner.constant(node, 2, np.zeros(1))
    terms = np.hstack(
        [in_blocks(x[:, None, None]).reshape(-1, LANES) for x in (bias, ending.slopes)]
    )
    sources, taps = _gathered(planner, source, kernel)
    skip = ending.skip and planner.blocks(ending.skip)
    target = planner.layout.blocks(made, (height * growth, width * growth))
    phases = [(y * growth * width + x) * LANES for y, x in np.ndindex(growth, growth)]
    firsts = np.stack([target.starts[::LANES], (skip or target).starts[::LANES]], 1)
    targets = np.concatenate([firsts + phase for phase in phases])

    rows = range(-pad, weights.shape[-1] - pad + (kernel.tile - 1) * stride)
    written = [(start, LANES) for start in np.unique(firsts)]
    streams = np.array(
        _streams(np.unique(sources[:, :2], axis=0), rows, source.sides[1], stride)
        + _streams(written, range(kernel.tile * growth), width * growth, growth)
    )
    products = len(kernel.products) / ROWS  # for each tile
    lines_ahead = ceil(streams[:, 2].sum() * kernel.tile / LANES / products)
    # An odd number of vectors, or all points would compete for the same lines of the cache.
    slot = (max(len(sources), len(targets)) * BATCH + 1) * LANES
    geometry = *source.sides, stride, height, width, growth, kernel.tile
    shape = Shape(*geometry, slot, ending.flags, lines_ahead)
    planner.steps.append(_step(kernel, shape, sources, taps, terms.ravel(), targets, streams))
    if is_folded:
        target = planner.copy(target, planner.layout.planes(channels, sides))
    planner.tensors[ending.result] = target


def _streams(blocks: Iterable[Any], rows: range, width: int, step: int) -> list[tuple[int, ...]]:
    return [
        (start + row * width * pitch, step * width * pitch, step * pitch)
        for start, pitch in blocks
        for row in rows
    ]


def _step(kernel: Kernel, shape: Shape, *tables: Floats) -> Step:
    def work(memory: Floats, first: int, end: int) -> None:
        scratch = aligned(SLOTS + (kernel.points + 1) * shape.slot)
        if end - first < BATCH:
            scratch.fill(0)  # spare rows are multiplied too, and leftovers could be slow denormals
        convolve(memory, scratch, kernel.panels, kernel.products, *tables, shape, first, end)

    tiles = -(-shape.height // kernel.tile) * -(-shape.width // kernel.tile)
    return Step(work, tiles, tiles * kernel.panels.size // (2 * LANES))
