"""Placing labels beside points, which Vega-Lite cannot do without letting them collide."""

import math
from collections.abc import Sequence
from itertools import pairwise, product

_LETTER, _LINE, _MARK, _GAP = 6.2, 13, 6, 9
Point = tuple[float, float]
_Box = tuple[float, float, float, float]
_ROWS = [0, *(sign * step for step in range(1, 9) for sign in (-1, 1))]


def place_labels(
    points: list[Point], texts: list[str], width: int, height: int, steps: Sequence[Point] = ()
) -> list[tuple[float, float, str]]:
    """Return each label's anchor in pixels and its alignment. Earlier ones get better places.

    They keep off the staircase through `steps`, which goes across first and then up or down.
    A label that fits nowhere else may cross an upright part. One that still has no room gets NaN,
    and is left to the point's tooltip.
    """
    taken = [(x - _MARK, y - _MARK, x + _MARK, y + _MARK) for x, y in points]
    risers = []
    for (x, y), (next_x, next_y) in pairwise(steps):
        taken.append((x, y - 1, next_x, y + 1))
        risers.append((next_x - 1, min(y, next_y), next_x + 1, max(y, next_y)))
    placed = []
    for (x, y), text in zip(points, texts, strict=True):
        for avoided, row, side in product((taken + risers, taken), _ROWS, (1, -1)):
            near, middle = x + side * _GAP, y + row * _LINE / 2
            left, right = sorted((near, near + side * _LETTER * len(text)))
            box = left, middle - _LINE / 2, right, middle + _LINE / 2
            is_inside = left >= 0 and right <= width and box[1] >= 0 and box[3] <= height
            if is_inside and not any(_overlap(box, other) for other in avoided):
                taken.append(box)
                placed.append((near, middle, "left" if side > 0 else "right"))
                break
        else:
            placed.append((math.nan, math.nan, "left"))
    return placed


def _overlap(a: _Box, b: _Box) -> bool:
    return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]
