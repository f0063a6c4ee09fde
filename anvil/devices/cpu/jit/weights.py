"""A convolution's kernel, rewritten in the form that `convolve` multiplies by."""

import hashlib
from dataclasses import dataclass
from itertools import product
from weakref import WeakValueDictionary

import numpy as np

from anvil.devices.cpu.jit.convolving import POINTS, TILE
from anvil.devices.cpu.jit.memory import aligned
from anvil.devices.cpu.jit.simd import LANES, PANEL, Indices
from anvil.images import Floats

_SIDE = 3
_AT_POINTS = (
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
)
"""Takes three taps to Winograd's six points: 0, 1, -1, 2, -2 and infinity."""


@dataclass(frozen=True)
class Kernel:
    tile: int
    shifts: list[tuple[int, int]]
    """The input is gathered once for each, moved by so many rows and columns."""
    panels: Floats
    inputs: Indices
    """The channels that the panels' rows belong to, counted through all the shifted copies."""
    products: Indices
    """See `convolve`."""

    @property
    def points(self) -> int:
        return POINTS if self.tile == TILE else 1


_in_use = WeakValueDictionary[tuple[object, ...], Kernel]()


def transposed_as_plain(kernel: Floats) -> Floats:
    """Rewrite a transposed convolution as a plain one that makes each phase of a channel apart.

    It is either 4x4 with stride 2 and padding 1, or as large as its stride. The result has the axes
    output, row phase, column phase, input, row and column.
    """
    if kernel.shape[2] != 4:
        return kernel.transpose(1, 2, 3, 0)[..., None, None]
    taps = np.array([[3, 1, 4], [4, 2, 0]])  # by phase and neighbour, with 4 for none
    padded = np.pad(kernel, ((0, 0), (0, 0), (0, 1), (0, 1)))
    return padded[:, :, taps][..., taps].transpose(1, 2, 4, 0, 3, 5)


def prepared(kernel: Floats, stride: int, pad: int) -> Kernel:
    """The outputs must fill whole blocks. Equal kernels share the result, at any frame size."""
    key = hashlib.sha256(kernel.tobytes()).digest(), kernel.shape, stride, pad
    return _in_use.get(key) or _in_use.setdefault(key, _prepared(kernel, stride, pad))


def _prepared(kernel: Floats, stride: int, pad: int) -> Kernel:
    """Choose the way with the fewer products.

    A large or strided kernel is a sum of 3x3 ones on shifted copies of the input. Each tap that
    such a one lacks at either end makes it zero at one of Winograd's six points.
    """
    side, span = kernel.shape[2], _SIDE * stride
    lengths = {at: len(range(side)[at::stride][:_SIDE]) for at in range(side) if at % span < stride}
    if sum(length + TILE - 1 for length in lengths.values()) < side * TILE:
        tile, starts = TILE, [at - stride if length == 1 else at for at, length in lengths.items()]
        places = [
            [side, at, side]
            if length == 1
            else [min(tap, side) for tap in range(at, at + span, stride)]
            for at, length in lengths.items()
        ]
        transform = np.kron(_AT_POINTS, _AT_POINTS).astype(np.float32)
    else:
        tile, starts = 1, list(range(side))
        places, transform = [[at] for at in starts], np.ones((1, 1), np.float32)
    padded = np.pad(kernel.transpose(2, 3, 1, 0), ((0, 1), (0, 1), (0, 0), (0, 0)))
    taps = np.concatenate(
        [padded[np.ix_(rows, columns)] for rows, columns in product(places, places)], 2
    )
    shifts = [(y - pad, x - pad) for y, x in product(starts, starts)]
    return Kernel(tile, shifts, *_in_panels(transform, taps.reshape(-1, *taps.shape[2:])))


def _in_panels(transform: Floats, taps: Floats) -> tuple[Floats, Indices, Indices]:
    """`taps` has the axes tap, input and output. Rows of a panel that are zero are left out."""
    blocks = range(0, taps.shape[2] // LANES, PANEL)
    # One small product for each input, since a large one would wake the threads of BLAS.
    columns = [
        transform @ taps[..., block * LANES : (block + PANEL) * LANES].swapaxes(0, 1).copy()
        for block in blocks
    ]
    are_used = [np.asarray(column.any(2)) for column in columns]
    panels, products, inputs, firsts, size = [], [], list[int](), dict[bytes, int](), 0
    for point, number in np.ndindex(len(transform), len(blocks)):
        used = np.flatnonzero(are_used[number][:, point])
        if (first := firsts.setdefault(used.tobytes(), len(inputs))) == len(inputs):
            inputs += used.tolist()
        panels.append(columns[number][used, point].ravel())
        products.append((point, blocks[number], first, len(used), size))
        size += len(panels[-1])
    return np.concatenate(panels, out=aligned(size)), np.array(inputs, np.int64), np.array(products)
