"""The pictures that the viewer is sent."""

import cv2
import numpy as np
import pytest

from anvil.errors import AnvilError
from anvil.images import decode_image
from evaluation import evaluate
from evaluation.frames.intermediates import RESIDUAL_GAIN
from evaluation.frames.remake import Frames
from evaluation.frames.views import offered_intermediates, view_png, worst_region
from tests.helpers import mean_error, pan, write_video

FRAMES = pan(3, (192, 128), step=3)
BLEND, MV_BLEND, ANVIL, RIFE = 1, 2, 3, 4


@pytest.fixture
def view(workspace, tmp_path):
    evaluate(
        write_video(tmp_path / "pan.mkv", FRAMES),
        methods="blend,mv-blend,anvil-s,rife",
        metrics="psnr",
    )
    frames = Frames(workspace)
    return lambda *wanted: decode_image(view_png(frames, 1, *wanted)).astype(int)


def test_inputs_errors_and_differences(view):
    assert np.array_equal([view(which, "picture") for which in ("first", "truth", "last")], FRAMES)
    anvil, rife = view(ANVIL, "picture"), view(RIFE, "picture")
    assert np.array_equal(view(ANVIL, "error")[..., 0], np.abs(anvil - FRAMES[1]).max(2))
    assert np.array_equal(view(ANVIL, "error", RIFE)[..., 0], np.abs(anvil - rife).max(2))
    assert view(BLEND, "ssim").mean() > 3 * view(ANVIL, "ssim").mean() > 0


def test_anvils_insides_add_up_to_its_frame(view):
    total = view(ANVIL, "aligned-first") + view(ANVIL, "aligned-last")
    assert np.array_equal(total // 2, view(MV_BLEND, "picture"))
    rebuilt = np.clip(total / 2 + (view(ANVIL, "residual") - 127.5) / RESIDUAL_GAIN, 0, 255)
    assert mean_error(rebuilt, view(ANVIL, "picture")) < 0.4


def test_flow_and_vectors_show_the_pan(view):
    hue = cv2.cvtColor(view(RIFE, "flow").astype(np.uint8), cv2.COLOR_RGB2HSV)[..., 0] * 2.0
    assert np.median(hue) == pytest.approx(180, abs=10)  # leftward is cyan
    vectors = view(ANVIL, "vectors")
    assert (vectors[..., 1] > vectors[..., 0] + 60).sum() > 200


def test_each_method_offers_what_it_has(view, workspace):
    aligned = ["vectors", "aligned-first", "aligned-last"]
    offered = [offered_intermediates(candidate) for candidate in workspace.candidates(1)]
    assert offered == [[], aligned, [*aligned, "residual"], ["flow", "mask"]]
    with pytest.raises(AnvilError, match="no such view"):
        view(RIFE, "residual")


def test_the_worst_region_and_the_most_different_one():
    truth = np.zeros((100, 200, 3), np.uint8)
    first, second = truth.copy(), truth.copy()
    first[10:30, 150:170] = second[10:30, 150:170] = 90
    second[60:80, 20:40] = 50
    assert worst_region(truth, [first, second], 20) == (160, 20)
    assert worst_region(truth, [first, second], 20, spread=True) == (30, 70)
