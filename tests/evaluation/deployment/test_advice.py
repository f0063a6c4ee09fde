"""The rule that recommends a precision, on invented scores and times."""

from dataclasses import replace

import numpy as np
import pytest

from evaluation import AnvilError, Run
from evaluation.analysis.levels import summarise
from evaluation.analysis.results import load_results
from evaluation.deployment.advice import advise_all
from evaluation.deployment.completing import completed_request, completing_runs, lacking
from evaluation.deployment.targets import find_target
from evaluation.metrics.psnr import PSNR
from evaluation.profiling.records import LatencyRequest, LatencyTest, Timed
from evaluation.records.request import Request
from evaluation.report.precisions import every_loss_grid
from evaluation.workspace.studies import Findings, StudyRecord
from tests.invented import add_run, network

MIX = "int8:rife-keep-3"
LOSSES = {"int8": 2, "w8a16": 0.05, MIX: 0.08, "fp16": 0.001}


def invent(workspace, losses, method="rife", **asked):
    """`losses` are in dB, by precision, or by precision, device and SoC."""
    candidates = [network(method)]
    for place in losses:
        precision, device, soc = (place, "cpu", "") if isinstance(place, str) else place
        candidates.append(replace(network(method), precision=precision, device=device, soc=soc))
    exact = np.random.default_rng(0).uniform(25, 40, (16, 1))
    return add_run(workspace, candidates, exact - [0, *losses.values()], [2] * 8, **asked)


def time_on_a_phone(workspace, times, soc="SM8650", is_phone=True):
    about = {"is_phone": is_phone, "hardware": f"Phone, {soc}", "is_finished": True}
    timed = [Timed("rife", precision, "htp:serial", **about) for precision in times]
    for one in timed:
        one.summarise([times[one.precision]] * 5, 33.3)
    request = LatencyRequest("latency", ["rife"], list(times), ["htp"], (1280, 720), 33.3)
    workspace.jobs.add(LatencyTest(request, timed))


def recommended(**choices):
    return Run().precisions(**choices).query("outcome == 'recommended'")["precision"].tolist()


def test_the_first_within_the_limit_is_recommended(workspace, cli):
    invent(workspace, LOSSES | {"int8:only-conv": 0})
    table = Run().precisions()
    assert table["precision"].tolist() == list(LOSSES)
    assert table["psnr_vs_fp32"].tolist() == pytest.approx([-x for x in LOSSES.values()])
    assert table["median_ms"].isna().all()
    found = [recommended(max_loss=limit) for limit in (3, 0.1, 0.01, 0.0001)]
    assert found == [["int8"], ["w8a16"], ["fp16"], []]

    out = cli("precisions").out
    assert "run rife in W8A16. It loses 0.05 dB against FP32" in out
    assert "INT8 loses 2.00 dB" in out
    assert "anvil-eval graph 1 'rife w8a16' --device htp --soc SM8650 --size 640x360 -o" in out
    assert "has not been timed" in out
    assert "The nearest is FP16" in cli("precisions", "--max-loss", 0.0001).out


@pytest.mark.parametrize("limit", [0.1, 0.0001])
def test_a_crop_is_noted_and_is_not_the_size_of_the_file(limit, workspace, cli):
    invent(workspace, LOSSES, crop=(128, 96))
    out = " ".join(cli("precisions", "--max-loss", limit).out.split())
    assert "measured on frames that were cropped to 128x96" in out
    assert ("--size 640x360" in out) == (limit == 0.1)


def test_only_times_from_one_test_on_such_a_phone_decide(workspace):
    invent(workspace, LOSSES)
    times = {"int8": 9, "w8a16": 30, MIX: 20, "fp16": 40}
    time_on_a_phone(workspace, times, is_phone=False)
    time_on_a_phone(workspace, times, soc="SM8750")
    assert recommended() == ["w8a16"]
    assert Run().precisions()["median_ms"].isna().all()
    assert recommended(soc="sm8750") == [MIX]
    time_on_a_phone(workspace, {"fp16": 1}, soc="SM8750")
    assert recommended(soc="SM8750") == ["w8a16"]


