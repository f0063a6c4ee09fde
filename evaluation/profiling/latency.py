"""Timing each candidate of a latency test: for some runs, for some minutes, or by operator."""

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic

import numpy as np

from anvil.devices.base import Device, Engine, Readings
from anvil.devices.cpu.profiler import profile_operators
from anvil.errors import one_line
from anvil.graphs.program import Tensors
from anvil.methods.interpolator import Interpolator
from anvil.motion.pair import Pair
from evaluation.candidates.opening import open_interpolator
from evaluation.candidates.weights import PendingWeights
from evaluation.jobs import JobContext, carry_out
from evaluation.profiling.records import LatencyTest, Timed
from evaluation.profiling.sizes import generated_pair
from evaluation.profiling.timing.sheets import MAX_ROWS
from evaluation.profiling.timing.writing import PLANNED, timing_log
from evaluation.records.job import Job
from evaluation.rounding import share_text
from evaluation.wording import duration
from evaluation.workspace import Workspace

# The upper ends are those of ANVIL's paper. A slow network gets fewer runs.
_WARM_UP_RUNS, _WARM_UP_SECONDS = (1, 10), 2
_RUNS, _RUNS_SECONDS = (5, 100), 15
_BURST_SECONDS, _PHONE_BURST_SECONDS = 1, 15
"""Between bursts come readings and progress. On a phone each burst starts a new process."""
_BUSY_ENOUGH = 0.5
_PREALIGNMENTS = 3

Burst = Callable[[int, float], list[float]]
"""From the most runs and the most seconds, to the milliseconds of each run."""


def measure(
    workspace: Workspace, test: LatencyTest, on_progress: Callable[[Job], None] | None = None
) -> None:
    """A candidate that fails keeps its times so far, and does not stop the others."""
    planned = test.notices

    def work(context: JobContext[LatencyTest]) -> None:
        context.note(*planned)
        weights = PendingWeights(list(test.candidates))
        weights.wait(context.report)
        for position, timed in enumerate(test.candidates):
            if not timed.error:
                _Timer(context, position, timed).work(weights)

    carry_out(workspace, test, work, on_progress)


