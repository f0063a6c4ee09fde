"""The order in which a run takes its spans.

Note [Rounds]: each sequence gives spans in proportion to its length, spread over its whole
duration, so the spans up to any round are a fair sample of the dataset. The order follows from the
golden ratio and not from a random seed: it is the same in every run, and falls into step with no
period of the footage, such as that of its keyframes.
"""

import numpy as np
from numpy.typing import NDArray

from anvil.images import Floats

Integers = NDArray[np.intp]

FIRST_ROUND = 32
_GROWTH = 1.5
_GOLDEN, _SILVER = (5**0.5 - 1) / 2, 2**0.5 - 1


def scattered(count: int, start: float = 0.5) -> Floats:
    """Numbers from 0 to 1, of which those below any bound are evenly spread among the rest."""
    return (start + _GOLDEN * np.arange(count)) % 1


def sampling_order(lengths: list[int]) -> tuple[Integers, Integers]:
    """Each span's sequence and its place there, in turn, for sequences of so many spans."""
    turns = []
    for number, (length, lead) in enumerate(zip(lengths, scattered(len(lengths)), strict=True)):
        ranks = scattered(length, number * _SILVER).argsort().argsort()
        turns.append((ranks + lead) / length)
    order = np.concatenate(turns).argsort(kind="stable")
    sequences = np.repeat(np.arange(len(lengths)), lengths)
    return sequences[order], np.concatenate(list(map(np.arange, lengths)))[order]


def round_ends(spans: int) -> list[int]:
    """How many spans have been taken by the end of each round."""
    ends = [FIRST_ROUND]
    while ends[-1] < spans:
        ends.append(round(ends[-1] * _GROWTH))
    return [*ends[:-1], spans]
