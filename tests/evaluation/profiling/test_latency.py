"""The operator audit, the profile, and latency."""

import re
import time

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from anvil.devices import CPU
from anvil.devices.base import Engine, Readings
from anvil.errors import AnvilError
from anvil.graphs.audit import audit_graph
from anvil.methods import parse_method
from anvil.methods.interpolator import network_program
from anvil.weights import starter_weights
from evaluation.profiling.audit import audit
from evaluation.profiling.latency import measure
from evaluation.profiling.plan import networks_to_profile, plan_latency_test
from evaluation.profiling.records import LatencyRequest, LatencyTest
from evaluation.profiling.timing.reading import read_log
from evaluation.report.latency import latency_frame, latency_grid
from evaluation.workspace import Workspace

SMALL = "--methods", "anvil-s", "--size", "64x48", "--precision", "fp32", "--device", "cpu"


def audited(method, size=(96, 64), precision="int8"):
    return audit(networks_to_profile([str(method)], [])[0], size, precision)


def parsed(body, signature):
    return onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": 19]> g {signature} {{{body}}}'
    )


@pytest.mark.parametrize(("name", "warps"), [("anvil-s", 0), ("rife", 6), ("ifrnet", 8)])
def test_the_audit_counts_what_torch_does(name, warps):
    network = parse_method(name).network
    module, calls = network_program(network, starter_weights(network)).build(), []
    for layer in module.modules():
        if type(layer) is torch.nn.Conv2d:
            layer.register_forward_hook(
                lambda own, given, made: calls.append([*given, made, *own.parameters()])
            )
    with FlopCounterMode(display=False) as counter:
        module(*torch.zeros(2, 1, 3, 64, 96))

    found = audited(name, (90, 60), "fp16")
    table = found.operators.set_index("operator")
    assert found.padded_size == (96, 64)
    assert table["gflop"][["Conv", "ConvTranspose"]].sum() * 1e9 == pytest.approx(
        counter.get_total_flops()
    )
    assert table["count"]["Conv"] == len(calls)
    assert table["traffic_mb"]["Conv"] * 1e6 == pytest.approx(
        2 * sum(t.numel() for c in calls for t in c)
    )
    assert table["count"].get("GridSample", 0) == warps
    assert table[["gflop", "traffic_mb"]].notna().all(axis=None)
    assert ("GridSample cannot run" in " ".join(found.conclusion())) == bool(warps)


def test_a_reduced_variant_is_audited_at_the_size_that_it_runs_at():
    assert audited("rife:360p-flow", (1920, 1080)).padded_size == (640, 384)


def test_attention_and_layer_norm_in_a_users_graph(tmp_path):
    model = parsed(
        """
        shape = Constant <value_ints = [3, -1]> ()
        gain = Constant <value_floats = [1.0, 1.0, 1.0]> ()
        keys = Reshape(a, shape)
        rows = Transpose(keys)
        queries = LayerNormalization(rows, gain)
        scores = MatMul(queries, keys)
        weights = Softmax(scores)
        mixed = MatMul(weights, rows)
        whole = Shape(b)
        frame = Reshape(mixed, whole)
        """,
        "(float[1,3,16,16] a, float[1,3,16,16] b) => (float[1,3,16,16] frame)",
    )
    onnx.save(model, tmp_path / "mine.onnx")
    found = audited(tmp_path / "mine.onnx", (16, 16))
    attention = found.operators.set_index("operator").loc["Attention"]
    assert attention["count"] == 1
    assert attention["gflop"] * 1e9 == pytest.approx(2 * (2 * 256 * 256 * 3) + 3 * 256 * 256)
    _, htp, apu = found.conclusion()
    assert "published figures: Attention runs out of memory" in htp
    assert "published figures: LayerNormalization falls to the CPU" in apu
    with pytest.raises(AnvilError, match=r"mine: .*fixed at 16x16"):
        audited(tmp_path / "mine.onnx", (32, 32))


def test_what_cannot_be_counted_is_empty_not_zero():
    model = parsed("c = Cos(a) places = NonZero(c)", "(float[4,5] a) => (int64[2,n] places)")
    found = audit_graph(onnx.shape_inference.infer_shapes(model))
    assert [(o.name, o.flops, o.values_moved) for o in found] == [
        ("Cos", None, 40),
        ("NonZero", None, None),
    ]


def test_a_profile_is_this_machines_and_stands_beside_the_published_shares(cli, tmp_path):
    started = time.perf_counter()
    done = cli(
        "audit", "--methods", "rife", "--size", "96x64", "--profile", "--csv", tmp_path / "a.csv"
    )
    elapsed_ms = 1000 * (time.perf_counter() - started)
    assert done.status == 0
    assert "ONNX Runtime's profiler on this machine" in done.out
    table = pd.read_csv(tmp_path / "a.csv")
    groups = table.query("table == 'profile by group'").set_index("group")
    types = table.query("table == 'profile'").set_index("operator")
    warps = types["ms_here"]["GridSample"] / types["ms_here"].sum()
    assert types["share_here"]["GridSample"] == pytest.approx(warps)
    assert groups["rife_htp_published_share"]["Resize"] == 0.266
    assert groups["ms_here"]["Convolution"] == pytest.approx(
        types["ms_here"][["Conv", "ConvTranspose"]].sum()
    )
    assert 0 < types["ms_here"]["GridSample"] < types["ms_here"].sum() < elapsed_ms / 3