class _Timer:
    def __init__(self, context: JobContext[LatencyTest], position: int, timed: Timed) -> None:
        self._context, self._position, self._timed = context, position, timed
        self._request = context.job.request
        self._times = [] if self._request.kind == "sustained" else timed.times_ms
        self._seconds_per_burst = _BURST_SECONDS if timed.is_local else _PHONE_BURST_SECONDS
        self._pace_s = math.inf
        """For each run, with all that surrounds it: on a phone, far more than the network."""

    def work(self, weights: PendingWeights) -> None:
        self._timed.is_finished = False
        try:
            self._report("preparing", 0)
            self._context.note(*weights.settle(self._timed))
            interpolator = open_interpolator(self._timed)
            with interpolator.device.held():
                self._time(interpolator)
        except Exception as error:  # a runtime's own errors share no base class
            self._timed.error = one_line(error)
        finally:
            self._timed.summarise(self._times, self._request.budget_ms)

    def _time(self, interpolator: Interpolator) -> None:
        request, timed = self._request, self._timed
        timed.hardware = interpolator.runtime
        pair = generated_pair(request.size)
        inputs = interpolator.stage(pair).inputs
        if request.kind == "profile":
            self._report("profiling", 0.2)
            timed.profile_ms = profile_operators(interpolator.program(), inputs)
            timed.is_finished = True
            return
        if timed.is_local and interpolator.method.uses_vectors:
            timed.prepare_ms = self._prealign(interpolator, pair)
        engine = interpolator.engine(request.size)
        run = partial(self._burst, engine, inputs)
        self._warm_up(run)
        timed.details = dict(engine.details)
        if request.kind == "sustained":
            self._sustain(run, interpolator.device)
        else:
            self._count(run)

    def _prealign(self, interpolator: Interpolator, pair: Pair) -> float:
        """Timed once for each method, since neither precision nor weights change it."""
        for earlier in self._context.job.candidates[: self._position]:
            if earlier.method == self._timed.method and earlier.prepare_ms is not None:
                return earlier.prepare_ms
        # A pair finds its motion once, so each time needs a new one.
        fresh = (Pair(pair.first, pair.last) for _ in range(_PREALIGNMENTS))
        return float(np.median([interpolator.stage(one).prepare_ms or 0 for one in fresh]))

    def _warm_up(self, run: Burst) -> None:
        warm, asked = self._timed.warm_up_ms, self._request.warm_up
        while len(warm) < (
            wanted := self._runs_in(_WARM_UP_SECONDS, _WARM_UP_RUNS) if asked is None else asked
        ):
            self._report("warming up", 0)
            warm += run(wanted - len(warm), math.inf)

    def _count(self, run: Burst) -> None:
        times = self._times
        while len(times) < (wanted := self._request.runs or self._runs_in(_RUNS_SECONDS, _RUNS)):
            self._report(f"{len(times):,} of {wanted:,} runs", len(times) / wanted)
            times += run(wanted - len(times), math.inf)
        self._timed.is_finished = True

    def _sustain(self, run: Burst, device: Device) -> None:
        timed, seconds, folder = self._timed, self._request.seconds, self._context.workspace.folder
        title = f"sustained {self._context.job.id} {timed.label}"
        subject, planned = timed.subject(self._request.size), {PLANNED: f"{seconds:g}"}
        with timing_log(folder, title, subject, (), **planned) as log:
            before = device.readings()
            origin, start = datetime.now(UTC), monotonic()
            while not timed.is_finished:
                began = monotonic() - start
                if log.rows == MAX_ROWS:
                    self._context.note(
                        f"{timed.label} stopped early: a log holds {MAX_ROWS:,} frames."
                    )
                    break
                self._report(f"{duration(began)} of {duration(seconds)}", min(began / seconds, 1))
                times = [round(ms, 3) for ms in run(MAX_ROWS - log.rows, seconds - began)]
                # A device tells how long each run took, not when: they are spread over the burst.
                ends = began + (monotonic() - start - began) * np.cumsum(times) / sum(times)
                readings: dict[int, Readings] = {} if log.rows else {0: before}
                try:
                    readings[len(times) - 1] = device.readings()
                    timed.is_finished = monotonic() - start >= seconds
                finally:
                    for index, (ms, end) in enumerate(zip(times, ends, strict=True)):
                        when = origin + timedelta(seconds=end)
                        is_last = bool(timed.is_finished) and index == len(times) - 1
                        log.write(ms, None, readings.get(index), when, is_last)
                    self._times += times
                    timed.log = log.path.name
        if (busy := sum(self._times) / 1000 / (monotonic() - start)) < _BUSY_ENOUGH:
            self._context.note(
                f"{timed.label}: the timed runs filled only {share_text(busy, 0, _BUSY_ENOUGH)} of "
                "the test, because the device's runner starts again between them. "
                "Playback may heat it more."
            )

    def _burst(self, engine: Engine, inputs: Tensors, most: int, seconds: float) -> list[float]:
        """At least one run, and as many more as the last burst's pace lets fit."""
        count = int(np.clip(min(seconds, self._seconds_per_burst) / self._pace_s, 1, most))
        start = monotonic()
        times = engine.time(inputs, count)
        self._pace_s = max(monotonic() - start, sum(times) / 1000) / count
        return times

    def _runs_in(self, seconds: float, ends: tuple[int, int]) -> int:
        """Of the network's own time. Before its first run, the fewest."""
        latest = (self._times or self._timed.warm_up_ms)[-_RUNS[0] :]
        return int(np.clip(seconds * 1000 / np.median(latest), *ends)) if latest else ends[0]

    def _report(self, activity: str, share: float) -> None:
        context, test = self._context, self._context.job
        if self._timed.is_local and context.workspace.jobs.has_company(test):
            context.note(
                "Another job of this workspace ran meanwhile, so the times may be too high."
            )
        done, total = round(100 * (self._position + share)), 100 * len(test.candidates)
        context.report(f"{self._timed.label}: {activity}", done, total)
