"""This computer: its processor, and the cores and memory that are really free to use."""

import math
import os
import platform
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")
_CONTAINER_LIMIT = _CGROUP / "memory.max"
_QUOTA_FILES = ("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
"""Where cgroups 2 and 1 keep the CPU time that a container may use in each period."""


@cache
def usable_cores() -> int:
    """Count the physical cores, within this process's affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=False) or psutil.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = map(int, " ".join((_CGROUP / n).read_text() for n in names).split())
            if quota > 0:
                limits.append(math.ceil(quota / period))
    return min(limits)


@cache
def total_memory() -> int:
    """Return the machine's memory in bytes, or its container's limit if that is lower."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def usable_memory() -> int:
    """Return the bytes that this process could hold: what it has, and what is free."""
    free, held = psutil.virtual_memory().available, psutil.Process().memory_info().rss
    return min(free + held, total_memory())


@cache
def processor() -> str:
    """Name the CPU, with the instruction sets that decide how INT8 is computed."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.+)", text)
    features = sorted(set(re.findall(r"\b(avx2|avx512f|avx512_vnni|avx_vnni|asimddp)\b", text)))
    title = name[1] if name else platform.processor() or platform.machine()
    return f"{title} ({', '.join(features)})" if features else title
