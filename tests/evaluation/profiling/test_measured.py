"""Which times a recommendation may rest on, and what the Devices page says of the same times."""

import numpy as np
import pytest

from evaluation.profiling.measured import judged_at, measurements
from evaluation.profiling.records import LatencyTest, Timed
from evaluation.profiling.timing.analysis import analyse
from evaluation.profiling.timing.budget import figures_of
from evaluation.profiling.timing.reading import read_log
from evaluation.profiling.timing.subject import Subject
from evaluation.report.latency import joint_verdict, latency_grid
from evaluation.report.operators import profile_grid
from tests.invented import add_latency, network

SMALL, SMALL_INT8 = network("anvil-s"), network("anvil-s", "int8")
TOLD = "--device", "Pixel", "--candidate", "ANVIL-S int8", "--size", "1080p"


@pytest.fixture
def imported(cli, tmp_path):
    def run(text, *told):
        (log := tmp_path / "log.csv").write_text(text)
        done = cli("timing", log, *told, "--import")
        return " ".join((done.out + done.err).split())

    return run


def frames(count, ms=20):
    return "total_ms\n" + f"{ms}\n" * count


def counts(workspace):
    return [len(one.times_ms) for one in measurements(workspace)]


def test_a_budget_holds_only_on_enough_frames():
    said = [figures_of([20] * count, 33.3).outcome for count in (3, 99, 100)]
    assert said == ["seems to hold", "seems to hold", "holds"]
    assert figures_of([90] * 3, 33.3).outcome == "does not hold"


def test_a_short_log_does_not_displace_a_long_one(workspace, imported):
    assert "that takes 100 frames, and it has 3" in imported(frames(3), *TOLD)
    assert counts(workspace) == []
    assert "take the time of anvil-s int8 on Pixel at 1920x1080" in imported(frames(5000), *TOLD)
    assert "is far longer" in imported(frames(120), *TOLD)
    assert counts(workspace) == [5000]
    imported(frames(2000), *TOLD)
    assert counts(workspace) == [2000, 5000]


def test_a_short_test_does_not_displace_a_long_one(workspace):
    add_latency(workspace, [(SMALL, 40)])
    add_latency(workspace, [(SMALL, [10] * 3), (SMALL_INT8, [10] * 3)])
    found = [(one.timed.precision, one.test) for one in measurements(workspace)]
    assert found == [("int8", 2), ("fp32", 1)]


@pytest.mark.parametrize(
    ("told", "reason"),
    [
        (TOLD[:2], "does not say what it timed"),
        (TOLD[:4], "does not say what it timed"),
        (TOLD[2:], "names no device"),
        ((*TOLD[:3], "anvil-s", *TOLD[4:]), "names no precision"),
        (TOLD[4:], "Give the candidate with the frame size"),
    ],
)
def test_an_unused_log_says_why(workspace, imported, told, reason):
    assert reason in imported(frames(100), *told)
    assert counts(workspace) == []


@pytest.mark.parametrize("told", [TOLD[:2], TOLD])
def test_each_candidate_of_a_log_is_judged_by_itself(workspace, imported, told):
    rows = "20,anvil-s int8 at 1920x1080\n90,rife int8 at 1920x1080\n" * 100
    said = imported(f"total_ms,candidate\n{rows}", *told)
    assert "anvil-s int8 at 1920x1080 holds 33.3 ms" in said
    assert "rife int8 at 1920x1080 does not hold" in said
    found = {one.timed.method: np.median(one.times_ms) for one in measurements(workspace)}
    assert found == {"anvil-s": 20, "rife": 90}


def test_each_device_of_a_log_is_judged_by_itself(tmp_path):
    (log := tmp_path / "log.csv").write_text("total_ms,device,is_phone\n20,A,yes\n90,B,no\n")
    read = read_log(log)
    assert list(read.subjects) == [Subject("A", is_phone=True), Subject("B", is_phone=False)]
    assert [one.median_ms for one in analyse(read, 33.3).figures.values()] == [20, 90]


@pytest.mark.parametrize(("budget", "keeps_up"), [(33.3, False), (200, True)])
def test_overlapping_frames_keep_up_only_within_the_budget(tmp_path, budget, keeps_up):
    rows = "".join(f"{186 * n},400\n" for n in range(50))
    (log := tmp_path / "log.csv").write_text(f"elapsed_ms,total_ms\n{rows}")
    (note,) = [note for note in analyse(read_log(log), budget).notes if "every 186.0 ms" in note]
    assert ("can keep up" in note) == keeps_up


def test_a_stored_test_shows_the_figures_of_a_recommendation(workspace, cli):
    add_latency(workspace, [(SMALL, 22)], prepare_ms=19.0)
    add_latency(workspace, [(SMALL_INT8, 20)], prepare_ms=9.0)
    add_latency(workspace, [(SMALL_INT8, 5)], (64, 64), prepare_ms=1.0)
    assert [one.prepare_ms for one in measurements(workspace)] == [1, 9, 9]
    shown = judged_at(workspace, workspace.jobs.get(LatencyTest, 1), 25)
    assert "anvil-s fp32 holds 25 ms on cpu." in joint_verdict(shown)
    whole = "With prealignment, anvil-s fp32 does not hold 25 ms on cpu (median 31.0 ms"
    assert whole in joint_verdict(shown)
    assert latency_grid(shown).rows[0][-1].text == "31.0"
    assert whole in " ".join(cli("latencies", 1, "--budget", 25).out.split())


def test_a_test_without_its_times_keeps_its_own_budget(workspace, cli):
    add_latency(workspace, [(SMALL, 22)], times_ms=[], log="removed.csv")
    said = " ".join(cli("latencies", 1, "--budget", 5).out.split())
    assert "holds 33.3 ms" in said
    assert "only for its own 33.3 ms" in said


def test_rifes_published_shares_stand_only_under_rife():
    profiled, rife = Timed(**vars(SMALL), profile_ms={"Conv": 2.0}), network("rife:360p-flow")
    assert not profile_grid(SMALL, None).rows
    assert len(profile_grid(SMALL, profiled).columns) == 3
    assert [cell.text for cell in profile_grid(rife, None).rows[0]] == ["Convolution", "5.1%"]
    assert len(profile_grid(rife, profiled).columns) == 4
