"""Keeping freed memory for the next frame.

Note [One heap]: a network allocates gigabytes per frame. By default glibc hands each large block
back to the kernel, and faulting it in again takes as long as the arithmetic. The runtimes' own
pools avoid that, but each keeps its own peak. So they are off, and all share one untrimmed heap.
"""

import ctypes
import platform

import psutil

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = 1, -1, -4, -8
_HEADROOM = 1.2
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def keep_freed_memory() -> None:
    """To be called before threads start, since only the first arena can hold large blocks."""
    if _GLIBC:
        for setting, value in (
            (_MXFAST, 0),
            (_ARENA_MAX, 1),
            (_MMAP_MAX, 0),
            (_TRIM_THRESHOLD, -1),
        ):
            _GLIBC.mallopt(setting, value)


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
