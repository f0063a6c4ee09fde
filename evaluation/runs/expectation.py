"""How long a run will take, going by what earlier runs took on this machine.

Note [Expected time]: a run records the time for a frame of each part of its work, at each frame
size. A new run's parts are looked up at the nearest size, and scaled by pixels. One thread reads
while the workers make and measure frames, so the slower of the two sets the pace. If any part has
never been measured here, nothing is expected: a sum without it would look right and be wrong.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from math import log, prod

from anvil.quantisation.schemes import is_quantised
from anvil.system.usercode.references import METRIC_PLUGINS, parse_reference
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.metrics import default_choices, metric_choices
from evaluation.metrics.psnr import PSNR
from evaluation.protocol.provenance import code_hash, machine
from evaluation.protocol.rounds import FIRST_ROUND
from evaluation.records.candidate import Candidate
from evaluation.records.cost import Cost
from evaluation.records.request import Request, Size
from evaluation.runs import costs
from evaluation.runs.timing import retimed_spans
from evaluation.sources.sequence import Sequence
from evaluation.wording import duration
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord

_FARTHEST = 20
"""A frame with more than so many times the pixels, or so many times fewer, is too unlike.

The sample, which every workspace of the app begins with, thus still speaks for 1080p.
"""
_RUNS_SEARCHED = 20
"""For scores that will be reused."""


@dataclass(frozen=True)
class Expectation:
    seconds: float
    """For all of it."""
    first_round_seconds: float | None
    """Only if the run may stop after that."""
    reuses: bool
    left_out: list[str]

    @property
    def text(self) -> str:
        if self.first_round_seconds is None:
            amount = _roughly(self.seconds)
        else:
            first = _roughly(self.first_round_seconds)
            amount = f"{first} for the first round, and {_roughly(self.seconds)} if it needs all"
        reuse = ", and if their scores can be reused" if self.reuses else ""
        rest = f" That leaves out {' and '.join(self.left_out)}." if self.left_out else ""
        return f"Expect {amount}, going by earlier runs on this machine{reuse}.{rest}"


def _roughly(seconds: float) -> str:
    if seconds < 5:
        return "a few seconds"
    step = 5 if seconds < 90 else 60 if seconds < 1800 else 600
    return f"about {duration(step * round(seconds / step))}".removesuffix(" 0 min")


class _UnmeasuredError(Exception):
    """This machine has done nothing like some part of the work."""


def span_count(sequence: Sequence, limit: int | None) -> int:
    return min(sequence.available, limit or sequence.available)


def expect(
    workspace: Workspace, request: Request, sequences: list[Sequence], candidates: list[Candidate]
) -> Expectation | None:
    """None without a basis. `request` is `normalised`. Nothing is run, and no footage is read."""
    runs = [run for run in workspace.runs() if not run.is_unpacked]
    rates = _Rates(runs)
    if not rates.has(costs.OPENING):
        return None
    spans = [span_count(sequence, request.limit) for sequence in sequences]
    by_dataset: Counter[str] = Counter()
    for sequence, count in zip(sequences, spans, strict=True):
        by_dataset[sequence.dataset] += count
    first = [
        count * min(FIRST_ROUND / by_dataset[sequence.dataset], 1)
        for sequence, count in zip(sequences, spans, strict=True)
    ]
    work = _Work(request, sequences, candidates, rates, _Stored(workspace, runs, request))
    has_rivals = max(Counter(c.input for c in candidates).values(), default=0) > 1
    may_stop = request.until and has_rivals and max(by_dataset.values()) > FIRST_ROUND
    try:
        whole = work.seconds(list(map(float, spans)))
        first_round = work.seconds(first) if may_stop else None
    except _UnmeasuredError:
        return None
    left_out = ["downloading the footage"] if any(s.address.url for s in sequences) else []
    if request.compress:
        left_out.append("encoding the inputs")
    return Expectation(whole, first_round, work.reuses, left_out)


class _Rates:
    def __init__(self, runs: list[RunRecord]) -> None:
        """`runs` are newest first."""
        self._costs: dict[str, list[Cost]] = defaultdict(list)
        own = [run for run in runs if any(cost.machine == machine() for cost in run.costs)]
        for cost in (cost for run in own for cost in run.costs if cost.machine == machine()):
            self._costs[cost.part].append(cost)
        self.served = dict(item for run in own[::-1] for item in run.setup.metrics.items())
        """The column that last served each choice of metric, or None if nothing could."""

    def has(self, part: str) -> bool:
        return bool(self._costs.get(part))

    def seconds(self, part: str, pixels: int, frames: float) -> float:
        near = (c for c in self._costs[part] if abs(log(c.pixels / pixels)) <= log(_FARTHEST))
        if not (cost := min(near, key=lambda c: abs(log(c.pixels / pixels)), default=None)):
            raise _UnmeasuredError
        return frames * cost.seconds_per_frame * pixels / cost.pixels

    def start_seconds(self, part: str) -> float:
        """The least, since what a first run downloads or exports is kept for the next."""
        return min((cost.start_seconds for cost in self._costs[part]), default=0)


class _Stored:
    """The scores that earlier runs made of the same footage. Its pixels are not compared."""

    def __init__(self, workspace: Workspace, runs: list[RunRecord], request: Request) -> None:
        self._request = request
        self._scored: list[tuple[RunRecord, Candidate, int]] = []
        alike = [run for run in runs if self._has_same_spans(run)]
        for run in alike[:_RUNS_SEARCHED]:
            for candidate in workspace.candidates(run.id):
                self._scored.append((run, candidate, workspace.scores.count(candidate.id)))

    def frames(self, candidate: Candidate, column: str) -> float:
        """How many of its frames have a value in that column."""
        counts = (
            count
            for run, other, count in self._scored
            if self._is_same(candidate, other, run)
            and column in (PSNR.column, *run.setup.metrics.values())
        )
        return max(counts, default=0)

    def _has_same_spans(self, run: RunRecord) -> bool:
        """Two limits choose different spans, and so does a part of the whole."""
        own, other = self._request, run.request
        is_whole = other.limit is None and run.is_finished
        return (
            run.provenance.get("code") == code_hash()
            and _footage(other) == _footage(own)
            and (own.limit == other.limit or is_whole or not own.limit)
        )

    def _is_same(self, own: Candidate, other: Candidate, run: RunRecord) -> bool:
        """A user's own code and weights are taken to have changed, as they do between runs."""
        if own.is_given or own.origin.weights not in (None, *WEIGHT_POLICIES):
            return False
        if is_quantised(own.precision) and run.request.calibrate != self._request.calibrate:
            return False
        has_same_weights = own.origin.weights in (other.origin.weights, other.weights)
        is_alike = (costs.making(own), own.input) == (costs.making(other), other.input)
        return has_same_weights and is_alike and own.soc == other.soc


