"""Spans at factors that the commands do not offer yet, so that nothing assumes the midpoint."""

import random
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from evaluation import Run
from evaluation.frames.remake import Frames
from evaluation.metrics import METRICS
from evaluation.metrics.base import Metric
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import execute, store
from evaluation.sources import find_sources
from tests.helpers import number_of, numbered, pan, write_video


@pytest.mark.parametrize("seed", range(8))
def test_spans_hold_the_right_frames_at_the_right_times(seed, tmp_path):
    chance = random.Random(seed)
    factor, count, start = chance.randint(2, 7), chance.randint(1, 5), chance.randint(0, 3)
    clip = write_video(tmp_path / "clip.mkv", numbered(start + factor * count + 1))
    (whole,) = find_sources([str(clip)]).sequences
    sequence = replace(whole, factor=factor, available=count, first_frame=start + 1)
    hidden = sequence.frames(limit := chance.randint(1, count))
    spans = list(sequence.spans(hidden))
    assert len(spans) == limit
    assert [frame for span in spans for frame in span.hidden] == hidden
    for span in spans:
        assert (span.start - start) % factor == 0
        numbers = list(map(number_of, span.with_ends(span.truths)))
        assert numbers == list(range(span.start, span.start + factor + 1))
        assert span.times == pytest.approx(np.linspace(0, 1, factor + 1)[1:-1])


def test_a_run_at_factor_4_with_a_temporal_metric(tmp_path, workspace, monkeypatch, cli):
    def change(before, after):
        return float(np.abs(after.astype(int) - before).mean())

    def measure(_span):
        return lambda made: [change(*step) for step in pairwise(made[:-1])]

    described = "step", "Step", "", False, 2, "The change from the frame before."
    monkeypatch.setitem(METRICS, "step", Metric(*described, open=lambda *_: measure))
    truth = pan(9)
    clip = write_video(tmp_path / "clip.mkv", truth)
    plan = make_plan(Request([str(clip)], ["blend"], metrics=["psnr", "step"]))
    plan.sequences = [replace(plan.sequences[0], factor=4, available=2)]
    assert execute(workspace, store(workspace, plan).id).state == "done"

    shown = [
        np.round(truth[n - n % 4] * (1 - n % 4 / 4) + truth[min(n - n % 4 + 4, 8)] * (n % 4 / 4))
        for n in range(9)
    ]
    table, hidden = Run().frames, [1, 2, 3, 5, 6, 7]
    assert table["frame"].tolist() == hidden
    scores = [peak_signal_noise_ratio(truth[n], shown[n].astype(np.uint8)) for n in hidden]
    assert table["psnr"].tolist() == pytest.approx(scores)
    assert table["step"].tolist() == pytest.approx([change(shown[n - 1], shown[n]) for n in hidden])
    assert [row[-1] for row in workspace.scores.triplet_rows(1)] == [0.25, 0.5, 0.75] * 2
    cli("clear-cache")
    assert np.array_equal(Frames(workspace).image(6, 1), shown[7])
    assert np.array_equal(Frames(workspace).image(6, "first"), truth[4])
