"""tOF and PSNR-DIV against published values, and against their definitions written out plainly."""

from itertools import islice

import av
import cv2
import numpy as np
import pytest

from anvil.devices import CPU
from anvil.errors import AnvilError
from anvil.images import decode_image
from evaluation import evaluate
from evaluation.frames.remake import Frames
from evaluation.frames.views import view_png
from evaluation.metrics import METRICS, tof
from evaluation.workspace import Workspace
from tests.helpers import pan, peak_memory, shared, write_video
from tests.plain_metrics import plain_psnr_div, plain_tof, span_of
from tests.spans import span_frames

COLUMNS = ["psnr", "psnr_div", "tof", "ie", "ie_rms"]
FOREMAN = {
    ("blend", 1): [30.6621, 27.0632, 1.29356, 3.6786, 7.4720],
    ("blend", 3): [30.7257, 27.9877, 1.32746, 3.5200, 7.4175],
    ("repeat", 1): [26.6240, 24.5568, 1.81386, 6.0163, 11.8944],
    ("repeat", 3): [26.7926, 24.4771, 1.76658, 5.2879, 11.6657],
}


def test_the_reference_values_on_foreman(tmp_path):
    """Those of PSNR-DIV are from its authors' code."""
    clip = shared("data/xiph/foreman_cif.mp4")
    with av.open(str(clip)) as file:
        frames = [x.to_ndarray(format="rgb24") for x in islice(file.decode(video=0), 5)]
    start = write_video(tmp_path / "foreman.mkv", frames)
    table = evaluate(start, methods="blend,repeat", metrics=COLUMNS).frames
    for place, expected in FOREMAN.items():
        found = table.set_index(["method", "frame"]).loc[place, COLUMNS]
        assert found.tolist() == pytest.approx(expected, abs=0.01), place


@pytest.mark.parametrize("factor", [2, 3, 5])
def test_every_hidden_frame_is_judged_between_the_methods_own_frames(factor):
    random = np.random.default_rng(factor)
    truths = pan(factor + 1, tuple(random.integers(11, 90, 2)))
    made = [np.clip(random.normal(x, 6), 0, 255).astype(np.uint8) for x in truths]  # the ends too
    places = range(1, factor)

    def values(column):
        return METRICS[column].measure(CPU)(span_of(truths))(made)

    errors = [made[at] - truths[at].astype(float) for at in places]
    assert values("ie") == pytest.approx([np.abs(error).mean() for error in errors])
    assert values("ie_rms") == pytest.approx([np.sqrt((error**2).mean()) for error in errors])
    assert values("tof") == pytest.approx([plain_tof(truths, made, at) for at in places], rel=1e-5)
    expected = [plain_psnr_div(truths, made, at) for at in places]
    assert values("psnr_div") == pytest.approx(expected, abs=1e-6)


def test_the_true_flow_is_found_once_for_all_candidates(clip, monkeypatch):
    calls, real = [], tof.farneback
    monkeypatch.setattr(tof, "farneback", lambda *frames: calls.append(1) or real(*frames))
    evaluate(clip, methods="blend,repeat,mv-blend", metrics="tof", factor=3)
    assert len(calls) == 4 * (1 + 3)  # four hidden frames, of the truth and of three candidates


def test_psnr_div_is_empty_where_nothing_moves(clip, workspace):
    run = evaluate(clip, methods="blend,repeat", metrics="psnr_div,tof", factor=3)
    empty = run.frames[run.frames["psnr_div"].isna()]
    assert empty[["method", "frame"]].to_numpy().tolist() == [["repeat", 1], ["repeat", 4]]
    assert run.frames["tof"].notna().all()
    assert workspace.run(1).state == "done"
    assert any("PSNR-DIV is undefined" in x and "2 of repeat" in x for x in run.notices)
    with pytest.raises(AnvilError, match="undefined where a made frame equals the next"):
        view_png(Frames(workspace), 1, 2, "psnr_div")


def test_a_still_a_fade_and_an_exact_frame():
    def value(column, frames):
        return METRICS[column].measure(CPU)(span_of(frames))(frames)[0]

    fade = [np.full((40, 40, 3), level, np.uint8) for level in (0, 100, 200)]
    assert np.isnan(value("psnr_div", pan(1) * 3))
    assert np.isnan(value("psnr_div", fade))
    assert value("psnr_div", pan(3)) == 100
    assert value("tof", pan(3)) == 0


