"""Keeping freed memory for the next frame.

Note [One heap]: a network allocates gigabytes per frame. By default glibc hands each large block
back to the kernel, and faulting it in again takes as long as the arithmetic. The runtimes' own
pools avoid that, but each keeps its own peak. So they are off, and all share one untrimmed heap.
"""

import ctypes
import platform

_MXFAST, _TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = 1, -1, -4, -8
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
