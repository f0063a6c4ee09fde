"""The latencies that a workspace has measured, and the candidate that each one belongs to.

Only finished latency tests on real hardware and imported timing logs count. The times in a run or
in a video's log were taken while other work shared the cores, so they are never used.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats
from anvil.methods import parse_method
from anvil.weights import OFFICIAL, STARTER
from evaluation.profiling.records import PREALIGNMENT_STAGE, LatencyTest, Timed
from evaluation.profiling.timing.budget import ENOUGH_FRAMES, check_budget
from evaluation.profiling.timing.library import open_log, stored_logs
from evaluation.profiling.timing.subject import STAND_IN_ROLE, Subject
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, size_text
from evaluation.workspace import Workspace

_PUBLISHED_GRAPH = STARTER, OFFICIAL, "mirror"
"""These weights of one method fill the same graph with other values."""
_NAMED = re.compile(r"(\S+)(?: ([^\s(]+))?(?: \((.+) weights\))? at (\d{1,5})x(\d{1,5})")
_OUTWEIGHS = 10
"""A newer measurement replaces an older one, unless that has over so many times its frames."""


@dataclass(frozen=True)
class Measurement:
    timed: Candidate
    size: Size
    times_ms: Floats = field(compare=False)
    """Of one frame each."""
    leaves_out: str
    is_phone: bool | None
    test: int | None = None
    log: str = ""
    prepare_ms: float | None = None
    """What motion vectors and prealignment add to each time, if that was measured apart."""
    lacks_prealignment: bool = False

    @property
    def device(self) -> str:
        return self.timed.device

    def is_of(self, candidate: Candidate) -> bool:
        timed = self.timed
        if timed.method != candidate.method:
            return False
        if not candidate.has_network:
            return self.test is None
        if timed.precision != candidate.precision:
            return False
        if self.test is None and timed.weights == candidate.weights:
            return True
        if self.test and timed.origin.module != candidate.origin.module:
            return False
        if self.test and timed.weights_sha256 == candidate.weights_sha256:
            return True
        return candidate.weights in _PUBLISHED_GRAPH and timed.weights in ("", *_PUBLISHED_GRAPH)


def measurements(workspace: Workspace) -> list[Measurement]:
    """Return them in the order of trust: logs of playback, then tests, each newest first.

    One that a far longer one outweighs is left out.
    """
    logs, tests = stored_logs(workspace.folder), _tests(workspace)
    imported = [one for name in logs for one in _imported(name, logs[name]).values()]
    found: list[Measurement | None] = [one for one in imported if isinstance(one, Measurement)]
    for test in tests:
        real = [t for t in test.candidates if test.is_judged(t) and not t.is_stand_in]
        found += [_tested(test, timed, logs, _prepare_ms(tests, test, timed)) for timed in real]
    usable = [one for one in found if one]
    return [one for one in usable if not any(_outweighs(other, one) for other in usable)]


def use_of_log(workspace: Workspace, name: str) -> tuple[list[str], list[str]]:
    """Say what recommendations take from an imported log, and why they leave the rest unused."""
    path = stored_logs(workspace.folder).get(name)
    parts, used, unused = _imported(name, path) if path else {}, [], []
    trusted = measurements(workspace) if parts else []
    for subject, one in parts.items():
        which = f"the times of {subject.label}" if len(parts) > 1 else "this log"
        if isinstance(one, str):
            unused.append(f"No recommendation uses {which}: {one}.")
        elif (first := next((x for x in trusted if _is_alike(x, one)), one)).log != name:
            why = "far longer" if _outweighs(first, one) else "newer"
            unused.append(f"No recommendation uses {which}: {first.log} is {why}.")
        else:
            what = f"{one.timed.method} {one.timed.precision}".strip()
            place = f"on {one.device} at {size_text(one.size)}"
            used.append(f"Recommendations take the time of {what} {place} from this log.")
    return used, unused


def judged_at(workspace: Workspace, test: LatencyTest, budget_ms: float | None) -> LatencyTest:
    """A copy to show, with the budget and the prealignment that a recommendation would use.

    It keeps its own budget if a removed log took the times of a candidate with it.
    """
    budget_ms = test.request.budget_ms if budget_ms is None else budget_ms
    check_budget(budget_ms)
    logs, tests = stored_logs(workspace.folder), _tests(workspace)
    copies = [replace(t, prepare_ms=_prepare_ms(tests, test, t)) for t in test.candidates]
    summarised = [timed for timed in copies if timed.summary]
    for timed in summarised:
        timed.times_ms = _times(timed, logs).tolist()
    if not all(timed.times_ms for timed in summarised):
        return replace(test, candidates=copies)
    for timed in summarised:
        timed.summarise(timed.times_ms, budget_ms)
    return replace(test, request=replace(test.request, budget_ms=budget_ms), candidates=copies)


def _tests(workspace: Workspace) -> list[LatencyTest]:
    return sorted(workspace.jobs.all(LatencyTest), key=lambda test: -test.id)


def _is_alike(one: Measurement, other: Measurement) -> bool:
    """Whether both are logs, or both tests, of the same thing."""
    is_same_place = (one.device, one.size) == (other.device, other.size)
    if not is_same_place or bool(one.test) != bool(other.test):
        return False
    if one.test:
        return one.is_of(other.timed)
    a, b = one.timed, other.timed
    is_same_graph = a.weights == b.weights or {a.weights, b.weights} <= {"", *_PUBLISHED_GRAPH}
    return is_same_graph and (a.method, a.precision) == (b.method, b.precision)


def _outweighs(one: Measurement, other: Measurement) -> bool:
    return len(one.times_ms) > _OUTWEIGHS * len(other.times_ms) and _is_alike(one, other)


def _prepare_ms(tests: list[LatencyTest], test: LatencyTest, timed: Timed) -> float | None:
    """One time for a method and size, the newest, so that its noise never ranks two precisions."""
    if timed.prepare_ms is None:
        return None
    for other in (other for other in tests if other.request.size == test.request.size):
        times = [t.prepare_ms for t in other.candidates if t.method == timed.method]
        if known := [ms for ms in times if ms is not None]:
            return min(known)  # an older release timed it for each, and other work only adds
    return timed.prepare_ms


def _times(timed: Timed, logs: dict[str, Path]) -> Floats:
    parts = _read(logs[timed.log])[0] if timed.log in logs else {}
    return next(iter(parts.values()), np.array(timed.times_ms))


def _tested(
    test: LatencyTest, timed: Timed, logs: dict[str, Path], prepare_ms: float | None
) -> Measurement | None:
    if not len(times := _times(timed, logs)):
        return None
    about = timed, test.request.size, times, timed.leaves_out, timed.is_phone, test.id
    is_lacking = prepare_ms is None and PREALIGNMENT_STAGE in timed.leaves_out
    return Measurement(*about, prepare_ms=prepare_ms, lacks_prealignment=is_lacking)


def _imported(name: str, path: Path) -> dict[Subject, Measurement | str]:
    """For each thing that an imported log timed: its measurement, or why it does not count."""
    parts, shortfall = _read(path) if path.is_dir() else ({}, "")
    return {key: shortfall or _logged(name, key, times) for key, times in parts.items()}


def _logged(name: str, subject: Subject, times: Floats) -> Measurement | str:
    if STAND_IN_ROLE in subject.device:
        return "it is from a stand-in or an emulator"
    if len(times) < ENOUGH_FRAMES:
        return f"that takes {ENOUGH_FRAMES} frames, and it has {len(times)}"
    again = "Import it again with"
    if not (named := _NAMED.fullmatch(subject.candidate)):
        example = "such as anvil-s int8 and 1920x1080" + (
            "" if subject.device else ", and a device"
        )
        return f"it does not say what it timed. {again} a candidate and a frame size, {example}"
    if not subject.device:
        return f"it names no device. {again} the one that it was made on"
    method, precision, weights, width, height = named.groups("")
    with suppress(AnvilError):  # a user's own method may have any name
        known = parse_method(method)
        method = known.name
        if known.network and not precision:
            return f"it names no precision. {again} a candidate such as {method} int8"
    timed = Candidate(method, precision.lower(), subject.device, weights=weights)
    size = int(width), int(height)
    return Measurement(timed, size, times, subject.leaves_out, subject.is_phone, log=name)


def _read(path: Path) -> tuple[dict[Subject, Floats], str]:
    """The times of each thing that a log timed, and how it falls short of its test."""
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return _read_once(path, tuple(file.stat().st_mtime_ns for file in files))
    except OSError:  # it was removed meanwhile
        return {}, ""


@lru_cache(maxsize=256)
def _read_once(path: Path, _version: tuple[int, ...]) -> tuple[dict[Subject, Floats], str]:
    try:
        log = open_log(path)
    except AnvilError:  # the Devices page says what is wrong with it
        return {}, ""
    return {subject: times.to_numpy() for subject, times in log.times().items()}, log.shortfall
