"""This computer: its processor, and the cores and memory that are really free to use."""

import platform
import re
from functools import cache
from pathlib import Path

import loky
import psutil

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


@cache
def usable_cores() -> int:
    """Physical ones, within this process's affinity and its container's quota."""
    return min(loky.cpu_count(), loky.cpu_count(only_physical_cores=True))


@cache
def total_memory() -> int:
    """In bytes: the machine's, or its container's."""
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    total = psutil.virtual_memory().total
    return total if limit == "max" else min(total, int(limit))


def usable_memory() -> int:
    """The bytes that this process could hold: what it has, and what is free."""
    return min(
        psutil.virtual_memory().available + psutil.Process().memory_info().rss, total_memory()
    )


@cache
def processor() -> str:
    """The CPU's name, with the instruction sets that decide how INT8 is computed."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.+)", text)
    features = sorted(set(re.findall(r"\b(avx2|avx512f|avx512_vnni|avx_vnni|asimddp)\b", text)))
    title = name[1] if name else platform.processor() or platform.machine()
    return f"{title} ({', '.join(features)})" if features else title
