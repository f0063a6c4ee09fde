"""A convolution's kernel, rewritten in the form that `convolve` multiplies by."""

import hashlib
from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from anvil.devices.cpu.jit.convolving import POINTS, TILE
from anvil.devices.cpu.jit.memory import aligned
from anvil.devices.cpu.jit.simd import LANES, PANEL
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
    key = hashlib.sha256(np.ascontiguousarray(kernel)).digest(), kernel.shape, stride, pad
    return _in_use.get(key) or _in_use.setdefault(key, _prepared(kernel, stride, pad))


def _prepared(kernel: Floats, stride: int, pad: int) -> Kernel:
    """Choose the way with the fewer products.

    A large or strided kernel is a sum of 3x3 ones on shifted copies of the input.
    """
    outputs, side = len(kernel), kernel.shape[2]
    span = _SIDE * stride
    starts = [at for at in range(side) if at % span < stride]
    if len(starts) ** 2 * POINTS < side**2 * TILE**2:
        padded = np.pad(kernel, ((0, 0), (0, 0), (0, -side % span), (0, -side % span)))
        parts = [
            padded[..., y : y + span : stride, x : x + span : stride]
            for y in starts
            for x in starts
        ]
        tile, transform = TILE, np.kron(_AT_POINTS, _AT_POINTS).astype(np.float32)
        taps = np.concatenate(parts, 1).transpose(1, 2, 3, 0).reshape(-1, _SIDE**2, outputs)
    else:
        tile, transform, starts = 1, np.ones((1, 1), np.float32), list(range(side))
        taps = kernel.transpose(2, 3, 1, 0).reshape(-1, 1, outputs)
    points, depth, width = len(transform), len(taps), PANEL * LANES
    panels = aligned(points * depth * outputs).reshape(points, -1)
    for at in range(0, outputs, width):
        panel = panels[:, at * depth : (at + width) * depth].reshape(points, depth, -1, copy=False)
        np.matmul(transform, taps[..., at : at + width].copy(), out=panel.swapaxes(0, 1))
    return Kernel(tile, [(y - pad, x - pad) for y in starts for x in starts], panels.ravel())
