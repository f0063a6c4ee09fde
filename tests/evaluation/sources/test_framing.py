"""`resize` and `crop`, against footage that was shrunk and cut beforehand."""

from itertools import pairwise

import cv2
import numpy as np
import pandas as pd
import pytest

from evaluation import AnvilError, Run, evaluate
from evaluation.analysis.results import load_results
from evaluation.frames.remake import Frames
from evaluation.layout import catalogue
from evaluation.records.request import parse_request
from evaluation.runs.plan import make_plan
from evaluation.sources.locations import set_location
from tests import benchmark_trees as trees
from tests.helpers import all_frames, ffmpeg, pan, write_frames, write_video

QUICK = {"methods": "blend", "metrics": "psnr"}
FRAMING = {"resize": "72x48", "crop": "32x24+30+7"}


def by_hand(frames):
    return [cv2.resize(f, (72, 48), interpolation=cv2.INTER_AREA)[7:31, 30:62] for f in frames]


def scores(run):
    assert run.problems == []
    return run.frames["psnr"].tolist()


def plan(*sources, **options):
    return make_plan(parse_request(sources, "blend", **options))


@pytest.mark.parametrize("seed", range(6))
def test_frames_are_shrunk_by_area_and_then_cropped(seed, tmp_path):
    random = np.random.default_rng(seed)
    frames = list(random.integers(0, 256, (3, 72, 96, 3), np.uint8))
    by = int(random.integers(1, 4))
    width, height = random.integers(11, 24, 2)
    left, top = random.integers(0, 96 // by - width + 1), random.integers(0, 72 // by - height + 1)
    options = {"resize": (96 // by, 72 // by), "crop": f"{width}x{height}+{left}+{top}"}
    (sequence,) = plan(write_frames(tmp_path / "noise", frames), **options).sequences
    means = np.reshape(frames, (3, 72 // by, by, 96 // by, by, 3)).mean((2, 4))
    expected = means[:, top : top + height, left : left + width]
    assert np.abs(all_frames(sequence.open()) - expected).max() <= 0.5


def test_streams_remade_frames_and_a_repeat_see_the_same_pixels(clip, tmp_path, workspace, cli):
    choices = QUICK | {"methods": "blend,mv-blend", "compress": "none,h264:30"}
    run = evaluate(clip, **choices, **FRAMING)
    cut = write_video(tmp_path / "cut.mkv", [frame.copy() for frame in by_hand(pan())])
    assert scores(run) == scores(evaluate(cut, **choices, workspace=tmp_path / "other"))
    assert cli("clear-cache").status == 0
    triplet = load_results(workspace, [run.id]).triplets.index[1]
    assert np.array_equal(Frames(workspace).image(triplet, "truth"), by_hand(pan())[3])
    assert cli("repeat", run.id).status == 0
    assert scores(Run(2)) == scores(run)


@pytest.mark.parametrize("is_shrunk", [False, True])
def test_a_tools_result_is_framed_like_the_truth(is_shrunk, clip, tmp_path):
    given = pan()[::2]
    if is_shrunk:
        given = [cv2.resize(frame, (72, 48), interpolation=cv2.INTER_AREA) for frame in given]
    made = [cv2.addWeighted(a, 0.5, b, 0.5, 0) for a, b in pairwise(given)]
    result = write_frames(tmp_path / "made", made)
    run = evaluate(clip, candidates={"tool": result}, **QUICK, **FRAMING)
    framed = [frame[7:31, 30:62] for frame in made] if is_shrunk else by_hand(made)
    expected = list(map(cv2.PSNR, framed, by_hand(pan())[1::2]))
    assert run.frames.query("method == 'tool'")["psnr"].tolist() == pytest.approx(expected)


def test_calibration_is_framed_too_and_keyed_by_its_place(clip, tmp_path):
    other = write_video(tmp_path / "other.mkv", pan(photograph="coffee"))
    int8 = {"calibrate": other, "precision": "int8"}
    here = plan(clip, **int8, **FRAMING).setup.calibration
    assert np.array_equal(all_frames(here.triplets[0].open()), by_hand(pan(photograph="coffee")))
    there = plan(clip, **int8, resize="72x48", crop="32x24+0+0").setup.calibration
    assert here.key != there.key


def test_shapes_are_kept_where_that_is_meant_and_nothing_is_enlarged(tmp_path):
    sizes = {"wide": (96, 64), "upright": (64, 96), "square": (64, 64), "small": (40, 20)}
    for name, size in sizes.items():
        write_frames(tmp_path / "set" / name, pan(3, size))
    run = evaluate(tmp_path / "set", resize="48x32", **QUICK)
    assert run.sequences.set_index("sequence")[["width", "height", "notes"]].T.to_dict("list") == {
        "wide": [48, 32, "Shrunk from 96x64 to 48x32."],
        "upright": [32, 48, "Shrunk from 64x96 to 32x48."],
        "square": [48, 32, "Shrunk from 64x64 to 48x32, which changes its shape."],
        "small": [40, 20, "Not resized, because 48x32 would enlarge it."],
    }
    assert any("smaller than 48x32 is not enlarged" in notice for notice in run.notices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": "192x128"}, "--resize 192x128 would enlarge pan, which is 96x64"),
        ({"resize": "8x0"}, "--resize: 8x0 is below the smallest size"),
        ({"crop": "32x32+65+0"}, r"--crop 32x32\+65\+0 reaches outside pan, which is 96x64\."),
        ({"crop": "32x32+0+8", "resize": "48x32"}, "which is 48x32 once resized"),
    ],
)
def test_framing_that_cannot_be_done_is_refused(options, message, clip):
    with pytest.raises(AnvilError, match=message):
        evaluate(clip, **QUICK, **options)


def test_every_table_names_a_partial_copy_a_crop_and_a_resize(tmp_path, cli):
    source, pack = trees.ucf101(tmp_path / "ucf"), tmp_path / "run.anvilpack"
    framing = "--resize", "24x18", "--crop", "12x12+3+1"
    done = cli("run", source, "--methods", "blend", "--metrics", "psnr", *framing)
    words = "resized to 24x18, cropped to 12x12+3+1"
    assert f"3 / 379 {words}" in done.out
    assert cli("pack", 1, "-o", pack).status == cli("unpack", pack).status == 0
    for run in (1, 2):
        for level in ("frames", "sequences", "summary", "motion", "t"):
            assert cli("export", run, "--level", level, "-o", tmp_path / "t.csv").status == 0
            table = pd.read_csv(tmp_path / "t.csv")
            assert (set(table["resize"]), set(table["crop"])) == ({"24x18"}, {"12x12+3+1"})
            assert table["dataset_partial" if level == "sequences" else "partial"].all()
    for format in ("markdown", "latex", "html"):
        text = cli("export", 2, "--level", "summary", "--format", format).out.replace("\\", "")
        assert words in text
        assert "Partial: not every triplet of ucf101" in text
        assert "ucf101 is not the published set: its frames are 32x24, not 256x256" in text


def test_other_framings_do_not_share_a_table(clip, workspace):
    for options in ({}, {"crop": "32x32+0+0"}, {"crop": "32x32+8+0"}, {"resize": "48x32"}):
        evaluate(clip, **QUICK, **options)
    assert load_results(workspace, [1, 2, 3, 4]).datasets == [
        "footage",
        "footage (32x32+0+0)",
        "footage (32x32+8+0)",
        "footage (resized to 48x32)",
    ]


def test_a_study_frames_the_users_footage_and_not_its_own(clip, cli, workspace):
    framing = "--resize", "72x48", "--crop", "32x24+30+7"
    done = cli("study", "motion", clip, "--methods", "blend,mv-blend", *framing)
    assert done.status == 0, done.err
    sizes = [{s.size(None) for s in workspace.sequences(run).values()} for run in (1, 2)]
    assert sizes == [{(640, 360)}, {(32, 24)}]


TANGO = "ElFuente/Netflix_Tango_4096x2160_60fps_10bit_420.y4m"


@pytest.fixture
def netflix(server, tmp_path, monkeypatch):
    """A 10-bit clip on a server, and its frames by the command that the papers' scripts use."""
    monkeypatch.setitem(catalogue("xiph-netflix"), "scored_size", [32, 18])
    source = write_video(tmp_path / "source.mkv", pan(103, (64, 36), step=1))
    path = tmp_path / TANGO.partition("/")[2]
    ffmpeg("-i", source, "-pix_fmt", "yuv420p10le", "-strict", "-1", path)
    server.files[TANGO] = path.read_bytes()
    set_location("xiph-netflix", server.url)
    pixels = ffmpeg("-i", path, "-pix_fmt", "rgb24", "-vframes", 100, "-f", "rawvideo", "-")
    return np.frombuffer(pixels, np.uint8).reshape(100, 36, 64, 3)


def test_xiph_2k_and_4k_give_the_scores_of_the_papers_script(netflix, server):
    run = evaluate(["xiph-2k/tango", "xiph-4k/tango"], **QUICK)
    expected = []
    for frames in (
        [cv2.resize(frame, (32, 18), interpolation=cv2.INTER_AREA) for frame in netflix],
        netflix[:, 9:-9, 16:-16].copy(),
    ):
        for n in range(1, 98, 2):
            made = np.rint(frames[n - 1] / 2 + frames[n + 1] / 2).astype(np.uint8)
            expected.append(cv2.PSNR(made, frames[n]))
    assert scores(run) == pytest.approx(expected)
    assert server.bytes_sent == 512 + 99 * (6 + 64 * 36 * 3)  # once for both, and no more
    rows = run.summary[["dataset", "scored", "available"]].to_numpy().tolist()
    assert rows == [["xiph-2k", 49, 392], ["xiph-4k", 49, 392]]
    with pytest.raises(AnvilError, match="xiph-2k is scored at factor 2"):
        evaluate("xiph-2k/tango", factor=4, **QUICK)


def test_fetch_takes_only_the_scored_frames_and_a_copy_may_be_partial(
    netflix, server, cli, tmp_path
):
    done = cli("fetch", "xiph-4k/tango", "--yes")
    assert "This downloads 684.9 kB" in done.err
    server.files.clear()
    fetched = scores(evaluate("xiph-2k/tango", limit=2, **QUICK))
    assert cli("fetch", "xiph-2k", "--from", tmp_path).status == 0
    run = evaluate("xiph-2k", limit=2, **QUICK)
    assert scores(run) == fetched
    assert "lacks Netflix_BoxingPractice" in run.notices[0]
