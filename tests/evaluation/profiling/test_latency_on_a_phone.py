"""Latency through the stand-in adb, whose times are made up."""

from dataclasses import astuple
from importlib.util import find_spec

import pytest

from anvil.devices import find_device
from evaluation.profiling.records import LatencyTest
from evaluation.profiling.timing.reading import read_log
from tests.stand_in import SERIAL, StandIn


@pytest.mark.skipif(not find_spec("onnxruntime_qnn"), reason="the htp extra is not installed")
def test_latency_and_a_sustained_test_on_the_stand_in_phone(cli, workspace, tmp_path, monkeypatch):
    phone = StandIn(tmp_path / "stand-in")
    for name, value in phone.environment.items():
        monkeypatch.setenv(name, value)
    phone.attach("SM8650")
    options = "--methods", "anvil-s", "--size", "48x32", "--device", "htp", "--warm-up", 0

    done = cli("latency", *options, "--precision", "fp32,fp16", "--runs", 2)
    refused, timed = workspace.jobs.get(LatencyTest, 1).candidates
    assert "an NPU has no FP32" in refused.error
    assert timed.times_ms == [12.345, 12.345]  # as the stand-in's profile has them
    assert f"seems to hold 33.3 ms on htp:{SERIAL}" in done.out
    assert "a stand-in or an emulator" in done.out
    assert "no verdict on one" in done.out

    done = cli("latency", *options, "--precision", "fp16", "--sustain", 0.001)
    assert done.status == 0
    assert "filled only" in done.out
    log = read_log(
        workspace.folder / "timings" / workspace.jobs.get(LatencyTest, 2).candidates[0].log
    )
    assert list(log.frames["total_ms"]) == [12.345]
    assert not log.subject.is_phone
    assert log.readings.iloc[-1].tolist() == list(astuple(find_device("htp").readings()))
    assert log.readings.notna().all(axis=None)
    assert "cannot be timed" in cli("latency", *options, "--device", "htp-sim").err
