"""Deciding from a sample of a dataset's spans whether its ranking is known.

Note [Settling]: the question is what the whole of this dataset would give, so the only uncertainty
is that of sampling its spans. Each sequence that has given a few is a stratum. The 5% that may go
wrong is divided among all pairs of candidates and all rounds. A pair can only be misjudged if its
interval misses on the side of zero, so that share is one-sided. Frames fail rarely and badly, which
a small sample may not show, so each interval also has room for three failures that it has missed.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import stdtrit

from anvil.images import Floats
from evaluation.protocol.rounds import FIRST_ROUND, Integers, round_ends

RISK = 0.05
_LEAST_IN_A_STRATUM = 3
_UNSEEN = 3
_TINY = 1e-30


def comparable_means(scores: Floats) -> Floats:
    """Each column's mean, as if all columns had the rows of the fullest. NaN marks a missing score.

    A column with fewer rows may have met easier ones. It is moved by what the fuller columns gain
    or lose between its rows and all of theirs.
    """
    has = ~np.isnan(scores)
    counts, filled = has.sum(axis=0), np.nan_to_num(scores)
    means = np.full(len(counts), np.nan)
    for column in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        rows = has[:, column]
        fuller = np.flatnonzero((counts > counts[column]) & has[rows].all(axis=0))
        shifts = means[fuller] - filled[rows][:, fuller].mean(axis=0)
        means[column] = filled[rows, column].mean() + (shifts.mean() if len(fuller) else 0)
    return means


@dataclass(frozen=True)
class Sample:
    lengths: Integers
    """How many spans each sequence of the dataset has."""
    sequences: Integers
    """The sequence of each span, in the order in which they are taken."""
    gains: Floats
    """Those spans by candidates, with higher as better. NaN for a span that does not count."""
    reached: Integers
    """How many of the spans each candidate has been given."""
    failure: float
    """How much a frame loses when it fails badly."""

    def unsettled(self, margin: float) -> set[int]:
        """The candidates that are neither ordered against a neighbour nor level with it."""
        gains = np.where(np.arange(len(self.gains))[:, None] < self.reached, self.gains, np.nan)
        means = comparable_means(gains)
        ranked = np.argsort(-means, kind="stable")[: np.count_nonzero(~np.isnan(means))]
        pairs = len(means) * (len(means) - 1) / 2
        risk = RISK / pairs / max(len(round_ends(self.lengths.sum())) - 1, 1)
        undecided = set(np.flatnonzero(np.isnan(means)).tolist())
        for better, worse in pairwise(ranked.tolist()):
            shared = self.reached[[better, worse]].min()
            low, high = self.interval(gains[:shared, better] - gains[:shared, worse], risk)
            if not (low > 0 or -margin < low <= high < margin):
                undecided |= {better, worse}
        return undecided

    def interval(self, differences: Floats, risk: float) -> tuple[float, float]:
        """Of the dataset's mean difference, from its first spans. Each end may miss by `risk`."""
        counts = ~np.isnan(differences)
        if counts.sum() < FIRST_ROUND / 2:
            return -np.inf, np.inf
        strata, sizes = self._strata(len(differences))
        taken = np.bincount(strata)
        weights = (sizes / taken)[strata] * counts
        mean = np.nansum(weights * differences) / weights.sum()
        residuals = np.nan_to_num(differences - mean)
        residuals -= (np.bincount(strata, residuals) / taken)[strata]
        spreads = np.bincount(strata, residuals**2) / (taken - 1)
        variances = sizes * (sizes - taken) * spreads / taken / weights.sum() ** 2
        variances += _TINY  # or equal candidates would divide 0 by 0
        freedom = variances.sum() ** 2 / (variances**2 / (taken - 1)).sum()
        failure = max(self.failure, np.abs(residuals).max())
        unseen = _UNSEEN * failure * (1 - taken.sum() / sizes.sum()) / counts.sum()
        half = np.hypot(stdtrit(freedom, 1 - risk) * np.sqrt(variances.sum()), unseen)
        return mean - half, mean + half

    def _strata(self, count: int) -> tuple[Integers, Floats]:
        """The stratum of each of the first spans, and how many spans each stratum has in all.

        Sequences that have given too few are pooled, together with as many others as that takes.
        """
        taken = np.bincount(self.sequences[:count], minlength=len(self.lengths))
        order = taken.argsort(kind="stable")
        pooled = np.count_nonzero(taken < _LEAST_IN_A_STRATUM)
        pooled = max(pooled, np.searchsorted(taken[order].cumsum(), _LEAST_IN_A_STRATUM) + 1)
        stratum_of = np.maximum(order.argsort() - pooled + 1, 0)
        return stratum_of[self.sequences[:count]], np.bincount(stratum_of, self.lengths)
