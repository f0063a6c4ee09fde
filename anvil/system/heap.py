"""Keeping freed memory for the next frame.

Note [One heap]: a network allocates gigabytes per frame. By default glibc hands each large block
back to the kernel, and faulting it in again takes as long as the arithmetic. The runtimes' own
pools avoid that, but each keeps its own peak. So they are off, and all share one untrimmed heap.

Note [The host's heap]: glibc cannot report its settings, and after any change it no longer raises
its mmap and trim thresholds by itself. So `kept_heap` ends by setting what the environment asks
for, or else glibc's defaults, with those two thresholds as high as glibc would have raised them.
"""

import ctypes
import os
import platform
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

import psutil

_SETTINGS = {  # by the tunable's name: its number for `mallopt`, our value, and the usual value
    "mxfast": (1, 0, 128),
    "trim_threshold": (-1, -1, 64 << 20),
    "top_pad": (-2, 64 << 20, 128 << 10),  # ours stops a thread's arena from unmapping its parts
    "mmap_threshold": (-3, 32 << 20, 32 << 20),
    "mmap_max": (-4, 0, 65536),
}
_ARENA_MAX = -8
T = TypeVar("T")
_HEADROOM = 1.2
_companions = threading.local()
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_holders, _holding = 0, threading.Lock()


def keep_freed_memory() -> None:
    """Keep freed memory until the process ends. Call this only in a process of our own."""
    if _GLIBC:
        _GLIBC.mallopt(_ARENA_MAX, 1)  # this one can never be undone
    _hold(1)


@contextmanager
def kept_heap() -> Iterator[None]:
    """Keep freed memory until the last thread leaves. See Note [The host's heap]."""
    _hold(1)
    try:
        yield
    finally:
        _hold(-1)


def _hold(change: int) -> None:
    global _holders
    with _holding:
        _holders += change
        if _GLIBC and _holders == max(change, 0):
            for name, (number, ours, usual) in _SETTINGS.items():
                _GLIBC.mallopt(number, ours if _holders else _hosts_value(name, usual))
            if not _holders:
                return_freed_memory()


def _hosts_value(name: str, usual: int) -> int:
    tunable = re.search(rf"glibc\.malloc\.{name}=(\w+)", os.environ.get("GLIBC_TUNABLES", ""))
    text = tunable[1] if tunable else os.environ.get(f"MALLOC_{name.upper()}_", "")
    with suppress(ValueError):
        return min(int(text, 0), 2**31 - 1)
    return usual


def on_kept_heap(work: Callable[[], T]) -> T:
    """Run `work` in glibc's first arena, the only one that can keep blocks above 64 MB.

    A thread that was given another arena hands the work to a companion thread that has the first.
    """
    if not _holders:
        return work()
    if not hasattr(_companions, "pool"):
        _companions.pool = None if _has_first_arena() else _companion()
    return _companions.pool.submit(work).result() if _companions.pool else work()


def _companion() -> ThreadPoolExecutor | None:
    pools = []  # kept alive meanwhile, or the next thread would inherit the same arena
    with suppress(RuntimeError):  # no more threads can be started
        # glibc makes up to 8 arenas for each core, and then deals them out again in turn.
        for _ in range(16 * (1 + (os.cpu_count() or 1))):
            pools.append(ThreadPoolExecutor(1))
            if pools[-1].submit(_has_first_arena).result():
                return pools[-1]
    return None


def _has_first_arena() -> bool:
    if _GLIBC is None:
        return True
    _GLIBC.sbrk.restype = ctypes.c_void_p
    block = ctypes.create_string_buffer(1 << 16)
    return ctypes.addressof(block) < _GLIBC.sbrk(ctypes.c_ssize_t(0))


def return_freed_memory() -> None:
    if _GLIBC:
        _GLIBC.malloc_trim(0)


class Ceiling:
    """Trims the heap above a limit. Gaps between blocks stay resident, and can be a third of it."""

    def __init__(self, most_bytes: float) -> None:
        self._most, self._process = most_bytes, psutil.Process()

    def enforce(self) -> None:
        """Call this several times a second."""
        if self._process.memory_info().rss > self._most:
            return_freed_memory()
            # Work that really needs more would otherwise fault its memory in again and again.
            self._most = max(self._most, _HEADROOM * self._process.memory_info().rss)
