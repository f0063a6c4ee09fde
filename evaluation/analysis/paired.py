"""Differences between two candidates on the triplets that both have.

Note [Intervals]: neighbouring frames are alike, so counting each as independent evidence gives
intervals several times too narrow. Whole groups are resampled instead: sequences, or long blocks of
spans when there are too few sequences. The resampling is the jackknife (leave one group out) with
Student's t, which keeps its coverage with a handful of unequal groups, where the percentile
bootstrap does not, and which gives the same interval every time.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from anvil.images import Floats

ENOUGH_SEQUENCES = 8
_BLOCKS = 8
_SHORTEST_BLOCK = 2
_FEWEST_GROUPS = 3


@dataclass(frozen=True)
class Difference:
    """One candidate's scores minus another's, in the metric's own units and direction."""

    count: int
    mean: float
    low: float
    high: float
    """The 95% interval of the mean; NaN where there are too few triplets for one."""
    win_rate: float
    """The share of triplets on which the first is better. A tie counts half."""
    worst5: float
    """The difference that is worse on only 5% of the triplets."""

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    def as_gain(self, sign: int) -> tuple[float, float, float]:
        """Return the mean, the low and the high end, turned so that above 0 the first is better."""
        low, high = sorted((self.low * sign, self.high * sign))
        return self.mean * sign, low, high


def compare(
    first: Floats, second: Floats, sequences: Floats, sign: int, times: Floats | None = None
) -> Difference | None:
    """Compare scores given in playing order, NaN where missing. `sign` is -1 if lower is better.

    With each frame's `times`, the frames of one span stay in one group.
    """
    differences = first - second
    both = ~np.isnan(differences)
    differences = differences[both]
    if not len(differences):
        return None
    mean = float(differences.mean())
    sequences, times = sequences[both], (np.zeros(len(both)) if times is None else times)[both]
    spans = np.flatnonzero(np.r_[True, (np.diff(times) <= 0) | (sequences[1:] != sequences[:-1])])
    margin = _margin(differences, spans[_groups(sequences[spans])])
    win_rate = float((np.sign(differences * sign).mean() + 1) / 2)
    worst = worst5(differences, sign)
    return Difference(len(differences), mean, mean - margin, mean + margin, win_rate, worst)


def worst5(values: Floats, sign: int) -> float:
    """Return the 5th percentile, counted from the bad end."""
    return float(np.percentile(values, 5 if sign > 0 else 95))


def _groups(sequences: Floats) -> Floats:
    """Return the position at which each group starts. See Note [Intervals]."""
    starts = np.flatnonzero(np.r_[True, sequences[1:] != sequences[:-1]])
    if len(starts) >= ENOUGH_SEQUENCES:
        return starts
    block = max(len(sequences) / _BLOCKS, _SHORTEST_BLOCK)
    blocks = [
        np.linspace(start, end, max(int((end - start) / block), 1), endpoint=False)
        for start, end in zip(starts, [*starts[1:], len(sequences)], strict=True)
    ]
    return np.concatenate(blocks).round().astype(int)


def _margin(values: Floats, starts: Floats) -> float:
    groups = len(starts)
    if groups < _FEWEST_GROUPS:
        return np.nan
    sums, sizes = np.add.reduceat(values, starts), np.diff(starts, append=len(values))
    without_each = (sums.sum() - sums) / (len(values) - sizes)
    variance = (groups - 1) * np.square(without_each - values.mean()).mean()
    # One group that dwarfs the rest leaves less evidence than their number suggests.
    freedom = min(groups - 1, len(values) ** 2 / np.square(sizes).sum())
    return float(stdtrit(freedom, 0.975) * np.sqrt(variance))
