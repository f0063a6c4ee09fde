"""Making and scoring frames. It touches no workspace, so any thread or machine can do it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from time import perf_counter
from typing import Any

from anvil.devices.base import Device
from anvil.errors import AnvilError, one_line
from anvil.images import Image, encode_png
from anvil.methods.interpolator import BadFrameError, Interpolator, Made
from anvil.motion.pair import Pair
from evaluation.metrics.base import Metric, Scorer
from evaluation.metrics.psnr import PSNR, psnr
from evaluation.records.request import Size, size_text
from evaluation.workspace.records import Score


class Subject:
    """A triplet, and the work on it that its candidates share, whichever threads they are on."""

    def __init__(self, id: int, truth: Image) -> None:
        self.id, self.truth = id, truth
        self._judges: dict[str, Callable[[Image], float]] = {}
        self._locks: dict[str, Lock] = defaultdict(Lock)

    def __reduce__(self) -> tuple[Any, ...]:
        return Subject, (self.id, self.truth)

    def prealign(self, pair: Pair, prealignment: str | None) -> None:
        if prealignment:
            with self._locks["prealignment"]:
                pair.prepared(prealignment)

    def judge(self, metric: Metric, scorer: Scorer) -> Callable[[Image], float]:
        with self._locks[metric.column]:
            if metric.column not in self._judges:
                self._judges[metric.column] = scorer(self.truth)
        return self._judges[metric.column]


@dataclass(frozen=True)
class Order:
    """One row to make, or to complete."""

    subject: Subject
    pair: Pair
    score: Score
    """Its key, and whatever an earlier run has measured under it."""
    metrics: list[Metric]
    frame: Image | None = None
    """Given if it was imported or stored."""


@dataclass(frozen=True)
class Task:
    """Rows of one candidate and one frame size, which its device takes as one batch."""

    candidate: int
    interpolator: Interpolator | None
    orders: list[Order]

    @property
    def size(self) -> Size:
        return self.orders[0].pair.size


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
    details: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    """Why the candidate cannot go on at this size. The rows before that stand."""
    broken_metrics: dict[str, str] = field(default_factory=dict)
    """The reason, by column."""


class Bench:
    def __init__(self, device: Device, files: dict[str, Path] | None = None) -> None:
        """Metrics run on `device`. `files`, by column, stand in for their downloads."""
        self._device, self._files = device, files or {}
        self._scorers: dict[str, Scorer] = {}
        self._opening = Lock()

    def carry_out(self, task: Task) -> Outcome:
        outcome, start = Outcome(task.candidate, task.size), perf_counter()
        try:
            for order, made in zip(task.orders, _frames(task), strict=True):
                outcome.rows.append(self._row(order, made, outcome))
        except OSError:  # such as a full disk, which is no candidate's fault
            raise
        except Exception as error:
            outcome.error = explain(error, task.size)
        if task.interpolator:
            outcome.details = task.interpolator.details
        outcome.seconds = perf_counter() - start
        return outcome

    def _row(self, order: Order, made: Made | BadFrameError, outcome: Outcome) -> Row:
        subject, score = order.subject, order.score
        if isinstance(made, BadFrameError):
            return Row(subject.id, Score(score.key, error=str(made)))
        if not score.values:
            measured = made.time_ms, made.prepare_ms, made.clipped
            score = Score(score.key, {PSNR.column: psnr(subject.truth, made.frame)}, *measured)
        for metric in order.metrics:
            if metric.column not in score.values:
                try:
                    judge = subject.judge(metric, self._scorer(metric))
                    score.values[metric.column] = judge(made.frame)
                except Exception as error:
                    outcome.broken_metrics[metric.column] = explain(error, outcome.size)
        return Row(subject.id, score, encode_png(made.frame))

    def _scorer(self, metric: Metric) -> Scorer:
        with self._opening:
            if metric.column not in self._scorers:
                file = self._files.get(metric.column)
                self._scorers[metric.column] = metric.scorer(self._device, file)
        return self._scorers[metric.column]


def _frames(task: Task) -> Iterator[Made | BadFrameError]:
    unmade = [order for order in task.orders if order.frame is None]
    made: Iterator[Made | BadFrameError] = iter(())
    if unmade and (interpolator := task.interpolator):
        for order in unmade:
            order.subject.prealign(order.pair, interpolator.method.prealignment)
        made = map(_frame_alone, interpolator.make_all([(order.pair, 0.5) for order in unmade]))
    for order in task.orders:
        yield next(made) if order.frame is None else Made(order.frame)


def _frame_alone(made: Made | BadFrameError) -> Made | BadFrameError:
    return replace(made, outputs={}) if isinstance(made, Made) else made


def explain(error: Exception, size: Size) -> str:
    signs = "out of memory", "failed to allocate", "bad_alloc", "insufficient memory"
    says_so = not isinstance(error, AnvilError) and any(s in str(error).lower() for s in signs)
    if says_so or isinstance(error, MemoryError):
        return f"There is not enough memory for {size_text(size)}. Try a smaller --crop."
    return one_line(error)
