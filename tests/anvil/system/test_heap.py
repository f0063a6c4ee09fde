"""The allocator's settings, each time in a process of its own."""

import os
import platform
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is tuned")

PRELUDE = """
import ctypes, resource, threading
from concurrent.futures import ThreadPoolExecutor
from anvil.system.heap import keep_freed_memory, kept_heap, on_kept_heap

class Info(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "a b c hblks e f g h i j".split()]

libc = ctypes.CDLL(None)
libc.mallinfo2.restype = Info

def is_mapped(megabytes=100):
    before = libc.mallinfo2().hblks
    block = bytes(megabytes << 20)
    return libc.mallinfo2().hblks > before

def on_four_threads(work):
    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda _: (together.wait(), work())[1], range(4)))
"""


def run(script, **variables):
    command = [sys.executable, "-c", PRELUDE + script]
    subprocess.run(command, check=True, env=os.environ | variables)


def test_importing_changes_nothing():
    run("import evaluation.api, anvil.devices.cpu.engines; assert is_mapped()")


def test_the_settings_last_until_the_outermost_block_ends_even_by_an_error():
    run("""
try:
    with kept_heap():
        with kept_heap():
            assert not is_mapped()
        assert not is_mapped()
        raise KeyError
except KeyError:
    assert is_mapped()
""")


def test_one_threads_block_outlasts_anothers():
    run("""
entered, may_leave = threading.Event(), threading.Event()
def hold():
    with kept_heap():
        entered.set()
        may_leave.wait()
thread = threading.Thread(target=hold, daemon=True)
with kept_heap():
    thread.start()
    entered.wait()
assert not is_mapped()
may_leave.set()
thread.join()
assert is_mapped()
""")


def test_a_process_of_our_own_keeps_the_settings_after_a_block():
    run("keep_freed_memory()\nwith kept_heap(): pass\nassert not is_mapped()")


@pytest.mark.parametrize(
    "variables",
    [
        {"MALLOC_MMAP_MAX_": "0"},
        {"GLIBC_TUNABLES": "glibc.malloc.perturb=0:glibc.malloc.mmap_max=0"},
    ],
)
def test_what_the_hosts_environment_asks_for_is_put_back(variables):
    run("with kept_heap(): pass\nassert not is_mapped()", **variables)


def test_the_hosts_later_threads_still_get_arenas_of_their_own():
    run("""
from anvil.system.heap import _has_first_arena
with kept_heap():
    on_four_threads(lambda: on_kept_heap(lambda: bytearray(5000)))
assert not any(on_four_threads(_has_first_arena))
""")


@pytest.mark.parametrize("start", ["keep_freed_memory()", "block = kept_heap(); block.__enter__()"])
def test_freed_memory_is_kept_on_every_thread_of_a_program_that_had_threads_before(start):
    run(f"""
on_four_threads(lambda: bytearray(5000))
{start}
turn = threading.Lock()

def second_faults():
    with turn:
        len(b"x" * (100 << 20))
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        len(b"x" * (100 << 20))
        return resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before

assert max(on_four_threads(lambda: on_kept_heap(second_faults))) < 40  # of 25,600 pages
""")