def test_the_phone_s_own_scores_count_before_the_cpu_s(workspace):
    on_npus = {("w8a16", "htp-sim", "SM8650"): 0.5, ("int8", "apu-sim", ""): 0}
    invent(workspace, on_npus | {"int8": 2, "w8a16": 0.05, "fp16": 0}, "anvil-s")
    assert recommended() == ["fp16"]
    assert recommended(device="apu") == ["int8"]
    assert recommended(soc="SM7475") == []  # it has no FP16
    outcomes = Run().precisions(device="apu")["outcome"].tolist()
    assert outcomes == ["recommended", "cannot run", "cannot run", "within the limit"]


def test_a_network_that_the_phone_cannot_run_gets_no_recommendation(workspace, cli):
    invent(workspace, LOSSES)
    assert recommended(device="apu") == []
    assert "cannot run rife: flow networks" in cli("precisions", "--device", "apu").out


def test_what_is_lacking_is_scored_for_that_network_and_its_weights(workspace):
    invent(workspace, {"int8": 2}, methods=["blend", "rife"], precisions=["fp32", "int8"], limit=2)
    (advice,) = advise_all(workspace, load_results(workspace, [1]), None, find_target("htp"), 0.1)
    assert lacking(workspace, advice) == ["w8a16", "fp16"]
    mix = workspace.candidates(invent(workspace, {MIX: 0}))[1].id
    workspace.jobs.add(StudyRecord("mixed", Request([]), 0.1, findings=Findings([], [], [], [mix])))
    request = completed_request(advice, lacking(workspace, advice))
    assert request.precisions == ["fp32", *LOSSES]
    assert (request.methods, request.limit) == (["rife"], 2)


def test_only_a_later_run_of_the_same_request_with_more_precisions_completes_a_run(workspace):
    asked = {"methods": ["rife"]}
    invent(workspace, {"int8": 2}, methods=["blend", "rife"])
    invent(workspace, {"int8": 2}, **asked)
    completing = invent(workspace, {"int8": 2, "fp16": 0}, **asked)
    invent(workspace, LOSSES, crop=(128, 96), **asked)
    results = load_results(workspace, [1])
    found = completing_runs(workspace, results, results.candidates[1])
    assert [run.id for run in found] == [completing]


def test_scores_on_different_frames_are_not_set_side_by_side(workspace, cli):
    scores = np.array([[30, 29, 30], [32, 31, 32], [10, 9, np.nan]])
    add_run(workspace, [network("rife", p) for p in ("fp32", "int8", "fp16")], scores, [3])
    results = load_results(workspace, [1])
    grid = every_loss_grid(results, summarise(results, 1), PSNR)
    assert grid.columns[2].detail == "dB on 2 shared triplets"
    assert [(row[2].text, row[-1].text) for row in grid.rows] == [("30.00", "3"), ("31.00", "2")]
    assert "not all scored on the same triplets" in " ".join(cli("precisions").out.split())


def test_a_simulator_names_its_phone(workspace, cli):
    invent(workspace, LOSSES)
    assert cli("precisions", "--device", "htp-sim").out == cli("precisions").out


def test_scores_of_another_make_s_npu_are_made_again_on_the_cpu(workspace):
    invent(
        workspace, {("int8", "htp-sim", "SM8750"): 0}, "anvil-s", devices=["htp-sim"], soc="SM8750"
    )
    (advice,) = advise_all(workspace, load_results(workspace, [1]), None, find_target("apu"), 0.1)
    request = completed_request(advice, lacking(workspace, advice))
    assert request.precisions == ["fp32", "int8", "fp16"]
    assert (request.devices, request.soc) == (["cpu"], None)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"max_loss": 0}, "must be above 0"),
        ({"max_loss": float("nan")}, "max-loss"),
        ({"device": "cpu"}, "kind of phone"),
        ({"soc": "SM1"}, "SoC"),
        ({"device": "apu", "soc": "MT6989"}, "leave out --soc"),
        ({"method": "ifrnet"}, "network of this run"),
    ],
)
def test_bad_choices_are_refused(workspace, choices, message):
    invent(workspace, LOSSES)
    with pytest.raises(AnvilError, match=message):
        Run().precisions(**choices)
