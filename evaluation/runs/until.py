"""Scoring round by round, until the ranking is known. See Note [Settling].

Nothing is remembered between attempts. A resumed run goes through the same rounds again, and finds
the scores of the early ones in the workspace.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from anvil.errors import AnvilError, unknown_name
from anvil.images import Floats
from anvil.messages import option
from evaluation.protocol.settling import Sample
from evaluation.records.metric import MetricDescription
from evaluation.records.request import SETTLED, Request
from evaluation.runs.recorder import Recorder
from evaluation.runs.schedule import Missing, Schedule, Visit
from evaluation.workspace.records import RunRecord
from evaluation.workspace.scores import ScoreStore

DEFAULT_MARGIN_DB = 0.1
_FAILURE_IN_LAST_DIGITS = 1000
"""A bad failure costs 10 dB of PSNR, 10 points of VMAF, or 0.1 of SSIM or LPIPS."""


def checked_margin(request: Request, metric: MetricDescription) -> float | None:
    """`metric` is the run's first. None if the run is to score everything."""
    if request.until not in (None, SETTLED):
        raise unknown_name("end of a run", str(request.until), [SETTLED])
    if request.until is None:
        if request.margin is not None:
            raise AnvilError(f"{option('margin')} needs {option('until', SETTLED)}.")
        return None
    if request.margin is None and metric.unit != "dB":
        raise AnvilError(
            f"The ranking is settled in the first metric, {metric.label}. Say with "
            f"{option('margin')} how small a difference in it counts as level."
        )
    margin = DEFAULT_MARGIN_DB if request.margin is None else request.margin
    if not 0 < margin < np.inf:
        raise AnvilError(f"{option('margin')} is {margin:g}; it must be above 0.")
    return margin


@dataclass
class _Contest:
    """The candidates that are ranked together: those of one kind of input, on one dataset."""

    dataset: str
    reached: dict[int, int] = field(default_factory=dict)
    """By candidate, how many spans it has been given."""
    unsettled: set[int] = field(default_factory=set)
    rounds: int = 0


class Settling:
    def __init__(
        self, recorder: Recorder, schedule: Schedule, scores: ScoreStore, run: RunRecord
    ) -> None:
        self._recorder, self._schedule, self._scores = recorder, schedule, scores
        self._run, self._margin = run.id, run.setup.margin or 0
        self._contests: dict[tuple[str, str], _Contest] = {}
        for dataset in schedule.orders:
            for candidate in recorder.candidates:
                contest = self._contests.setdefault((dataset, candidate.input), _Contest(dataset))
                contest.reached[candidate.id] = 0
                contest.unsettled.add(candidate.id)

    @property
    def has_left_some(self) -> bool:
        return any(
            min(contest.reached.values()) < self._schedule.orders[contest.dataset].ends[-1]
            for contest in self._contests.values()
        )

    def rounds(
        self, lacking: dict[int, Missing], metric: MetricDescription
    ) -> Iterator[list[Visit]]:
        """Each round's scores must be stored before the next is asked for."""
        while added := self._advance():
            yield self._schedule.some(lacking, added)
            gains = self._gains(metric)
            for contest in self._contests.values():
                self._look(contest, gains[contest.dataset], metric)

    def _advance(self) -> dict[tuple[str, int], range]:
        """The turns of the spans that each candidate gets next, by dataset and candidate."""
        added = {}
        for contest in self._contests.values():
            ends = self._schedule.orders[contest.dataset].ends
            end = ends[min(contest.rounds, len(ends) - 1)]
            contest.rounds += 1
            for id in contest.unsettled:
                if turns := range(contest.reached[id], end):
                    added[contest.dataset, id], contest.reached[id] = turns, end
        return added

    def _look(self, contest: _Contest, gains: dict[int, Floats], metric: MetricDescription) -> None:
        order = self._schedule.orders[contest.dataset]
        # One that has failed is waited for no longer, and one that has no rival is scored whole.
        failed = {c.id for c in self._recorder.candidates if not self._recorder.is_alive(c, None)}
        ids = [id for id in contest.reached if id not in failed]
        places = set(range(len(ids)))
        if len(ids) > 1:
            table = np.column_stack([gains[id] for id in ids])
            reached = np.array([contest.reached[id] for id in ids])
            failure = _FAILURE_IN_LAST_DIGITS * 10.0**-metric.decimals
            sample = Sample(order.lengths, order.sequences, table, reached, failure)
            places = sample.unsettled(self._margin)
        contest.unsettled = {ids[place] for place in places}

    def _gains(self, metric: MetricDescription) -> dict[str, dict[int, Floats]]:
        """By dataset and candidate, each span's mean score at its turn, with higher as better."""
        sequences, orders = self._recorder.sequences, self._schedule.orders
        starts = dict(
            zip(orders, np.cumsum([0, *(o.ends[-1] for o in orders.values())]), strict=False)
        )
        total = sum(order.ends[-1] for order in orders.values())
        rows = defaultdict(lambda: total)  # a last row takes the frames that do not count
        for id, sequence_id, frame, _, flags, *_ in self._scores.triplet_rows(self._run):
            sequence = sequences[sequence_id]
            if sequence.benchmark or not flags:
                turn = orders[sequence.dataset].turn(sequence_id, frame)
                rows[id] = starts[sequence.dataset] + turn
        gains: dict[str, dict[int, Floats]] = defaultdict(dict)
        for candidate in self._recorder.candidates:
            values = self._scores.values(candidate.id)
            values = values[values[:, 1] == self._recorder.metric_ids[metric.column]]
            at = np.array([rows[int(triplet)] for triplet in values[:, 0]], int)
            with np.errstate(invalid="ignore"):
                means = np.bincount(at, values[:, 2], total + 1) / np.bincount(at, None, total + 1)
            for dataset, start in starts.items():
                gains[dataset][candidate.id] = (
                    metric.sign * means[start:][: orders[dataset].ends[-1]]
                )
        return gains
