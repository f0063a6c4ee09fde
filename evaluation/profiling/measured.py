"""The latencies that a workspace has measured, and the candidate that each one belongs to.

Only finished latency tests on real hardware and imported timing logs count. The times in a run or
in a video's log were taken while other work shared the cores, so they are never used.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats
from anvil.weights import OFFICIAL, STARTER
from evaluation.profiling.records import PREALIGNMENT_STAGE, LatencyTest, Timed
from evaluation.profiling.timing.library import open_log, stored_logs
from evaluation.profiling.timing.reading import TOTAL
from evaluation.profiling.timing.subject import STAND_IN_ROLE, Subject
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size
from evaluation.workspace import Workspace

_PUBLISHED_GRAPH = STARTER, OFFICIAL, "mirror"
"""These weights of one method fill the same graph with other values."""
_NAMED = re.compile(r"(\S+)(?: ([^\s(]+))?(?: \((.+) weights\))? at (\d{1,5})x(\d{1,5})")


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
    """Return them in the order of trust: logs of playback, then tests, each newest first."""
    logs = stored_logs(workspace.folder)
    found = [_imported(name, path) for name, path in logs.items() if path.is_dir()]
    for test in sorted(workspace.jobs.all(LatencyTest), key=lambda test: -test.id):
        real = [t for t in test.candidates if test.is_judged(t) and not t.is_stand_in]
        found += [_tested(test, timed, logs) for timed in real]
    return [one for one in found if one]


def _tested(test: LatencyTest, timed: Timed, logs: dict[str, Path]) -> Measurement | None:
    times = np.array(timed.times_ms)
    if timed.log in logs and (read := _read(logs[timed.log])):
        times = read[1]
    if not len(times):
        return None
    about = timed, test.request.size, times, timed.leaves_out, timed.is_phone, test.id
    is_lacking = timed.prepare_ms is None and PREALIGNMENT_STAGE in timed.leaves_out
    return Measurement(*about, prepare_ms=timed.prepare_ms, lacks_prealignment=is_lacking)


def _imported(name: str, path: Path) -> Measurement | None:
    """A log counts if it names its device, and its candidate as `anvil-s int8 at 1920x1080`."""
    if not (read := _read(path)):
        return None
    subject, times = read
    named = _NAMED.fullmatch(subject.candidate)
    if not named or not subject.device or STAND_IN_ROLE in subject.device:
        return None
    method, precision, weights, width, height = named.groups("")
    timed = Candidate(method, precision.lower(), subject.device, weights=weights)
    size = int(width), int(height)
    return Measurement(timed, size, times, subject.leaves_out, subject.is_phone, log=name)


def _read(path: Path) -> tuple[Subject, Floats] | None:
    try:
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return _read_once(path, tuple(file.stat().st_mtime_ns for file in files))
    except OSError:  # it was removed meanwhile
        return None


@lru_cache(maxsize=256)
def _read_once(path: Path, _version: tuple[int, ...]) -> tuple[Subject, Floats] | None:
    try:
        log = open_log(path)
    except AnvilError:  # the Devices page says what is wrong with it
        return None
    return None if log.shortfall else (log.subject, log.frames[TOTAL][~log.is_repeat].to_numpy())
