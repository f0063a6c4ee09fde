"""The variant `:adaptive`: the network sees only the tiles in which the aligned frames disagree.

Elsewhere the residual is taken as zero. Every tile has one size, so that an NPU needs two graphs:
one for tiles and one for the whole frame.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import cv2
import numpy as np

from anvil.graphs.program import Tensors
from anvil.images import Floats, Image

_SIDE, _MARGIN = 128, 8
"""A tile's side as the network sees it, and its margin, which is only context."""
_LEVELS, _SHARE = 12, 0.02
"""A tile disagrees if more than this share of its pixels differ by more than so many levels."""


@dataclass(frozen=True)
class Extent:
    """A tile along one axis, in the frame's pixels."""

    seen: slice
    kept: slice

    @property
    def kept_of_seen(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


Tile = tuple[Extent, Extent]
"""A tile's rows, then its columns."""


def disagreeing_tiles(first: Image, last: Image, padded: tuple[int, ...]) -> list[Tile] | None:
    """Return the tiles that differ, or None if they cost as much as the `padded` frame."""
    differs = cv2.cvtColor(cv2.absdiff(first, last), cv2.COLOR_RGB2GRAY) > _LEVELS
    tiles = [
        (rows, columns)
        for rows, columns in product(*map(_extents, differs.shape, padded))
        if np.count_nonzero(part := differs[rows.kept, columns.kept]) > _SHARE * part.size
    ]
    return tiles if share_of_frame(tiles, padded) < 1 else None


def share_of_frame(tiles: list[Tile], padded: tuple[int, ...]) -> float:
    """Return the tiles' area, with their margins, as a share of the whole frame's."""
    return len(tiles) * min(_SIDE, padded[0]) * min(_SIDE, padded[1]) / (padded[0] * padded[1])


def _extents(length: int, padded: int) -> list[Extent]:
    side = min(_SIDE, padded)
    # The two at the frame's edges need no margin there.
    count = 1 + max(-(-(padded - side) // (_SIDE - 2 * _MARGIN)), 0)
    starts = [round(start) for start in np.linspace(0, padded - side, count)]
    borders = [0, *((before + side + after) // 2 for before, after in pairwise(starts)), length]
    return [
        Extent(slice(start, start + side), slice(*kept))
        for start, kept in zip(starts, pairwise(borders), strict=True)
    ]


def cut_out(inputs: Tensors, tile: Tile) -> Tensors:
    rows, columns = tile
    return {name: x[..., rows.seen, columns.seen].copy() for name, x in inputs.items()}


def put_together(residuals: list[Floats], tiles: list[Tile], shape: tuple[int, ...]) -> Floats:
    whole = np.zeros(shape, np.float32)
    for residual, (rows, columns) in zip(residuals, tiles, strict=True):
        whole[..., rows.kept, columns.kept] = residual[..., rows.kept_of_seen, columns.kept_of_seen]
    return whole
