"""Keeping a library from raising this process's threads to real-time priority."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def keeping_priority() -> Iterator[None]:
    """Threads that become real-time in this block end it with the caller's former priority.

    Every thread and process that a real-time thread starts is real-time too, and busy ones starve
    the rest of the machine.
    """
    if sys.platform != "linux":
        yield
        return
    policy, priority, before = os.sched_getscheduler(0), os.sched_getparam(0), _real_time_threads()
    try:
        yield
    finally:
        for thread in _real_time_threads() - before:
            with suppress(ProcessLookupError):
                os.sched_setscheduler(thread, policy, priority)


def _real_time_threads() -> set[int]:
    found = set()
    for thread in psutil.Process().threads():
        with suppress(ProcessLookupError):  # it has ended since
            if os.sched_getscheduler(thread.id) == os.SCHED_FIFO:
                found.add(thread.id)
    return found
