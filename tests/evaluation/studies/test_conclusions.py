"""A study's conclusion follows from what it measured, whatever the workspace held before."""

import math
from itertools import count

import numpy as np
import pandas as pd
import pytest

from anvil.methods.interpolator import Interpolator
from evaluation import evaluate
from evaluation.report.findings import table_grid
from evaluation.studies import STUDIES, experiments, layers, quantisation, turns
from evaluation.studies.lab import decibels
from evaluation.workspace.studies import StudyRecord, Table
from tests.evaluation.studies.test_studies import footage, study  # noqa: F401 (fixtures)
from tests.helpers import pan, write_video

# ruff: noqa: F811

TIMES = ["time_ms", "prepare_ms", "time_ratio"]
METHODS = {"prealign": "mv-blend", "codec": "mv-blend", "motion": "blend,mv-blend"}
METHODS |= {"resolution": "anvil-s,rife"}
SLOW = "layers", "mixed", "resolution"


@pytest.fixture(autouse=True)
def few_rounds(monkeypatch):
    monkeypatch.setattr(turns, "_SECONDS", 0)


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] if x in SLOW else []) for x in STUDIES]
)
@pytest.mark.slow
def test_a_study_finds_the_same_afresh_after_a_run_and_a_second_time(name, study, tmp_path, home):
    size = (656, 32) if name == "resolution" else (96, 64)
    clip = write_video(tmp_path / "pan.mkv", pan(3, size, step=2))
    methods = METHODS.get(name, "anvil-s")
    evaluate(clip, methods=methods, precision="fp32,int8", metrics="psnr")
    found = [study(name, clip, "--methods", methods) for _ in range(2)]
    home.rename(tmp_path / "set aside")
    found.append(study(name, clip, "--methods", methods))

    varying = [
        "run",
        "candidate",
        "sequence_id",
        *TIMES,
        *(["low", "high"] if name == "graph" else []),
    ]
    first, *others = (table.drop(columns=varying, errors="ignore") for table, _ in found)
    for other in others:
        pd.testing.assert_frame_equal(first, other)
    if not set(TIMES) & set(found[0][0]):
        assert len({out.partition("Its graph")[0] for _, out in found}) == 1


def test_graph_times_are_taken_in_turns_and_never_from_stored_scores(footage, study, monkeypatch):
    real, clock, order = Interpolator.run, count(), []

    def under_load(load):
        def run(self, batch):
            order.append(self.method.name)
            cost = {"anvil-s": 10, "anvil-s:unfolded": 20, "anvil-s:concat": 10}[self.method.name]
            return ((outputs, cost * load()) for outputs, _ in real(self, batch))

        monkeypatch.setattr(Interpolator, "run", run)

    under_load(lambda: 50)
    evaluate(footage, methods="anvil-s", precision="fp32", metrics="psnr", limit=1)
    under_load(lambda: 1 + next(clock) / 1000)
    table, out = study("graph", footage, "--methods", "anvil-s", "--limit", 1)
    assert table["time_ratio"].tolist() == pytest.approx([1, 2, 1], abs=0.005)
    assert table["time_ms"].tolist() == pytest.approx([10, 20, 10], rel=0.03)
    assert "folding batch norm changes the time by -50% (95% interval -50% to -50%)" in out
    assert "Adding skips changes the time by no clear amount" in out
    assert all(len(set(names)) == 3 for names in np.reshape(order[-18:], (6, 3)))


def test_prealignment_times_are_never_the_stored_ones(footage, study, monkeypatch):
    for ms in (500, 2):
        monkeypatch.setattr("anvil.motion.pair.ms_since", lambda _, ms=ms: ms)
        table, out = study("prealign", footage, "--methods", "mv-blend", "--limit", 1)
    assert table["prepare_ms"][1:].tolist() == [6] * 5  # the encode, the fit and the warp
    assert "for no clear change in time" in out


def test_equal_scores_are_a_tie(footage, study):
    _, out = study("motion", footage, "--methods", "blend,mv-blend:none")
    assert "This footage: the highest mean PSNR goes to a tie of blend and mv-blend:none" in out


def test_resolution_refuses_footage_that_it_cannot_reduce(cli, footage, workspace):
    status, out, err = cli("study", "resolution", footage)
    assert (status, out, workspace.runs()) == (1, "", [])
    assert "128x96 are too small to be reduced" in err
    assert "over 640x384" in err