def test_one_network_that_cannot_be_had_does_not_lose_the_others(cli):
    done = cli("audit", "--methods", "rife4,anvil-s", "--size", "64x48")
    assert done.status == 1
    assert "anvil-s takes" in done.out
    assert "Error: rife4" in done.err


class Scripted(Engine):
    """Takes the times that it is given, and fails when they run out."""

    def __init__(self, times):
        super().__init__()
        self.times = iter(times)

    def run(self, inputs):
        if (ms := next(self.times, None)) is None:
            raise AnvilError("the cable is out")
        return {}, ms


@pytest.fixture
def scripted(monkeypatch):
    return lambda times: monkeypatch.setattr(type(CPU), "open", lambda *_: Scripted(times))


def test_warm_up_is_kept_apart_from_the_median_and_the_tail(cli, scripted, tmp_path, home):
    times = [float(ms) for ms in np.random.default_rng(0).permutation(100) + 1]
    scripted([900.0, 500.0, *times])
    done = cli(
        "latency",
        *SMALL,
        "--warm-up",
        2,
        "--runs",
        100,
        "--budget",
        95,
        "--csv",
        tmp_path / "l.csv",
    )
    assert done.status == 0
    assert "mostly holds 95 ms on cpu" in done.out
    assert "motion vectors and prealignment" in done.out
    assert "not a phone, so it is no verdict on one" in done.out
    row = pd.read_csv(tmp_path / "l.csv").iloc[0]
    figures = ["first_run_ms", "warm_up_runs", "frames", "median_ms", "p95_ms", "max_ms", "misses"]
    assert list(row[figures]) == [900, 2, 100, 50.5, 95.05, 100, 5]
    assert Workspace(home).jobs.get(LatencyTest).candidates[0].times_ms == times
    assert cli("latencies", 1).out == done.out
    assert "anvil-s at 64x48 on cpu" in cli("latencies").out


@pytest.mark.parametrize(
    ("ms", "warm_up", "runs"), [(10.0, 10, 100), (500.0, 4, 30), (9000.0, 1, 5)]
)
def test_a_slow_network_gets_fewer_runs_and_no_invented_tail(
    cli, scripted, workspace, ms, warm_up, runs
):
    scripted([ms] * 200)
    cli("latency", *SMALL)
    (timed,) = workspace.jobs.get(LatencyTest, 1).candidates
    assert (len(timed.warm_up_ms), len(timed.times_ms)) == (warm_up, runs)
    assert np.isnan([timed.figures.p95_ms, timed.figures.p99_ms]).tolist() == [
        runs < 20,
        runs < 100,
    ]


def test_only_a_phones_time_is_a_verdict_on_a_phone(cli, scripted, monkeypatch):
    scripted([12.8] * 110)
    monkeypatch.setattr(type(CPU), "is_phone", True)
    said = cli("latency", *SMALL).out
    assert "copies and display. The median leaves 20.5 ms for those." in said
    assert "no verdict" not in said


def test_a_fault_keeps_the_times_so_far_and_gives_no_verdict(cli, scripted, workspace):
    scripted([600.0] * 4)
    done = cli("latency", *SMALL, "--warm-up", 1, "--runs", 9)
    assert done.status == 1
    assert "the cable is out" in done.err
    assert " hold" not in done.out.split("- ")[0]
    assert workspace.jobs.get(LatencyTest, 1).candidates[0].times_ms == [600] * 3


def test_the_real_cpu_is_timed_and_emulated_fp16_is_not(cli, workspace):
    started = time.perf_counter()
    done = cli("latency", *SMALL, "--precision", "fp32,fp16", "--runs", 5)
    elapsed_ms = 1000 * (time.perf_counter() - started)
    exact, emulated = workspace.jobs.get(LatencyTest, 1).candidates
    assert 0 < sum(exact.times_ms) < elapsed_ms
    assert (len(exact.times_ms), emulated.times_ms, done.status) == (5, [], 1)
    assert "fp16 on cpu: It cannot be timed" in done.err


