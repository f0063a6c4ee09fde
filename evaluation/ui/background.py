"""Slow pictures, made on one thread, so that a request never has to wait for them."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")

_ABANDONED_SECONDS = 1.5
"""The viewer asks again for what it still shows. What it has left behind is not made."""
_FORGOTTEN_SECONDS = 60


@dataclass
class Picture:
    future: Future[bytes | None] = field(init=False)
    asked: float = field(default_factory=time.monotonic)
    started: float | None = None
    done: int = 0
    """How many frames it has been through, if it needs many."""

    @property
    def is_abandoned(self) -> bool:
        return time.monotonic() - self.asked > _ABANDONED_SECONDS


class _AbandonedError(Exception):
    pass


class Pictures:
    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1)
        self._jobs: dict[Hashable, Picture] = {}
        self._lock = threading.Lock()
        self._running = Picture()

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
                job.future = self._executor.submit(self._run, job, work)
            self._jobs[key].asked = now
            return self._jobs[key]

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._jobs.pop(key, None)

    def counted(self, frames: Iterable[T]) -> Iterator[T]:
        """Within a job, count these frames as its progress, and stop once it is abandoned."""
        for frame in frames:
            self._running.done += 1
            if self._running.is_abandoned:
                raise _AbandonedError
            yield frame

    def _run(self, job: Picture, work: Callable[[], bytes]) -> bytes | None:
        if not job.is_abandoned:
            self._running, job.started = job, time.monotonic()
            with suppress(_AbandonedError):
                return work()
        return None