def _footage(request: Request) -> tuple[object, ...]:
    reading = request.sources, request.benchmark, request.yuv_size, request.factor
    return *reading, request.framing, request.overlays


class _Work:
    def __init__(
        self,
        request: Request,
        sequences: list[Sequence],
        candidates: list[Candidate],
        rates: _Rates,
        stored: _Stored,
    ) -> None:
        self._request, self._sequences, self._candidates = request, sequences, candidates
        self._rates, self._stored = rates, stored
        self.reuses = False

    def seconds(self, spans: list[float]) -> float:
        """For so many spans of each sequence."""
        made: dict[Size, float] = defaultdict(float)
        read: dict[int, float] = defaultdict(float)
        for sequence, count in zip(self._sequences, spans, strict=True):
            made[sequence.size(self._request.crop)] += count * (sequence.factor - 1)
            read[costs.pixels_read(sequence)] += count * (sequence.factor - 1)
        total, working, parts = sum(made.values()), 0.0, {costs.OPENING}
        for part, least_side, share in self._parts(total, sum(spans)):
            for size, frames in made.items():
                if share and min(size) >= least_side:
                    working += self._rates.seconds(part, prod(size), share * frames)
                    parts.add(part)
        start = sum(map(self._rates.start_seconds, parts))
        return start + max(working, self._reading_seconds(read))

    def _parts(self, frames: float, spans: float) -> list[tuple[str, int, float]]:
        """Each with the least side of a frame that it takes, and the share that is still to do."""

        def lacking(candidate: Candidate, column: str) -> float:
            share = max(1 - self._stored.frames(candidate, column) / frames, 0)
            self.reuses |= share < 1
            return share

        ours = [(c, lacking(c, PSNR.column)) for c in self._candidates if not c.is_given]
        # See Note [Times together].
        is_retimed = any(candidate.has_network and share == 1 for candidate, share in ours)
        least = retimed_spans(spans) / spans if is_retimed else 0
        parts = [(costs.making(c), 0, max(s, least) if c.has_network else s) for c, s in ours]
        for column, least_side in self._columns().items():
            share = sum(lacking(candidate, column) for candidate in self._candidates)
            parts.append((costs.measuring(column, self._candidates), least_side, share))
        return parts

    def _columns(self) -> dict[str, int]:
        """With the least side of a frame that each takes."""
        columns, choices = {PSNR.column: PSNR.min_side}, metric_choices()
        for word in self._request.metrics or default_choices():
            if word not in choices:
                reference = parse_reference(word, METRIC_PLUGINS)
                columns[reference.name if reference else word] = 0
            # A backbone that could not be had last time is not expected now.
            elif column := self._rates.served.get(word, choices[word][0].column):
                columns[column] = choices[word][0].min_side
        return columns

    def _reading_seconds(self, frames: dict[int, float]) -> float:
        """Reading seldom sets the pace, so only a tool's time must have been measured."""
        request, seconds = self._request, 0.0
        part = costs.reading(request)
        if not self._rates.has(part):
            part = costs.reading(replace(request, compress=[], imports=[]))
        for pixels, count in frames.items():
            try:
                seconds += self._rates.seconds(part, pixels, count)
            except _UnmeasuredError:
                if request.tools:
                    raise
        return seconds + self._rates.start_seconds(part)