def test_the_maps_show_what_was_scored(tmp_path, workspace):
    clip = write_video(tmp_path / "pan.mkv", pan(5, step=1))
    table = evaluate(clip, methods="blend", metrics="tof,flicker,psnr_div", factor=4).frames
    frames = Frames(workspace)
    for triplet, row in enumerate(table.to_dict("records"), 1):
        maps = {}
        for column in ("tof", "flicker", "psnr_div"):
            step = METRICS[column].error_map.full / 255
            maps[column] = decode_image(view_png(frames, triplet, 1, column))[..., 0] * step
        assert maps["tof"].mean() == pytest.approx(row["tof"], abs=0.02)
        assert maps["flicker"].mean() == pytest.approx(row["flicker"], abs=0.02)
        # The score divides the same squared errors by the pixels that count, which are fewer.
        counted = np.square(maps["psnr_div"]).sum() / (255**2 / 10 ** (row["psnr_div"] / 10))
        assert counted == pytest.approx(round(counted), abs=1e-6)
        assert np.count_nonzero(maps["psnr_div"]) <= counted < maps["psnr_div"].size


def test_compressed_inputs_count_as_the_candidates_own_ends(clip, workspace):
    run = evaluate(clip, methods="repeat", metrics="tof,psnr_div", compress="h264:40", limit=1)
    (row,), frames = run.frames.to_dict("records"), Frames(workspace)
    truths, made = span_frames(frames, 1, "truth"), span_frames(frames, 1, 1)
    assert not np.array_equal(made[-1], truths[-1])
    assert row["tof"] == pytest.approx(plain_tof(truths, made, 1), rel=1e-5)
    assert row["psnr_div"] == pytest.approx(plain_psnr_div(truths, made, 1), abs=1e-6)
    drawn = decode_image(view_png(frames, 1, 1, "tof")) / 255 * METRICS["tof"].error_map.full
    assert drawn.mean() == pytest.approx(row["tof"], abs=0.02)


@pytest.mark.slow
def test_memory_is_flat_over_a_clip_ten_times_as_long(tmp_path, alexnet):
    """Each triplet's shared work takes megabytes, so keeping it would show."""
    peaks, picture = [], pan(1, (384, 256))[0]
    options = "--methods", "blend", "--metrics", "tof,flicker,psnr_div,lpips_alex"
    for count in (3, 13, 121):  # the first run exports AlexNet, which takes memory of its own
        frames = [np.roll(picture, 2 * index, 1) for index in range(count)]
        peaks.append(peak_memory("run", write_video(tmp_path / f"{count}.mkv", frames), *options))
    assert peaks[2] < 1.15 * peaks[1]


def test_an_imported_results_passed_through_frames_count_also_in_a_pack(cli, tmp_path, workspace):
    truths = [frame // 2 for frame in pan(5)]
    # Made frames that equal the truth would be refused, so these are a pixel off.
    steady = [np.roll(frame, at % 2, 0) for at, frame in enumerate(truths)]
    pulsing = [x if at % 2 else cv2.GaussianBlur(x, (0, 0), 0.7) for at, x in enumerate(steady)]
    results = {
        name: write_video(tmp_path / f"{name}.mkv", frames)
        for name, frames in (("steady", steady), ("pulsing", pulsing))
    }
    truth = write_video(tmp_path / "truth.mkv", truths)
    table = evaluate(truth, methods=[], candidates=results, metrics="psnr,ssim,flicker").frames
    means = table.groupby("method")[["psnr", "flicker"]].mean()
    assert means["psnr"]["steady"] == means["psnr"]["pulsing"]
    assert means["flicker"]["steady"] < 0.3
    assert means["flicker"]["pulsing"] > 2

    assert cli("pack", "-o", tmp_path / "run.anvilpack").status == 0
    other = Workspace(tmp_path / "other")
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("ANVIL_EVAL_HOME", str(other.folder))
        assert cli("unpack", tmp_path / "run.anvilpack").status == 0
    for frames in (Frames(workspace), Frames(other)):
        drawn = decode_image(view_png(frames, 1, 2, "flicker"))
        scored = table.query("method == 'pulsing'")["flicker"].iloc[0]
        full = METRICS["flicker"].error_map.full
        assert drawn.mean() / 255 * full == pytest.approx(scored, abs=0.02)
        assert decode_image(view_png(frames, 1, 2, "ssim")).any()
