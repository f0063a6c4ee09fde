"""Mistakes that would otherwise give a believable wrong answer, and habits that are no mistakes."""

import argparse
import collections
import shutil
import sys

import numpy as np
import pytest
import torch

from evaluation import AnvilError, evaluate
from evaluation.analysis.caveats import caveats
from evaluation.analysis.comparisons import verdict
from evaluation.analysis.results import load_results
from tests.helpers import pan, write_frames


def forwards(first, last, t):
    return first * (1 - t) + last * t


def backwards(first, last, t):
    return forwards(last, first, t)


def timeless(first, last, t):
    return (first + last) / 2


def test_a_wrong_sense_of_time_fails_alone_and_only_where_it_matters(clip):
    script = "import sys; from PIL import Image as I; _, a, b, c, t = sys.argv; "
    script += "I.blend(I.open(a), I.open(b), float(t)).save(c)"
    tools = {"swapped": [sys.executable, "-c", script, "{last}", "{first}", "{output}", "{t}"]}
    choices = {"methods": [forwards, backwards, timeless], "metrics": "psnr", "limit": 1}
    assert evaluate(clip, **choices).problems == []
    run = evaluate(clip, factor=3, tools=tools, **choices)
    assert set(run.frames["method"]) == {"forwards"}
    reasons = {problem.split()[0]: problem for problem in run.problems}
    assert "runs backwards" in reasons["backwards"]
    assert "runs backwards" in reasons["swapped"]
    assert "does not depend on t" in reasons["timeless"]


class Mixer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.share = torch.nn.Parameter(torch.tensor(0.1))

    def forward(self, first, last):
        return forwards(first, last, self.share)


def test_a_training_checkpoint_loads_and_one_with_objects_names_them(clip, tmp_path):
    saved = {
        "state_dict": {"share": torch.tensor(0.5)},
        "best": np.float64(33),
        "curve": np.ones(3),
    }
    torch.save(saved | {"args": argparse.Namespace(lr=0.1)}, path := tmp_path / "best.pth")
    choices = {"methods": {"blend": "blend", "mine": Mixer()}, "weights": {"mine": path}}
    blend, mine = evaluate(clip, metrics="psnr", **choices).summary["psnr"]
    assert mine == pytest.approx(blend, abs=0.02)
    torch.save(saved | {"history": collections.deque()}, path)
    with pytest.raises(AnvilError, match=r"holds a collections\.deque.*Save the weights alone"):
        evaluate(clip, **choices)


def test_a_method_that_fails_on_some_frames_does_not_lead(clip, workspace):
    third = torch.from_numpy(pan(7)[2]).permute(2, 0, 1)[None] / 255

    def choosy(first, last):
        fails = first.shape == third.shape and torch.allclose(first, third)
        return (first + last) / 2 + (torch.nan if fails else 0)

    run = evaluate(clip, methods=["repeat", choosy], metrics="psnr")
    assert run.summary["psnr"].is_monotonic_increasing
    results = load_results(workspace, [run.id])
    assert verdict(results, results.metrics[0]).startswith("Only repeat made every frame.")


def test_runs_at_different_factors_never_share_a_table(clip, workspace):
    ids = [evaluate(clip, methods="blend", metrics="psnr", factor=n).id for n in (5, 2)]
    results = load_results(workspace, ids)
    assert results.datasets == ["footage (factor 5)", "footage (factor 2)"]
    assert not any("midpoint" in str(notice) for notice in caveats(results))


def test_a_short_vimeo_list_is_not_the_published_set_and_two_trees_are_not_pooled(tmp_path):
    write_frames(tmp_path / "a" / "sequences" / "00001" / "0001", pan(4), "im{}.png")
    (tmp_path / "a" / "tri_testlist.txt").write_text("00001/0001")
    run = evaluate(tmp_path / "a", methods="blend", metrics="psnr")
    assert any("not the published set: its list has 1 " in notice for notice in run.notices)
    with pytest.raises(AnvilError, match="vimeo90k is there twice"):
        evaluate([tmp_path / "a", shutil.copytree(tmp_path / "a", tmp_path / "b")])
