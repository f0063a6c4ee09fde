"""The compiled loops that only move values: between layouts, along a flow, or to FP16."""

from typing import Any

import numpy as np

from anvil.devices.cpu.jit.simd import (
    LANES,
    FloatList,
    IndexTable,
    compiled,
    inlined,
    load,
    pointer_to,
    store,
    to_half,
)

_RUN = 128
"""So many pixels of a block stay in the first cache while each of its channels is copied."""


@compiled
def copy_channels(
    memory_array: FloatList, routes: IndexTable, width: int, top: int, bottom: int
) -> None:
    """A route is a channel's start, pixel step and row step, and then those of its copy."""
    memory = pointer_to(memory_array)
    for y in range(top, bottom):
        for left in range(0, width, _RUN):
            for route in range(len(routes)):
                source_step, target_step = routes[route, 1], routes[route, 4]
                source = routes[route, 0] + y * routes[route, 2]
                target = routes[route, 3] + y * routes[route, 5]
                for x in range(left, min(left + _RUN, width)):
                    memory[target + x * target_step] = memory[source + x * source_step]


@inlined
def _between(coordinate: Any, side: int) -> tuple[Any, Any]:
    """Return the first of the two pixels around a coordinate from -1 to 1, and the way on from it.

    NaN gets the first pixel, and its way then makes the result NaN.
    """
    zero, last = np.float32(0), np.float32(side - 1)
    place = (coordinate + np.float32(1)) * np.float32(0.5) * last
    place = zero if place < zero else last if place > last else place
    pixel = min(np.int32(place if place > zero else zero), np.int32(side - 2))
    return pixel, place - np.float32(pixel)


@inlined
def _mixed(first: Any, second: Any, share: Any) -> Any:
    return first + (second - first) * share


@compiled
def sample_grid(
    memory_array: FloatList,
    routes: IndexTable,
    grid: tuple[int, int],
    sides: tuple[int, int, int],
    first: int,
    end: int,
) -> None:
    """Sample bilinearly for these pixels, with the corners aligned and the border repeated.

    A route is the start of a plane or a block and of its result. `grid` has the starts of the
    planes of x and y, and `sides` the source's height, width and floats per pixel.
    """
    memory, (height, width, pitch) = pointer_to(memory_array), sides
    corners = np.empty(_RUN, np.int32)
    acrosses, downs = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32)
    below = pitch * width
    for left in range(first, end, _RUN):
        count = min(_RUN, end - left)
        for k in range(count):
            column, acrosses[k] = _between(memory[grid[0] + left + k], width)
            row, downs[k] = _between(memory[grid[1] + left + k], height)
            corners[k] = row * width + column
        for route in range(len(routes)):
            source, target = routes[route, 0], routes[route, 1] + left * pitch
            for k in range(count):
                at, across, down = source + corners[k] * pitch, acrosses[k], downs[k]
                if pitch == 1:
                    upper = _mixed(memory[at], memory[at + 1], across)
                    lower = _mixed(memory[at + below], memory[at + below + 1], across)
                    memory[target + k] = _mixed(upper, lower, down)
                else:
                    uppers = _mixed(load(memory, at), load(memory, at + LANES), across)
                    at += below
                    lowers = _mixed(load(memory, at), load(memory, at + LANES), across)
                    store(memory, target + k * LANES, _mixed(uppers, lowers, down))


@compiled
def round_to_half(memory_array: FloatList, source: int, target: int, first: int, end: int) -> None:
    """Round these vectors, which are counted from `source` and `target`."""
    memory = pointer_to(memory_array)
    for at in range(first * LANES, end * LANES, LANES):
        store(memory, target + at, to_half(load(memory, source + at)))
