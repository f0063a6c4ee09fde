"""What differs between machines: cores, GPUs and operating systems."""

import os
import subprocess
import sys
import warnings

import psutil
import pytest
import torch

from anvil.devices import cuda, find_device
from anvil.system import machine, processes
from evaluation import evaluate, interpolate

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
TOO_OLD = "GTX 1080 with CUDA capability sm_61 is not compatible with this PyTorch"


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 6),
        ({"cpu.max": "max 100000\n"}, 6),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "10000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 6),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
    ],
)
def test_cores_are_limited_by_affinity_and_quota(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 16 if logical else 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    assert machine.usable_cores.__wrapped__() == cores


@pytest.fixture
def gpu(monkeypatch):
    """A card that torch counts. The function that this returns says what its kernels do."""
    ones = torch.ones

    def behave(allocate):
        def routed(*shape, device=None, **options):
            return allocate(ones(*shape)) if device == "cuda" else ones(*shape, **options)

        monkeypatch.setattr(torch, "ones", routed)

    monkeypatch.setattr(cuda, "_has_driver", lambda: True)
    monkeypatch.setattr(cuda, "_trouble", cuda._trouble.__wrapped__)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    return behave


def without_kernels(_tensor):
    warnings.warn(TOO_OLD, stacklevel=1)
    raise RuntimeError(f"{NO_KERNEL}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1")


def test_auto_takes_a_gpu_only_if_it_computes_rightly(gpu):
    gpu(lambda tensor: tensor)
    assert find_device("auto").name == "cuda"
    gpu(lambda tensor: tensor * 0)
    assert find_device("auto").name == "cpu"


def test_a_gpu_without_kernels_is_passed_over_with_the_reason(gpu, clip, cli, tmp_path):
    evaluate(clip, methods="anvil-s", metrics="psnr", device="cpu")  # exports with the real torch
    gpu(without_kernels)
    run = evaluate(clip, methods="anvil-s", metrics="psnr")
    assert run.state == "done"
    assert set(run.frames["device"]) == {"cpu"}
    for said in (
        " ".join(run.notices),
        " ".join(map(str, interpolate(clip, tmp_path / "out.mp4", method="anvil-s").notices)),
        cli("latency", "--methods", "anvil-s", "--size", "64x64", "--runs", 1).out,
        cli("run", clip, "--device", "cuda").err,
        cli("devices").out,
    ):
        assert NO_KERNEL in said
        assert TOO_OLD in said


def test_a_machine_without_a_gpu_gets_no_notice(clip, monkeypatch):
    monkeypatch.setattr(cuda, "_has_driver", lambda: False)
    assert not any("cuda" in notice for notice in evaluate(clip, methods="anvil-s").notices)


def test_a_worker_has_its_own_process_group():
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = processes.start_python("-c", "import os; print(os.getpgrp())", **streams)
    assert int(process.communicate()[0]) == process.pid


def test_on_windows_a_worker_is_asked_for_with_its_own_process_group(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        patched.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x200, raising=False)
        patched.setattr(subprocess, "CREATE_NO_WINDOW", 0x8000000, raising=False)
        patched.setattr(subprocess, "Popen", lambda _, **options: options)
        options = processes.start_python(stdin=0, stdout=1, stderr=2)
    assert options["creationflags"] == 0x8000200
