"""The starter weights, through a whole run, against the scores recorded for them."""

import pandas as pd
import pytest

from evaluation import evaluate
from tests.helpers import shared


def test_the_starter_scores_reproduce():
    expected = pd.read_csv(shared("starter/expected.csv")).set_index(["method", "frame"])["psnr"]
    run = evaluate(shared("data/xiph/foreman_cif.mp4"), metrics="psnr", weights="starter", limit=4)
    scores = run.frames.set_index(["method", "frame"])["psnr"]
    assert set(run.frames["method"]) == set(expected.index.unique("method"))
    assert len(scores) == 24
    assert scores.to_dict() == pytest.approx(expected[scores.index].to_dict(), abs=0.01)
