"""Keeping the times of one run comparable, although it reuses scores.

Note [Times together]: a machine's speed drifts with its load and its heat, so a stored time must
not stand beside a fresh one. A span's stored times are kept if one earlier run timed all of its
networks. Otherwise they are dropped, and on some spans the reused networks run again, only to be
timed. A summary takes its medians over the spans on which every network has a time.
"""

from collections import Counter

from evaluation.records.request import Size
from evaluation.workspace.records import Score
from evaluation.workspace.scores import ScoreStore

_FIRST_SPANS, _ONE_IN = 3, 10


def retimed_spans(spans: float) -> float:
    """On about how many of these spans a reused network runs again."""
    return min(spans, _FIRST_SPANS + spans // _ONE_IN)


class Retiming:
    def __init__(self, store: ScoreStore) -> None:
        self._store = store
        self._spans: Counter[Size] = Counter()

    def settle(self, scores: list[Score], size: Size) -> bool:
        """Keep or drop the times of one span's networks, and return whether to take them anew.

        `scores` holds those that are still to be made too.
        """
        times = [self._store.times(score.key) if score.values else {} for score in scores]
        runs = set.intersection(*map(set, times)) if times else set()
        for score, stored in zip(scores, times, strict=True):
            score.time_ms = stored[max(runs)] if runs else None
        if runs or not any(score.values for score in scores):
            return False
        self._spans[size] += 1
        return self._spans[size] <= _FIRST_SPANS or self._spans[size] % _ONE_IN == 0
