"""A convolution with its bias, activation and skip connection, in one pass over memory.

Note [Winograd]: a 3x3 kernel makes a tile of 4x4 pixels from 36 products for each pair of channels,
where the plain way takes 144 (Lavin and Gray, 2016). A batch of tiles is gathered and transformed,
multiplied by the kernel at each of the 36 points, and transformed back, all inside the CPU's cache.
The plain way is the same loop, with tiles of one pixel and one point.

Note [Fetching ahead]: the CPU would wait for memory while it gathers and stores a batch, and leave
memory idle while it multiplies. So between products, it is asked for a few of the lines that the
next batch will read and write. That halves the time of a thin layer.
"""

from typing import Any, NamedTuple

from anvil.devices.cpu.jit.simd import (
    LANES,
    PANEL,
    ROWS,
    FloatList,
    IndexList,
    IndexTable,
    Pointer,
    Vector,
    compiled,
    inlined,
    load,
    multiply_block,
    multiply_panel,
    pointer_to,
    prefetch,
    prelu,
    store,
    to_half,
)

TILE, WINDOW = 4, 6
POINTS = WINDOW * WINDOW
BATCH = 12
"""Tiles that are multiplied together. It is a multiple of `ROWS`, and more is no faster."""
ZEROS = 0
"""Where the memory keeps a vector of zeros, which stands for what is outside the frame."""
ADD_EARLY, ADD_LATE = 1, 2
"""The skip connection comes before the activation, or after it."""
ROUND_SUM, ROUND_EARLY, ROUND_ACTIVATION, ROUND_LATE = 4, 8, 16, 32
"""The steps whose results are rounded to FP16."""
_ADDS = ADD_EARLY | ADD_LATE
_SPARE, _HALFWAY, SLOTS = 0, POINTS * LANES, 2 * POINTS * LANES
"""The scratch memory holds two windows, and then a slot for each point and one more."""
_LINE, _BLOCK = WINDOW * LANES, BATCH * LANES
"""The floats in a window's row, and in one block of a slot."""


class Shape(NamedTuple):
    source_height: int
    source_width: int
    stride: int
    height: int
    width: int
    growth: int
    """A transposed convolution leaves so many pixels from one result to the next."""
    tile: int
    slot: int
    """The floats of scratch memory for each point."""
    ending: int
    """The sum of the constants above that apply."""
    lines_ahead: int
    """So many lines are fetched before each product. See Note [Fetching ahead]."""


@inlined
def _transform(values: tuple[Vector, ...], scratch: Pointer, at: int, step: int) -> None:
    a, b, c, d, e, f = values
    wide, narrow = (e - c * 4, d - b * 4), (e - c, d - b)
    store(scratch, at, a * 4 + (e - c * 5))
    store(scratch, at + step, wide[0] + wide[1])
    store(scratch, at + 2 * step, wide[0] - wide[1])
    store(scratch, at + 3 * step, narrow[0] + narrow[1] * 2)
    store(scratch, at + 4 * step, narrow[0] - narrow[1] * 2)
    store(scratch, at + 5 * step, b * 4 + (f - d * 5))


@inlined
def _transformed_back(values: tuple[Vector, ...]) -> tuple[Vector, ...]:
    a, b, c, d, e, f = values
    sums, gaps = (b + c, d + e), (b - c, d - e)
    return (
        a + sums[0] + sums[1],
        gaps[0] + gaps[1] * 2,
        sums[0] + sums[1] * 4,
        gaps[0] + gaps[1] * 8 + f,
    )


@inlined
def _store_four(pointer: Pointer, at: int, step: int, values: tuple[Vector, ...]) -> None:
    store(pointer, at, values[0])
    store(pointer, at + step, values[1])
    store(pointer, at + 2 * step, values[2])
    store(pointer, at + 3 * step, values[3])


@inlined
def _six(pointer: Pointer, at: int, step: int) -> tuple[Vector, ...]:
    return (
        load(pointer, at),
        load(pointer, at + step),
        load(pointer, at + 2 * step),
        load(pointer, at + 3 * step),
        load(pointer, at + 4 * step),
        load(pointer, at + 5 * step),
    )


