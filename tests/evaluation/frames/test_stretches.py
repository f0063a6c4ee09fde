"""Consecutive frames, against the clip itself and blends worked out here."""

import shutil

import numpy as np

from evaluation import evaluate
from evaluation.frames.remake import Frames
from evaluation.frames.stretches import choose_stretch, span_frames, stretch_frames
from tests.helpers import pan, write_video

CLIP = np.array(pan(13, (64, 48), step=2))
BLEND = 1


def blended(clip, factor):
    """The video that `blend` gives, before rounding."""
    times = np.arange(len(clip))
    before = times // factor * factor
    after, t = np.minimum(before + factor, len(clip) - 1), (times % factor / factor)
    return clip[before] + t[:, None, None, None] * (clip[after] - clip[before].astype(float))


def test_a_limited_run_gives_spans_that_it_never_scored(workspace, tmp_path):
    evaluate(write_video(tmp_path / "pan.mkv", CLIP), methods="blend", metrics="psnr", limit=2)
    frames = Frames(workspace)
    stretch = choose_stretch(frames, 1, ["truth", BLEND], 100)
    assert (stretch.numbers, stretch.note) == (range(13), "")
    for _ in range(2):  # made, then from the store alone
        assert np.array_equal(list(stretch_frames(frames, stretch, "truth")), CLIP)
        made = np.array(list(stretch_frames(frames, stretch, BLEND)))
        assert np.abs(made - blended(CLIP, 2)).max() <= 0.5
        (tmp_path / "pan.mkv").unlink(missing_ok=True)
    assert np.array_equal(span_frames(frames, 2, BLEND), made[10:])
    assert choose_stretch(frames, 2, [BLEND], 6).numbers == range(8, 13)


def test_scored_frames_are_made_again(workspace, tmp_path):
    evaluate(write_video(tmp_path / "pan.mkv", CLIP), methods="blend", metrics="psnr", limit=3)
    shutil.rmtree(workspace.frames.cache_folder)
    frames = Frames(workspace)
    made = list(stretch_frames(frames, choose_stretch(frames, 2, [BLEND], 13), BLEND))
    assert np.abs(made - blended(CLIP, 2)).max() <= 0.5