def test_a_sustained_test_writes_a_log_with_the_readings(cli, workspace, monkeypatch):
    heat = iter(range(30, 100))
    monkeypatch.setattr(type(CPU), "readings", lambda _: Readings(next(heat), 80))
    started = time.monotonic()
    assert cli("latency", *SMALL, "--sustain", 0.02).status == 0
    elapsed_s = time.monotonic() - started
    (timed,) = workspace.jobs.get(LatencyTest, 1).candidates
    log = read_log(workspace.folder / "timings" / timed.log)
    assert len(log.frames) == timed.figures.frames
    assert not log.subject.is_phone
    assert log.frames["total_ms"].median() == pytest.approx(timed.figures.median_ms)
    assert log.frames["seconds"].is_monotonic_increasing
    busy_s = log.frames["total_ms"][1:].sum() / 1000  # the log's clock starts at its first row
    assert busy_s - 0.01 <= log.frames["seconds"].max() <= elapsed_s
    assert elapsed_s >= 60 * 0.02
    assert log.readings["temperature_c"].max() > 30
    assert "The battery goes from 80% to 80%" in cli("timing").out
    assert "This is not a phone" in cli("timing").out
    assert (timed.is_finished, log.shortfall) == (True, "")


def test_a_cancelled_test_keeps_its_times_and_says_that_it_had_company(workspace, scripted):
    scripted([600.0] * 100)
    request = LatencyRequest("latency", ["anvil-s"], ["fp32"], ["cpu"], (64, 48), 33.3, runs=50)
    jobs = workspace.jobs
    first, other = (jobs.add(plan_latency_test(request)) for _ in range(2))
    with jobs.claim(other):
        measure(
            workspace, first, lambda now: len(now.candidates[0].times_ms) == 2 and jobs.cancel(now)
        )
    stored = jobs.get(LatencyTest, 1)
    assert stored.state == "cancelled"
    assert stored.candidates[0].figures.frames == 3
    assert "Another job" in stored.notices[0].text


@pytest.mark.parametrize("ending", ["cancel", "Ctrl-C", "fault"])
@pytest.mark.parametrize("length", [("--runs", 500), ("--sustain", 30)])
def test_a_test_that_stops_early_never_holds(cli, workspace, scripted, tmp_path, ending, length):
    def times():
        yield from [600.0] * 4
        if ending == "Ctrl-C":
            raise KeyboardInterrupt
        if ending == "cancel":
            workspace.jobs.cancel(workspace.jobs.get(LatencyTest, 1))
            yield from [600.0] * 4

    scripted(times())
    first = cli("latency", *SMALL, "--warm-up", 1, "--budget", 1000, *length)
    again = cli("latencies", 1, "--csv", tmp_path / "l.csv")
    shown = [first, again, *([cli("timing", "--budget", 1000)] if "--sustain" in length else [])]
    assert first.status != 0
    assert all(not re.search("holds? 1000 ms", done.out) for done in shown)
    assert ending == "fault" or all("has no verdict" in done.out for done in shown)
    row = pd.read_csv(tmp_path / "l.csv").iloc[0]
    assert (row["outcome"], row["share_within"]) == ("unfinished", 1)
    assert row["state"] == ("incomplete" if ending == "fault" else "cancelled")
    (cells,) = latency_grid(workspace.jobs.get(LatencyTest, 1)).rows
    assert "good" not in [cell.style for cell in cells]


def test_only_the_candidates_that_reached_their_end_keep_a_verdict(workspace, scripted):
    scripted([600.0] * 100)
    request = LatencyRequest("latency", ["anvil-s", "anvil-m"], ["fp32"], ["cpu"], (64, 48), 1000)
    jobs = workspace.jobs
    test = jobs.add(plan_latency_test(request))
    measure(workspace, test, lambda now: now.candidates[1].times_ms and jobs.cancel(now))
    stored = jobs.get(LatencyTest, 1)
    assert latency_frame([stored])["outcome"].tolist() == ["seems to hold", "unfinished"]
    for timed in stored.candidates:  # as an older release stored them
        timed.is_finished = None
    assert latency_frame([stored])["outcome"].tolist() == ["unfinished"] * 2


def test_a_log_stays_while_its_test_writes_it(cli, workspace, scripted):
    scripted([600.0] * 4)
    cli("latency", *SMALL, "--warm-up", 1, "--sustain", 30)
    test = workspace.jobs.get(LatencyTest, 1)
    name, test.state = test.candidates[0].log, "running"
    with workspace.jobs.claim(test):
        workspace.jobs.save(test)
        assert "is still writing" in cli("timing", "--remove", name).err
    assert cli("timing", "--remove", name).status == 0
    assert "Over time" not in cli("latencies", 1).out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--methods", "blend"], "baseline"),
        (["--methods", "gone.onnx"], "no such file"),
        (["--precision", "fp16"], "emulated"),
        (["--size", "9000x9000"], "4096x2304"),
        (["--runs", 0], "1 to 100,000"),
        (["--sustain", 0], "over 0 minutes"),
        (["--sustain", 1, "--runs", 5], "not both"),
        (["--budget", -1], "budget"),
        (["--weights", "rife=x.pkl"], "no network among the methods"),
    ],
)
def test_bad_choices_are_refused_before_anything_is_stored(cli, home, options, cause):
    done = cli("latency", *SMALL, *options)
    assert done.status == 1
    assert cause in done.err
    assert Workspace(home).jobs.all(LatencyTest) == []