@inlined
def _end(value: Vector, ends: tuple[Any, ...], at: int, ending: int) -> None:
    """Store a pixel's sum, after all that follows it."""
    memory, start, skip, bias, slope = ends
    value = value + bias
    if ending & ROUND_SUM:
        value = to_half(value)
    if ending & ADD_EARLY:
        value = value + load(memory, skip + at)
        if ending & ROUND_EARLY:
            value = to_half(value)
    value = prelu(value, slope)
    if ending & ROUND_ACTIVATION:
        value = to_half(value)
    if ending & ADD_LATE:
        value = value + load(memory, skip + at)
        if ending & ROUND_LATE:
            value = to_half(value)
    store(memory, start + at, value)


@inlined
def _corner(shape: Shape, tile: int) -> tuple[int, int]:
    """Return the row and the column at which this tile begins."""
    across = (shape.width + shape.tile - 1) // shape.tile
    return tile // across * shape.tile, tile % across * shape.tile


@inlined
def _next_corner(shape: Shape, row: int, column: int) -> tuple[int, int]:
    """Step on to the next tile, without `_corner`'s division."""
    column += shape.tile
    return (row, column) if column < shape.width else (row + shape.tile, 0)


@inlined
def _gather(
    memory: Pointer, scratch: Pointer, sources: IndexTable, shape: Shape, first: int, count: int
) -> None:
    """Put a batch's inputs into the slots, from the second on."""
    source_height, source_width, stride = shape.source_height, shape.source_width, shape.stride
    tile, slot, reach = shape.tile, shape.slot, (WINDOW - 1) * stride
    top, left = _corner(shape, first)
    for source in range(len(sources)):
        start, pitch = sources[source, 0], sources[source, 1]
        down, right = sources[source, 2], sources[source, 3]
        row, column = top, left
        for number in range(count):
            y, x = row * stride + down, column * stride + right
            at = start + (y * source_width + x) * pitch
            gathered = SLOTS + slot + source * _BLOCK + number * LANES
            if tile == 1:
                is_inside = 0 <= y < source_height and 0 <= x < source_width
                store(scratch, gathered, load(memory, at if is_inside else ZEROS))
            else:
                held, x_step = memory, stride * pitch
                y_step = x_step * source_width
                if not (0 <= y < source_height - reach and 0 <= x < source_width - reach):
                    for point in range(POINTS):
                        i, j = point // WINDOW, point % WINDOW
                        is_inside = 0 <= y + i * stride < source_height
                        is_inside &= 0 <= x + j * stride < source_width
                        pixel = at + i * y_step + j * x_step if is_inside else ZEROS
                        store(scratch, _SPARE + point * LANES, load(memory, pixel))
                    held, at, x_step, y_step = scratch, _SPARE, LANES, _LINE
                for i in range(WINDOW):
                    values = _six(held, at + i * y_step, x_step)
                    _transform(values, scratch, _HALFWAY + i * _LINE, LANES)
                for j in range(WINDOW):
                    values = _six(scratch, _HALFWAY + j * LANES, _LINE)
                    _transform(values, scratch, gathered + j * slot, WINDOW * slot)
            row, column = _next_corner(shape, row, column)


