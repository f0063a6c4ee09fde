"""Slow pictures, made on one thread, so that a request never has to wait for them."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

_ABANDONED_SECONDS = 1.5
"""The viewer asks again for what it still shows. What it has left behind is not made."""
_FORGOTTEN_SECONDS = 60


@dataclass
class Picture:
    future: Future[bytes | None] = field(init=False)
    asked: float = field(default_factory=time.monotonic)
    started: float | None = None


class Pictures:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._jobs: dict[Hashable, Picture] = {}
        self._lock = threading.Lock()

    def ask(self, key: Hashable, work: Callable[[], bytes]) -> Picture:
        """The job for `key`, queued if it is new. Its result is None if it was skipped."""
        now = time.monotonic()
        with self._lock:
            self._jobs = {
                other: job
                for other, job in self._jobs.items()
                if now - job.asked < _FORGOTTEN_SECONDS or not job.future.done()
            }
            if key not in self._jobs:
                self._jobs[key] = job = Picture()
                job.future = self._executor.submit(_run, job, work)
            self._jobs[key].asked = now
            return self._jobs[key]

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._jobs.pop(key, None)


def _run(job: Picture, work: Callable[[], bytes]) -> bytes | None:
    if time.monotonic() - job.asked > _ABANDONED_SECONDS:
        return None
    job.started = time.monotonic()
    return work()
