"""Keeping freed memory for the next frame.

Note [One heap]: a network allocates gigabytes per frame. By default glibc hands each large block
back to the kernel, and faulting it in again takes as long as the arithmetic. The runtimes' own
pools avoid that, but each keeps its own peak. So they are off, and all share one untrimmed heap.
"""

import ctypes
import platform
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import psutil

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = 1, -1, -4, -8
T = TypeVar("T")
_HEADROOM = 1.2
_MOST_ARENAS = 256
_companions = threading.local()
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    if _GLIBC:
        for setting, value in (
            (_MXFAST, 0),
            (_ARENA_MAX, 1),
            (_MMAP_MAX, 0),
            (_TRIM_THRESHOLD, -1),
        ):
            _GLIBC.mallopt(setting, value)


def on_kept_heap(work: Callable[[], T]) -> T:
    """Only glibc's first arena can keep large blocks, and threads are dealt out in turn to all that
    existed before `keep_freed_memory`. One that drew another hands its work to a companion."""
    if not hasattr(_companions, "pool"):
        _companions.pool = None if _has_first_arena() else _companion()
    return _companions.pool.submit(work).result() if _companions.pool else work()


def _companion() -> ThreadPoolExecutor | None:
    passed_over = []  # kept alive meanwhile, or the next thread would inherit the same arena
    for _ in range(_MOST_ARENAS):
        pool = ThreadPoolExecutor(1)
        if pool.submit(_has_first_arena).result():
            return pool
        passed_over.append(pool)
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
    """Gaps between blocks in use stay resident, and can be a third of the whole."""

    def __init__(self, most_bytes: float) -> None:
        self._most, self._process = most_bytes, psutil.Process()

    def enforce(self) -> None:
        """To be called several times a second."""
        if self._process.memory_info().rss > self._most:
            return_freed_memory()
            # Work that really needs more would otherwise fault its memory in again and again.
            self._most = max(self._most, _HEADROOM * self._process.memory_info().rss)
