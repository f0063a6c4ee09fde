"""Making and scoring frames. It touches no workspace, so any thread or machine can do it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any

from anvil.devices.base import Device
from anvil.errors import AnvilError, one_line
from anvil.images import Image, encode_png
from anvil.messages import option
from anvil.methods.interpolator import Interpolator
from anvil.methods.made import BadFrameError, Made
from anvil.motion.pair import Pair
from evaluation.metrics.base import Judge, Measure, Metric
from evaluation.metrics.psnr import PSNR
from evaluation.protocol.span import Span
from evaluation.records.candidate import Details
from evaluation.records.request import Size, size_text
from evaluation.workspace.records import Score


class SharedSpan:
    """A span, and the work on it that its candidates share, whichever threads they are on."""

    def __init__(self, span: Span, triplets: list[int]) -> None:
        """`triplets` are the database's ids of its hidden frames."""
        self.span, self.triplets = span, triplets
        self._judges: dict[str, Judge] = {}
        self._locks: dict[str, Lock] = defaultdict(Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedSpan, (self.span, self.triplets)

    def judge(self, metric: Metric, measure: Measure) -> Judge:
        with self._locks[metric.column]:
            if metric.column not in self._judges:
                self._judges[metric.column] = measure(self.span)
        return self._judges[metric.column]


@dataclass(frozen=True)
class Item:
    """One candidate's part in one span."""

    shared: SharedSpan
    pair: Pair
    """The inputs as this candidate has them, which are also the frames that it passes through."""
    scores: list[Score]
    """For each hidden frame: its key, and whatever an earlier run has measured under that."""
    metrics: list[Metric]
    frames: list[Image] | None = None
    """Given if they were imported or stored."""


@dataclass(frozen=True)
class Task:
    """Spans of one frame size for one candidate, which its device takes as one batch."""

    candidate: int
    interpolator: Interpolator | None
    items: list[Item]

    @property
    def size(self) -> Size:
        return self.items[0].pair.size


@dataclass(frozen=True)
class Row:
    triplet: int
    score: Score
    png: bytes | None = None


@dataclass
class Outcome:
    candidate: int
    size: Size
    rows: list[Row] = field(default_factory=list)
    seconds: float = 0
    details: Details = field(default_factory=dict)
    error: str = ""
    """Why the candidate cannot go on at this size. The rows before that stand."""
    broken_metrics: dict[str, str] = field(default_factory=dict)
    """The reason, by column."""
    metric_seconds: dict[str, tuple[float, int]] = field(default_factory=dict)
    """By column, its part of `seconds`, and the frames that it measured in that time."""
    is_made: bool = False
    """Whether all its frames were made now, and none was stored or imported."""


class Scorer:
    def __init__(self, device: Device, files: dict[str, Path] | None = None) -> None:
        """Metrics run on `device`. `files`, by column, stand in for their downloads."""
        self._device, self._files = device, files or {}
        self._measures: dict[str, Measure] = {}
        self._opening = Lock()

    def carry_out(self, task: Task) -> Outcome:
        outcome, start = Outcome(task.candidate, task.size), perf_counter()
        try:
            for item, made in zip(task.items, _frames(task), strict=True):
                outcome.rows += self._rows(item, made, outcome)
        except OSError:  # such as a full disk, which is no candidate's fault
            raise
        except Exception as error:
            outcome.error = explain(error, task.size)
        if task.interpolator:
            outcome.details = task.interpolator.details
        outcome.seconds = perf_counter() - start
        outcome.is_made = all(item.frames is None for item in task.items)
        return outcome

    def _rows(self, item: Item, results: list[Made | BadFrameError], outcome: Outcome) -> list[Row]:
        shared, scores = item.shared, item.scores
        made = [result for result in results if isinstance(result, Made)]
        if faults := [one_line(result) for result in results if isinstance(result, BadFrameError)]:
            failed = [Score(score.key, error=faults[0]) for score in scores]
            return list(map(Row, shared.triplets, failed))  # a metric needs the whole span
        for score, one in zip(scores, made, strict=True):
            if item.frames is None and score.time_ms is None:
                score.time_ms, score.prepare_ms = one.time_ms, one.prepare_ms
                score.clipped = one.clipped
        frames = [one.frame for one in made]
        for metric in item.metrics:
            if any(metric.column not in score.values for score in scores):
                start = perf_counter()
                try:
                    judge = shared.judge(metric, self._measure(metric))
                    values = judge([item.pair.first, *frames, item.pair.last])
                    for score, value in list(zip(scores, values, strict=True)):
                        score.values[metric.column] = float(value)
                    seconds, count = outcome.metric_seconds.get(metric.column, (0, 0))
                    seconds += perf_counter() - start
                    outcome.metric_seconds[metric.column] = seconds, count + len(scores)
                except Exception as error:
                    if metric.column == PSNR.column:  # no score stands without it
                        raise
                    outcome.broken_metrics[metric.column] = explain(error, outcome.size)
        return list(map(Row, shared.triplets, scores, map(encode_png, frames)))

    def _measure(self, metric: Metric) -> Measure:
        with self._opening:
            if metric.column not in self._measures:
                file = self._files.get(metric.column)
                self._measures[metric.column] = metric.measure(self._device, file)
        return self._measures[metric.column]


def _frames(task: Task) -> Iterator[list[Made | BadFrameError]]:
    """For each item, its frames. The networks' other outputs are dropped, to save memory."""
    unmade = [item for item in task.items if item.frames is None]
    made: Iterator[Made | BadFrameError] = iter(())
    if unmade and (interpolator := task.interpolator):
        wanted = [(item.pair, t) for item in unmade for t in item.shared.span.times]
        made = map(_frame_alone, interpolator.make_all(wanted))
    for item in task.items:
        yield list(
            islice(made, len(item.scores)) if item.frames is None else map(Made, item.frames)
        )


def _frame_alone(made: Made | BadFrameError) -> Made | BadFrameError:
    return replace(made, outputs={}) if isinstance(made, Made) else made


def explain(error: Exception, size: Size) -> str:
    signs = "out of memory", "failed to allocate", "bad_alloc", "insufficient memory"
    says_so = not isinstance(error, AnvilError) and any(s in str(error).lower() for s in signs)
    if says_so or isinstance(error, MemoryError):
        return f"There is not enough memory for {size_text(size)}. Try a smaller {option('crop')}."
    return one_line(error)
