"""A metric is one entry of the registry, and its values outlive it."""

import numpy as np
import pandas as pd
import pytest

from evaluation import AnvilError, Run, evaluate
from evaluation.metrics import METRICS
from evaluation.metrics.base import Metric, on_any_device
from evaluation.report.export import FORMATS
from tests.helpers import SourceCopy, pan


def largest_error(truth, made):
    return np.abs(truth.astype(int) - made).max()


def metric(column, score=largest_error, **changes):
    described = column, "Largest error", "levels", False, 0, "The largest difference."
    return Metric(*described, open=on_any_device(score), **changes)


@pytest.mark.parametrize("column", ["order", "max-error", "key", "Worst"])
def test_any_name_is_stored_and_read_without_the_metric(column, clip, cli, tmp_path, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setitem(METRICS, column, metric(column))
        summary = evaluate(clip, methods="blend,mv-blend", metrics=column).summary
    frames = pan()
    blends = [np.round(frames[at - 1] / 2 + frames[at + 1] / 2) for at in (1, 3, 5)]
    expected = list(map(largest_error, frames[1::2], blends))
    assert Run().frames.query("method == 'blend'")[column].tolist() == expected
    pd.testing.assert_frame_equal(Run().summary, summary)
    for name, form in FORMATS.items():
        assert cli("export", "-o", tmp_path / f"out{form.suffix}").status == 0, name
    assert "Largest error" in (tmp_path / "out.html").read_text()
    assert cli("pack", "-o", tmp_path / "run.anvilpack").status == 0
    assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    assert Run(2).summary[column].tolist() == summary[column].tolist()
    assert f"there is no metric {column} any more" in cli("resume", 1).err
    assert Run(1).summary[column].tolist() == summary[column].tolist()


@pytest.mark.parametrize("column", ["frame", "failed", "a b", "=1+1", ""])
def test_a_name_that_would_spoil_a_table_is_refused(column):
    with pytest.raises(AnvilError, match="cannot be called"):
        metric(column)


def test_an_edited_metric_is_measured_again_and_never_mixed(clip, cli, workspace, monkeypatch):
    monkeypatch.setitem(METRICS, "mine", metric("mine", lambda *_: 1, code="before"))
    times = evaluate(clip, methods="anvil-s", metrics="mine").frames["time_ms"].tolist()
    workspace.database.query("DELETE FROM scores WHERE triplet = 3")
    monkeypatch.setitem(METRICS, "mine", metric("mine", lambda *_: 2, code="after"))
    assert "the code of its methods or metrics has changed" in cli("resume").err
    assert cli("repeat").status == 0
    assert Run(1).frames["mine"].tolist() == [1, 1]
    assert Run(2).frames["mine"].tolist() == [2, 2, 2]
    assert Run(2).frames["time_ms"].tolist()[:2] == times[:2]  # the frames were not made again


@pytest.mark.slow
def test_edited_code_gives_new_scores_in_the_same_workspace_and_cache(clip, tmp_path):
    source = SourceCopy(tmp_path / "copy")

    def scores():
        source.run("anvil-eval", "run", clip, "--methods", "anvil-s", "--metrics", "psnr,psnr_y")
        return Run().frames

    before = scores()
    luma = "decibels(cv2.norm(error,"
    source.edit("evaluation/metrics/psnr.py", luma, f"1 + {luma}")
    assert scores()["psnr_y"].tolist() == pytest.approx((before["psnr_y"] + 1).tolist())
    source.edit("anvil/models/anvil.py", "(self.out_conv(x),)", "(self.out_conv(x) + 0.5,)")
    assert "has changed since it began" in source.run("anvil-eval", "resume", status=1)
    assert (scores()["psnr"] < 10).all()


def test_an_unknown_level_is_a_clear_error(clip):
    with pytest.raises(AnvilError, match=r"Unknown level 'bogus'\. Choose from: frames"):
        evaluate(clip, methods="blend", metrics="psnr").level("bogus")


def test_a_metric_that_lacks_one_candidates_value_is_said_to_be_unequal(clip, monkeypatch):
    values = iter([np.nan, 1, 1, 1, 1, 1])
    monkeypatch.setitem(METRICS, "mine", metric("mine", lambda *_: next(values)))
    run = evaluate(clip, methods="blend,mv-blend", metrics="mine")
    assert sorted(run.summary["mine_triplets"]) == [2, 3]
    assert any("compare the paired differences, not the means" in notice for notice in run.notices)
