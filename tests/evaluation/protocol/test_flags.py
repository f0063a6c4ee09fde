"""Cuts, repeats and uneven timing."""

import numpy as np
import pytest

from evaluation import evaluate
from evaluation.sources.locations import set_location
from tests.helpers import pan, shared, write_frames, write_video, write_y4m
from tests.videos import soft_telecine

SIZE = 160, 96


def blend(source, **options):
    return evaluate(source, methods="blend", metrics="psnr", **options)


def flagged(run):
    rows = run.frames[run.frames["flags"] != ""]
    return dict(zip(rows["frame"], rows["flags"], strict=True))


@pytest.mark.parametrize(("length", "expected"), [(5, 5), (6, 5), (7, 7)])
def test_exactly_the_triplet_across_a_cut_is_flagged_and_left_out(length, expected, tmp_path):
    frames = pan(length, SIZE) + pan(13 - length, SIZE, photograph="coffee")
    run = blend(write_video(tmp_path / "joined.mp4", frames, "libx264", "yuv420p"))
    assert flagged(run) == {expected: "cut"}
    fair = run.frames.loc[run.frames["frame"] != expected, "psnr"]
    assert run.summary[["psnr", "triplets", "left_out"]].iloc[0].tolist() == pytest.approx(
        [fair.mean(), 5, 1]
    )
    assert run.level("summary", include_flagged=True)["psnr"][0] == pytest.approx(
        run.frames["psnr"].mean()
    )
    assert "1 of 6 triplets are left out of the means: 1 across a cut." in run.notices


@pytest.mark.parametrize("codec", [("ffv1", "bgr0"), ("libx264", "yuv420p")])
def test_repeated_frames(codec, tmp_path):
    frames = pan(9, SIZE)
    frames.insert(3, frames[2])
    assert flagged(blend(write_video(tmp_path / "repeat.mkv", frames, *codec))) == {3: "repeat"}


def test_a_still_clip_has_finite_scores_and_says_why_it_has_no_mean(tmp_path):
    run = blend(write_video(tmp_path / "still.mkv", pan(1) * 5))
    assert flagged(run) == {1: "repeat exact", 3: "repeat exact"}
    assert run.frames["psnr"].tolist() == [100, 100]
    assert np.isnan(run.summary["psnr"][0])
    assert run.level("summary", include_flagged=True)[["psnr", "exact"]].iloc[0].tolist() == [
        100,
        2,
    ]


def test_uneven_timing_but_not_rounded_timestamps(tmp_path):
    times = [0, 33, 67, 100, 200, 233, 267]
    assert flagged(blend(write_video(tmp_path / "vfr.mkv", pan(7), times=times))) == {3: "uneven"}


def test_soft_telecined_film_is_even(tmp_path):
    run = blend(soft_telecine(tmp_path / "film.vob", pan(19, SIZE)))
    assert (len(run.frames), flagged(run)) == (9, {})


def test_a_gap_in_numbered_frames_is_uneven(tmp_path):
    names = [f"{number:04}.png" for number in (1, 2, 3, 4, 8)]
    assert flagged(blend(write_frames(tmp_path / "frames", pan(5), names))) == {3: "uneven"}


def test_on_a_published_benchmark_every_triplet_counts(tmp_path):
    write_y4m(tmp_path / "bus_cif.y4m", pan(4, SIZE) + pan(3, SIZE, photograph="coffee"))
    set_location("xiph", str(tmp_path))
    run = blend("xiph/bus")
    assert flagged(run) == {3: "cut"}
    assert run.summary["psnr"][0] == pytest.approx(run.frames["psnr"].mean())


def test_motion_is_in_pixels_between_the_inputs(tmp_path):
    run = blend(write_video(tmp_path / "pan.mkv", pan(3, (640, 360), step=5)))
    assert run.frames["motion"][0] == pytest.approx(10, abs=0.5)


@pytest.mark.parametrize(
    ("name", "expected"), [("tennis_sif", {89: "cut", 147: "cut"}), ("football_cif", {})]
)
def test_real_cuts_and_real_fast_motion(name, expected):
    assert flagged(blend(shared(f"data/xiph/{name}.mp4"))) == expected
