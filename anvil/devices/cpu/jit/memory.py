"""Where each tensor lies. One run has one array, whose parts are used again as tensors die."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from anvil.devices.cpu.jit.simd import LANES, Indices
from anvil.images import Floats

Sides = tuple[int, int]
"""A height and a width."""


def aligned(size: int) -> Floats:
    """Return so many floats, unset, that begin at a line of the CPU's cache."""
    spare = np.empty(size + LANES, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LANES
    return spare[start : start + size]


@dataclass(frozen=True)
class Tensor:
    """One of 1 x C x H x W. See Note [Blocks and planes]."""

    starts: Indices
    """Of each channel."""
    pitches: Indices
    """The floats from one of a channel's pixels to the next."""
    sides: Sides

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, channels: slice | NDArray[np.bool]) -> "Tensor":
        return replace(self, starts=self.starts[channels], pitches=self.pitches[channels])

    @classmethod
    def joined(cls, parts: list["Tensor"]) -> "Tensor":
        starts = np.concatenate([part.starts for part in parts])
        return cls(starts, np.concatenate([part.pitches for part in parts]), parts[0].sides)

    @property
    def pixels(self) -> int:
        return self.sides[0] * self.sides[1]

    @property
    def start(self) -> int:
        return int(self.starts[0])

    @property
    def is_planes(self) -> bool:
        """Whether it is one plane after another, as an array of its shape would be."""
        return bool((self.pitches == 1).all() and (np.diff(self.starts) == self.pixels).all())

    @property
    def is_blocks(self) -> bool:
        """Whether each 16 channels are one block, in their order."""
        places = np.arange(len(self))
        is_in_order = self.starts == self.starts[places - places % LANES] + places % LANES
        is_whole = (self.pitches == LANES).all() and not (self.starts[::LANES] % LANES).any()
        return bool(is_whole and is_in_order.all())

    def within(self, memory: Floats) -> Floats:
        """Return its planes, as C x H x W."""
        return memory[self.start : self.start + len(self) * self.pixels].reshape(-1, *self.sides)


class Layout:
    def __init__(self) -> None:
        self.size = LANES  # the first vector holds zeros
        self._taken: list[range] = []

    def planes(self, channels: int, sides: Sides) -> Tensor:
        pixels = sides[0] * sides[1]
        starts = self._take(channels * pixels) + np.arange(channels) * pixels
        return Tensor(starts, np.full(channels, 1), sides)

    def blocks(self, channels: int, sides: Sides, pitch: int = LANES) -> Tensor:
        """A lower `pitch` saves memory. A vector that is read there runs into the next pixels."""
        size, (block, lane) = sides[0] * sides[1] * pitch, divmod(np.arange(channels), pitch)
        start = self._take(int(block[-1] + 1) * size)
        return Tensor(start + block * size + lane, np.full(channels, pitch), sides)

    def keep_only(self, tensors: Iterable[Tensor]) -> None:
        starts = np.concatenate([[0], *(tensor.starts for tensor in tensors)])
        self._taken = [x for x in self._taken if ((x.start <= starts) & (starts < x.stop)).any()]

    def _take(self, size: int) -> int:
        """Return the start of the first gap for so many floats and a spare vector."""
        start, size = LANES, size + -size % LANES + LANES
        for part in sorted(self._taken, key=lambda part: part.start):
            if part.start - start >= size:
                break
            start = part.stop
        self._taken.append(range(start, start + size))
        self.size = max(self.size, start + size)
        return start
