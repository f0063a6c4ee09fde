"""Measuring what each part of a run's work takes. See Note [Expected time]."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import prod
from statistics import fmean
from time import perf_counter

from anvil.devices import CPU, describe_device
from evaluation.protocol.provenance import machine
from evaluation.records.candidate import Candidate
from evaluation.records.cost import Cost
from evaluation.records.request import Request
from evaluation.runs.scorer import Outcome
from evaluation.sources.framing import unframed
from evaluation.sources.sequence import Sequence

OPENING, READING = "opening", "reading"


def making(candidate: Candidate) -> str:
    name = candidate.origin.weights if candidate.origin.graph else candidate.method
    return f"making {name} {candidate.precision} on {candidate.device}"


def measuring(column: str, candidates: Iterable[Candidate]) -> str:
    """Metrics run on a GPU if a candidate does."""
    names = sorted({c.device for c in candidates if not c.is_given} - {CPU.name})
    where = next((name for name in names if describe_device(name).is_local), CPU.name)
    return f"measuring {column} on {where}"


def reading(request: Request) -> str:
    """The thread that reads the footage also encodes inputs, reads imports and runs tools."""
    imports = ["an import"] * len(request.imports)
    return " + ".join([READING, *sorted(request.compress), *imports, *sorted(request.tools)])


def pixels_read(sequence: Sequence) -> int:
    return prod(unframed(sequence).size(None))


@dataclass
class _Tally:
    first: list[tuple[float, int]] = field(default_factory=list)
    """The seconds and frames of each worker's first turn, which may include getting ready."""
    seconds: float = 0
    frames: int = 0

    def add(self, seconds: float, frames: int, width: int) -> None:
        if len(self.first) < width:
            self.first.append((seconds / width, frames))
        else:
            self.seconds += seconds / width
            self.frames += frames

    def cost(self, part: str, pixels: int) -> Cost | None:
        """None after a single turn, in which getting ready cannot be told from working."""
        if self.frames:
            rate = self.seconds / self.frames
        elif len(self.first) > 1:
            rate = fmean(sorted(s / frames for s, frames in self.first)[: len(self.first) // 2])
        else:
            return None
        start = sum(seconds - rate * frames for seconds, frames in self.first)
        return Cost(machine(), part, pixels, rate, max(start, 0))


class Meter:
    def __init__(self) -> None:
        self._tallies: dict[tuple[str, int], _Tally] = defaultdict(_Tally)
        self._mark = perf_counter()
        self._opening: list[Cost] = []

    def begin(self) -> None:
        """The work on the footage begins, or goes on after a pause."""
        seconds = self._lap()
        self._opening = self._opening or [Cost(machine(), OPENING, 1, 0, seconds)]

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """What passes in this block is the workers' time, and not the reading thread's."""
        start = perf_counter()
        yield
        self._mark += perf_counter() - start

    def read(self, request: Request, sequence: Sequence) -> None:
        """A span of this sequence has been read and handed out."""
        seconds = self._lap()
        if not sequence.address.url:  # that would be the speed of a download
            tally = self._tallies[reading(request), pixels_read(sequence)]
            tally.add(seconds, sequence.factor - 1, 1)

    def worked(self, outcome: Outcome, candidates: list[Candidate], width: int) -> None:
        if outcome.error or not outcome.rows:
            return
        frames, pixels = len(outcome.rows), prod(outcome.size)
        for column, (seconds, measured) in outcome.metric_seconds.items():
            self._tallies[measuring(column, candidates), pixels].add(seconds, measured, width)
        if outcome.is_made:
            part = making(next(c for c in candidates if c.id == outcome.candidate))
            rest = outcome.seconds - sum(seconds for seconds, _ in outcome.metric_seconds.values())
            self._tallies[part, pixels].add(rest, frames, width)

    def costs(self, earlier: list[Cost]) -> list[Cost]:
        """These, and those of an earlier attempt that this one has not measured."""
        measured = filter(None, (tally.cost(*key) for key, tally in self._tallies.items()))
        every = [*earlier, *self._opening, *measured]
        return list({(cost.machine, cost.part, cost.pixels): cost for cost in every}.values())

    def _lap(self) -> float:
        before, self._mark = self._mark, perf_counter()
        return self._mark - before