@inlined
def _multiply(
    memory: Pointer,
    scratch: Pointer,
    kernel: Pointer,
    taps: Pointer,
    products: IndexTable,
    streams: IndexTable,
    blocks: int,
    shape: Shape,
    first: int,
    count: int,
) -> None:
    """Each point's products go into the slot that the point before it has used up."""
    tile, slot, (next_top, next_left) = shape.tile, shape.slot, _corner(shape, first + BATCH)
    stream = ahead = stop = 0
    for product in range(len(products)):
        point, block = products[product, 0], products[product, 1]
        depth, panel = products[product, 3], products[product, 4]
        for number in range(0, count, ROWS):
            for _ in range(shape.lines_ahead):
                if ahead >= stop:
                    if stream == len(streams):
                        break
                    ahead = streams[stream, 0] + next_top * streams[stream, 1]
                    ahead += next_left * streams[stream, 2]
                    stop, stream = ahead + BATCH * tile * streams[stream, 2], stream + 1
                prefetch(memory, ahead)
                ahead += LANES
            rows = SLOTS + (point + 1) * slot + number * LANES
            made, tap = rows - slot + block * _BLOCK, products[product, 2]
            if block + PANEL <= blocks:
                multiply_panel(scratch, rows, made, _BLOCK, taps, tap, depth, kernel, panel)
            else:
                multiply_block(scratch, rows, made, _BLOCK, taps, tap, depth, kernel, panel)


@inlined
def _scatter(
    memory: Pointer,
    scratch: Pointer,
    terms: Pointer,
    targets: IndexTable,
    shape: Shape,
    first: int,
    count: int,
) -> None:
    """Turn the products in the slots into pixels."""
    height, width, growth = shape.height, shape.width, shape.growth
    tile, slot, ending, (top, left) = shape.tile, shape.slot, shape.ending, _corner(shape, first)
    for block in range(len(targets)):
        bias, slope = load(terms, 2 * block * LANES), load(terms, (2 * block + 1) * LANES)
        ends = memory, targets[block, 0], targets[block, 1], bias, slope
        row, column, x_step = top, left, growth * LANES
        for number in range(count):
            made = SLOTS + block * _BLOCK + number * LANES
            if tile == TILE:
                for j in range(WINDOW):
                    four = _transformed_back(_six(scratch, made + j * slot, WINDOW * slot))
                    _store_four(scratch, _HALFWAY + j * LANES, _LINE, four)
            for i in range(min(tile, height - row)):
                at = ((row + i) * growth * width + column) * x_step
                if tile == TILE:
                    four = _transformed_back(_six(scratch, _HALFWAY + i * _LINE, LANES))
                    if column + TILE <= width and ending < ROUND_SUM:
                        adds = ending & _ADDS  # so that the compiler drops the rounding
                        _end(four[0], ends, at, adds)
                        _end(four[1], ends, at + x_step, adds)
                        _end(four[2], ends, at + 2 * x_step, adds)
                        _end(four[3], ends, at + 3 * x_step, adds)
                        continue
                    made = _SPARE
                    _store_four(scratch, made, LANES, four)
                for j in range(min(tile, width - column)):
                    _end(load(scratch, made + j * LANES), ends, at + j * x_step, ending)
            row, column = _next_corner(shape, row, column)


@compiled
def convolve(
    memory_array: FloatList,
    scratch_array: FloatList,
    kernel_array: FloatList,
    products: IndexTable,
    sources: IndexTable,
    taps_array: IndexList,
    terms_array: FloatList,
    targets: IndexTable,
    streams: IndexTable,
    shape: Shape,
    first_tile: int,
    end_tile: int,
) -> None:
    """Make these tiles, which are counted row by row.

    - A product is a point, the first block that it makes, its first tap, its number of taps, and
      the start of its panel in the kernel.
    - A source is a block's start, its floats per pixel, and the rows and columns of its shift.
    - A tap says where a channel lies among the gathered sources.
    - A target is the starts of a block and its skip connection. It has two terms: bias and slope.
    - A stream is a row that a batch touches: its start, and its floats per row and column made.
    """
    memory, scratch = pointer_to(memory_array), pointer_to(scratch_array)
    kernel, terms = pointer_to(kernel_array), pointer_to(terms_array)
    taps, blocks = pointer_to(taps_array), len(targets)
    for first in range(first_tile, end_tile, BATCH):
        count = min(BATCH, end_tile - first)
        _gather(memory, scratch, sources, shape, first, count)
        _multiply(memory, scratch, kernel, taps, products, streams, blocks, shape, first, count)
        _scatter(memory, scratch, terms, targets, shape, first, count)