@pytest.mark.slow
def test_resolution_counts_only_the_settings_and_sequences_that_are_reduced(tmp_path, study):
    (tmp_path / "clips").mkdir()
    for name, size in (("small", (96, 64)), ("wide", (704, 64))):
        write_video(tmp_path / "clips" / f"{name}.mkv", pan(3, size, step=2))
    table, out = study("resolution", tmp_path / "clips", "--methods", "anvil-s,rife")
    assert set(table["setting"].str.split().str[0]) == {"full", "360p-flow", "360p-frame"}
    assert set(table["triplets"]) == {1}
    assert out.count("of 2 reduced settings") == 2
    assert "would not shrink this footage: 480p-flow, 480p-frame" in out
    assert "too small for every setting to shrink: small" in out


@pytest.fixture
def search(footage, study, workspace, monkeypatch):
    """Search ANVIL-S's first layers, with the change in PSNR scripted by the number kept."""

    def call(in_the_search, in_the_study):
        real_row, real_layers = layers._mixed_row, layers.layers_of

        def scripted(results, survey, precision, kept):
            is_search = results.datasets == survey.results.datasets
            change = (in_the_search if is_search else in_the_study)[len(kept)]
            return real_row(results, survey, precision, kept) | {"change_db": change}

        monkeypatch.setattr(layers, "_mixed_row", scripted)
        monkeypatch.setattr(layers, "layers_of", lambda graph: real_layers(graph)[:4])
        monkeypatch.setattr(layers, "_by_harm_for_cost", lambda _, survey: survey.layers[::-1])
        monkeypatch.setattr(layers, "_SEARCH_SOURCE", "synthetic/speed-sweep")
        monkeypatch.setattr(layers, "_SEARCH_CROP", (64, 48))
        monkeypatch.setattr(layers, "_SEARCH_TRIPLETS", 1)
        table, out = study("mixed", footage, "--methods", "anvil-s", "--limit", 1)
        graphs = workspace.jobs.get(StudyRecord, 1).findings.graphs
        return table, out, [workspace.candidate(id).precision for id in graphs]

    return call


def test_mixed_searches_on_until_the_budget_holds(search):
    table, out, graphs = search([0, 0, 0, 0], [-2.9, -0.1004, -0.05, 0])
    assert graphs == [table["precision"][1]]
    assert table["kept"][1] == "2 layers in FP16"
    assert "the study's footage gives -0.05 dB (no interval), which is within the budget" in out
    assert "The search had to go on with this footage" in out
    assert "not searched" not in out


def test_mixed_says_what_to_change_if_nothing_holds(search):
    _, out, graphs = search([-1, 0, 0, 0], [-2.9, -2, -0.1004, -1])
    assert graphs == []
    assert "has 2 layers in FP16, and gives -0.1004 dB (no interval), which is over" in out
    assert "--budget 0.101" in out
    assert "mixed.onnx" not in out


def test_plain_int8_is_never_handed_out_as_mixed(search):
    _, out, graphs = search([0, 0, 0, 0], [-0.01, 0, 0, 0])
    assert graphs == []
    assert "No layer needs FP16" in out
    assert "mixed.onnx" not in out


def test_no_operator_is_blamed_for_a_gain():
    rows = [{"quantised": "convolutions", "change_db": 0.1}]
    assert (
        quantisation._blame(rows, rows) == "No step lowers it; taken alone, no type costs anything."
    )


def test_a_time_within_its_noise_is_no_saving():
    other = {"time_ratio": 1.25, "low": 0.8, "high": 2, "traffic_mb": 1000}
    said = experiments._saving({"traffic_mb": 997}, other)
    assert said == (
        "changes the time by no clear amount (95% interval -50% to +25%) "
        "and the memory traffic by -0.3%"
    )


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.1, 0.002, 0.2), "+0.10 dB (95% interval +0.002 to +0.20)"),
        ((0.1, -0.002, 0.2), "+0.10 dB (95% interval -0.002 to +0.20)"),
        ((-0.004, -0.0062, -0.002), "-0.004 dB (95% interval -0.006 to -0.002)"),
        ((-1e-12, math.nan, math.nan), "+0.00 dB (no interval)"),
    ],
)
def test_a_change_is_never_rounded_to_zero(numbers, text):
    assert decibels(dict(zip(("change_db", "low", "high"), numbers, strict=True))) == text


def test_a_tables_numbers_stay_on_their_side():
    found = {"change_db": -0.1003, "low": -0.2, "high": -0.001, "budget_db": 0.1}
    found |= {"share_of_work_in_int8": 0.998, "run": 1, "candidate": 1}
    ((change, share),) = table_grid(Table("", [found])).rows
    assert (change.text, change.detail, share.text) == ("-0.1003", "-0.2000 to -0.0010", "99.8%")
