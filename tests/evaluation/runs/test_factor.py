"""Runs at other factors than 2."""

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from evaluation import AnvilError, Run, evaluate
from evaluation.analysis.paired import compare
from evaluation.sources import find_sources
from evaluation.sources.factor import at_factor
from tests.helpers import pan, peak_memory, write_frames, write_video

QUICK = {"metrics": "psnr", "weights": "starter"}


def test_every_frame_between_the_inputs_is_scored_at_its_time(tmp_path, cli):
    frames = pan(13)
    clip = write_video(tmp_path / "pan.mkv", frames)
    done = cli("run", clip, "--factor", 5, "--methods", "repeat,blend", "--metrics", "psnr")
    assert done.status == 0
    assert "8 frames" in done.out
    table = Run().frames.set_index(["method", "frame"])
    assert sorted(table.loc["blend"].index) == [1, 2, 3, 4, 6, 7, 8, 9]
    for (method, frame), row in table.iterrows():
        start, t = frame // 5 * 5, frame % 5 / 5
        weight = t if method == "blend" else 0
        made = np.rint(frames[start] * (1.0 - weight) + frames[start + 5] * float(weight))
        expected = peak_signal_noise_ratio(frames[frame], made.astype(np.uint8))
        assert (row["t"], row["t_rule"], row["partial"]) == (t, "direct", False)
        assert row["psnr"] == pytest.approx(expected, abs=1e-6)
    assert Run().summary["available"].tolist() == [8, 8]
    means = table.groupby(["t", "method"])["psnr"].mean()
    assert Run().level("t").set_index(["t", "method"])["psnr"].to_dict() == means.to_dict()


def test_the_limit_counts_spans(tmp_path):
    clip = write_video(tmp_path / "pan.mkv", pan(17))
    run = evaluate(clip, methods="blend", factor=4, limit=2, **QUICK)
    assert run.frames["frame"].tolist() == [1, 2, 3, 13, 14, 15]
    assert run.frames["partial"].all()


def test_a_part_of_a_clip_keeps_its_bounds():
    found = find_sources(["sample"])
    for before, after in zip(found.sequences, at_factor(found, 3).sequences, strict=True):
        assert after.inputs[0] == before.inputs[0]
        assert 0 <= before.inputs[-1] - after.inputs[-1] < 3


def test_each_row_says_how_its_time_was_reached(tmp_path):
    clip = write_video(tmp_path / "pan.mkv", pan(13, (48, 32)))
    methods = "mv-blend,minterpolate,anvil-s,anvil-s:none"
    run = evaluate(clip, methods=methods, factor=12, **QUICK)
    rules = run.frames.pivot(index="frame", columns="method", values="t_rule")
    halved = ["nearest"] * 2 + ["recursive"] + ["nearest"] * 2
    for method in "minterpolate", "anvil-s:none":
        assert rules[method].tolist() == [*halved, "direct", *halved]
    assert (rules[["mv-blend", "anvil-s"]] == "direct").all(axis=None)
    assert any("minterpolate, anvil-s:none" in note and "1/32" in note for note in run.notices)


@pytest.mark.parametrize("factor", [4, 5])
def test_refined_prealignment_beats_blending_at_every_time_on_rigid_scenes(factor):
    scenes = ["synthetic/slow-pan-grain", "synthetic/large-rigid-motion"]
    run = evaluate(scenes, methods="blend,mv-blend:refined", factor=factor, **QUICK)
    scores = run.frames.pivot_table("psnr", ["sequence", "t"], "method")
    assert len(scores) == 2 * (factor - 1)
    assert (scores["mv-blend:refined"] > scores["blend"]).all()


def test_a_cut_or_a_repeat_flags_its_whole_span_and_steady_motion_flags_none(tmp_path):
    frames = [*pan(19, step=1), *pan(14, step=1, photograph="coffee")]
    frames[27] = frames[26]
    run = evaluate(write_video(tmp_path / "cut.mkv", frames), methods="blend", factor=8, **QUICK)
    flags = run.frames.groupby(run.frames["frame"] // 8)["flags"].unique()
    assert list(map(list, flags)) == [[""], [""], ["cut"], ["repeat"]]
    triplets = evaluate(tmp_path / "cut.mkv", methods="blend", **QUICK).frames
    assert run.frames["motion"][0] == pytest.approx(triplets["motion"][:4].sum(), rel=0.03)


def test_the_frames_of_a_span_are_no_independent_evidence():
    random, times = np.random.default_rng(0), np.tile(np.arange(1, 8) / 8, 6)
    covered = []
    for _ in range(1000):
        differences = np.repeat(random.normal(size=6), 7) + random.normal(0, 0.1, 42)
        gap = compare(differences, np.zeros(42), np.zeros(42), 1, times)
        covered.append(not gap.is_clear)
    assert 0.93 < np.mean(covered) < 0.985
    assert np.isnan(compare(differences[:14], np.zeros(14), np.zeros(14), 1, times[:14]).low)


@pytest.mark.parametrize("factor", [-2, 0, 1, 33])
def test_a_factor_out_of_range_is_refused(factor, clip):
    with pytest.raises(AnvilError, match=f"--factor is {factor}; it must be from 2 to 32"):
        evaluate(clip, factor=factor)


def test_footage_that_is_shorter_than_a_span_is_named(tmp_path):
    short, long = (write_video(tmp_path / f"{n}.mkv", pan(n)) for n in (4, 5))
    with pytest.raises(AnvilError, match="4: too short, since --factor 4 needs 5 frames"):
        evaluate(short, factor=4)
    run = evaluate([short, long], methods="blend", factor=4, **QUICK)
    assert set(run.frames["sequence"]) == {"5"}
    assert any(note.startswith("Left out") and note.endswith(": 4.") for note in run.notices)


def test_calibration_footage_is_read_at_the_same_factor(tmp_path, workspace):
    clip, other = (write_video(tmp_path / f"{n}.mkv", pan(n, step=n // 4)) for n in (5, 9))
    evaluate(clip, methods="anvil-s", precision="int8", factor=4, calibrate=other, **QUICK)
    spans = workspace.run().setup.calibration.triplets
    assert [span.frames() for span in spans] == [[1, 2, 3], [5, 6, 7]]


@pytest.mark.slow
def test_factor_32_on_4k_frames_stays_within_12_gb(tmp_path):
    picture = np.tile(pan(1, (480, 270))[0], (8, 9, 1))
    write_frames(tmp_path / "4k", (picture[:, n : n + 3840] for n in range(97)), "{}.bmp")
    choices = "--methods", "blend,mv-blend:refined,repeat", "--metrics", "psnr"
    assert peak_memory("run", tmp_path / "4k", "--factor", 32, *choices) < 12e6
