"""A metric is one entry of the registry, and its values outlive it."""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from evaluation import AnvilError, Run, evaluate
from evaluation.metrics import METRICS
from evaluation.metrics.base import Metric, on_any_device
from evaluation.report.export import FORMATS
from tests.helpers import ROOT, pan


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
    assert f"There is no metric {column} any more" in cli("resume", 1).err
    assert Run(1).summary[column].tolist() == summary[column].tolist()


@pytest.mark.parametrize("column", ["frame", "failed", "a b", "=1+1", ""])
def test_a_name_that_would_spoil_a_table_is_refused(column):
    with pytest.raises(AnvilError, match="cannot be called"):
        metric(column)


def test_a_resumed_run_never_mixes_two_versions_of_a_metric(clip, cli, workspace, monkeypatch):
    monkeypatch.setitem(METRICS, "mine", metric("mine", lambda *_: 1, code="before"))
    times = evaluate(clip, methods="anvil-s", metrics="mine").frames["time_ms"].tolist()
    workspace.database.query("DELETE FROM scores WHERE triplet = 3")
    monkeypatch.setitem(METRICS, "mine", metric("mine", lambda *_: 2, code="after"))
    assert cli("resume").status == 0
    assert Run().frames["mine"].tolist() == [2, 2, 2]
    assert Run().frames["time_ms"].tolist()[:2] == times[:2]  # the frames were not made again


def test_edited_code_gives_new_scores(clip, tmp_path, workspace):
    """In one workspace and with one cache, both for a new run and for one that is resumed."""
    copy = tmp_path / "copy"
    for name in ("anvil", "evaluation", "datasets"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))

    def command(*words):
        program = sys.executable, "-c", "from evaluation.cli import main; main()"
        subprocess.run([*program, *words], cwd=copy, check=True, capture_output=True)
        return Run().frames

    def edit(path, old, new):
        text = (copy / path).read_text()
        assert text.count(old) == 1
        (copy / path).write_text(text.replace(old, new))

    run = "run", clip, "--methods", "blend", "--metrics", "psnr,psnr_y"
    before = command(*run)
    edit(
        "evaluation/metrics/psnr.py",
        "return _decibels(cv2.norm(error,",
        "return 1 + _decibels(cv2.norm(error,",
    )
    assert command(*run)["psnr_y"].tolist() == pytest.approx((before["psnr_y"] + 1).tolist())
    edit("anvil/methods/baselines.py", "cv2.addWeighted(first,", "cv2.addWeighted(first // 2,")
    assert (command("resume")["psnr"] < before["psnr"] - 3).all()


def test_an_unknown_level_is_a_clear_error(clip):
    with pytest.raises(AnvilError, match=r"Unknown level 'bogus'\. Choose from: frames"):
        evaluate(clip, methods="blend", metrics="psnr").level("bogus")
