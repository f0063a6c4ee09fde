"""Timing each candidate of a measurement: for some runs, for some minutes, or by operator."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from time import monotonic

import numpy as np

from anvil.devices import find_device
from anvil.devices.base import Device, Engine, Readings
from anvil.errors import one_line
from anvil.graphs.audit_profile import profile_operators
from anvil.interpolator import Interpolator
from anvil.program import Tensors
from evaluation.fit.networks import choose_networks, generated_pair
from evaluation.fit.records import Measurement, Measurements, Timed
from evaluation.report.grid import duration
from evaluation.timing.sheets import MAX_ROWS
from evaluation.timing.writing import timing_log

# The upper ends are those of ANVIL's paper. A slow network gets fewer runs.
_WARM_UP_RUNS, _WARM_UP_SECONDS = (1, 10), 2
_RUNS, _RUNS_SECONDS = (5, 100), 15
_BURST_SECONDS, _PHONE_BURST_SECONDS = 1, 10
"""Between bursts come readings and progress. On a phone each burst starts a new process."""
_LONGEST_BURST = 2000


class _CancelledError(Exception):
    pass


def measure(
    store: Measurements,
    measurement: Measurement,
    on_progress: Callable[[Measurement], None] = lambda _: None,
) -> None:
    """A candidate that fails keeps its times so far, and does not stop the others."""
    with store.claim(measurement.id):
        try:
            for timed in measurement.candidates:
                if not timed.error:
                    _Bench(store, measurement, timed, on_progress).work()
            failed = any(timed.error for timed in measurement.candidates)
            measurement.state = "incomplete" if failed else "done"
        except (_CancelledError, KeyboardInterrupt):
            measurement.state = "cancelled"
        finally:
            store.save(measurement)


class _Bench:
    def __init__(
        self,
        store: Measurements,
        measurement: Measurement,
        timed: Timed,
        on_progress: Callable[[Measurement], None],
    ) -> None:
        self._store, self._measurement, self._timed = store, measurement, timed
        self._wish, self._on_progress = measurement.wish, on_progress
        self._times = [] if self._wish.kind == "sustained" else timed.times_ms

    def work(self) -> None:
        try:
            self._report("preparing", 0)
            device = find_device(self._timed.device)
            with device.held():
                self._on(device)
        except _CancelledError:
            raise
        except Exception as error:  # a runtime's own errors share no base class
            self._timed.error = one_line(error)
        finally:
            self._timed.summarise(self._times, self._wish.budget_ms)

    def _on(self, device: Device) -> None:
        wish, timed = self._wish, self._timed
        chosen = choose_networks(wish.methods, wish.weights)[timed.network]
        weights = chosen.weights()
        interpolator = Interpolator(chosen.method, weights, timed.precision, device)
        timed.weights, timed.hardware = weights.label, interpolator.runtime
        inputs = interpolator.stage(generated_pair(wish.size)).inputs
        if wish.kind == "profile":
            self._report("profiling", 0.2)
            timed.profile_ms = profile_operators(interpolator.program(), inputs)
            return
        engine = interpolator.engine(wish.size)
        self._warm_up(engine, inputs)
        timed.details = dict(engine.details)
        if wish.kind == "sustained":
            self._sustain(device, engine, inputs)
        else:
            self._count(engine, inputs)

    def _warm_up(self, engine: Engine, inputs: Tensors) -> None:
        warm, wanted = self._timed.warm_up_ms, self._wish.warm_up
        if wanted is None:
            self._report("warming up", 0)
            warm += engine.time(inputs, 1)
            wanted = self._runs_in(_WARM_UP_SECONDS, _WARM_UP_RUNS)
        while len(warm) < wanted:
            self._report("warming up", 0)
            warm += engine.time(inputs, min(wanted - len(warm), self._burst_size()))

    def _count(self, engine: Engine, inputs: Tensors) -> None:
        while len(self._times) < (wanted := self._wish.runs or self._runs_in(_RUNS_SECONDS, _RUNS)):
            self._report(f"{len(self._times):,} of {wanted:,} runs", len(self._times) / wanted)
            self._times += self._burst(engine, inputs, wanted - len(self._times))

    def _sustain(self, device: Device, engine: Engine, inputs: Tensors) -> None:
        timed, seconds, folder = self._timed, self._wish.seconds, self._store.workspace.folder
        title = f"sustained {self._measurement.id} {timed.label}"
        with timing_log(folder, title, timed.subject(self._wish.size)) as log:
            before = device.readings()
            origin, start = datetime.now(UTC), monotonic()
            while (began := monotonic() - start) < seconds or not log.rows:
                if log.rows == MAX_ROWS:
                    self._warn(f"{timed.label} stopped early: a log holds {MAX_ROWS:,} frames.")
                    break
                self._report(f"{duration(began)} of {duration(seconds)}", began / seconds)
                most = self._runs_in(seconds - began, (1, MAX_ROWS - log.rows))
                times = self._burst(engine, inputs, most)
                # A device tells how long each run took, not when: they are spread over the burst.
                ends = began + (monotonic() - start - began) * np.cumsum(times) / sum(times)
                readings: dict[int, Readings] = {} if log.rows else {0: before}
                try:
                    readings[len(times) - 1] = device.readings()
                finally:
                    for index, (ms, end) in enumerate(zip(times, ends, strict=True)):
                        log.write(ms, None, readings.get(index), origin + timedelta(seconds=end))
                    self._times += [round(ms, 3) for ms in times]  # as logged
                    timed.log = log.path.name
            timed.details["busy"] = (
                f"{sum(self._times) / 1000 / (monotonic() - start):.0%} of the time"
            )

    def _burst(self, engine: Engine, inputs: Tensors, most: int) -> list[float]:
        # A phone's new process is cold again, however many came before it.
        lead = min(len(self._timed.warm_up_ms), _WARM_UP_RUNS[1]) * self._timed.is_phone
        return engine.time(inputs, lead + min(most, self._burst_size()))[lead:]

    def _burst_size(self) -> int:
        seconds = _PHONE_BURST_SECONDS if self._timed.is_phone else _BURST_SECONDS
        return self._runs_in(seconds, (1, _LONGEST_BURST))

    def _runs_in(self, seconds: float, ends: tuple[int, int]) -> int:
        """At the latest pace. With none yet, the fewest."""
        latest = (self._times or self._timed.warm_up_ms)[-_RUNS[0] :]
        fitting = seconds * 1000 / max(float(np.median(latest)), 0.001) if latest else 0
        return int(np.clip(fitting, *ends))

    def _report(self, activity: str, share: float) -> None:
        measurement, store = self._measurement, self._store
        if store.is_cancelled(measurement.id):
            raise _CancelledError
        place = measurement.candidates.index(self._timed)
        measurement.activity = f"{self._timed.label}: {activity}"
        measurement.share_done = (place + share) / len(measurement.candidates)
        if not self._timed.is_phone and store.has_company(measurement.id):
            self._warn("Another job of this workspace ran meanwhile, so the times may be too high.")
        store.save(measurement)
        self._on_progress(measurement)

    def _warn(self, warning: str) -> None:
        if warning not in self._measurement.warnings:
            self._measurement.warnings.append(warning)
