"""Consecutive frames, against the clip itself and blends worked out here."""

import shutil
import zipfile

import numpy as np
import pytest

from anvil.devices.base import Device
from anvil.errors import AnvilError
from evaluation import evaluate
from evaluation.frames import remake
from evaluation.frames.remake import Frames, decoded
from evaluation.frames.stretches import Playhead, choose_stretch, stretch_frames
from evaluation.frames.views import view_png
from evaluation.packs.opening import open_pack_file
from evaluation.packs.writing import write_pack
from evaluation.sources.sequence import Sequence
from evaluation.workspace import Workspace
from evaluation.workspace.frames import ENDS, SOURCE_FRAMES
from tests.helpers import pan, write_video
from tests.spans import span_frames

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


def packed_and_opened(workspace, folder, limit=None):
    assert write_pack(workspace, 1, folder / "run.anvilpack", limit).problems == []
    other = Workspace(folder / "other")
    open_pack_file(other, folder / "run.anvilpack", lambda results: None)
    return Frames(other), zipfile.ZipFile(folder / "run.anvilpack").namelist()


def test_a_pack_holds_each_spans_inputs_once_and_loops_what_it_has(workspace, tmp_path):
    evaluate(write_video(tmp_path / "pan.mkv", CLIP), methods="blend", metrics="psnr", factor=4)
    shutil.rmtree(workspace.frames.cache_folder)
    frames, names = packed_and_opened(workspace, tmp_path, limit=2)
    assert sum(name.endswith(".png") for name in names) == 2 * (2 + 3 + 3)
    assert np.array_equal([frames.image(8, which) for which in SOURCE_FRAMES], CLIP[8::2])
    (tmp_path / "again").mkdir()
    write_pack(frames.workspace, 1, tmp_path / "again" / "run.anvilpack")
    assert zipfile.ZipFile(tmp_path / "again" / "run.anvilpack").namelist() == names
    stretch = choose_stretch(frames, 8, ["truth", BLEND], 13)
    assert stretch.numbers == range(8, 13)
    assert "Only 5 consecutive frames are stored" in stretch.note
    assert np.abs(list(stretch_frames(frames, stretch, BLEND)) - blended(CLIP, 4)[8:]).max() <= 0.5
    with pytest.raises(AnvilError, match="not stored"):
        choose_stretch(frames, 5, ["truth", BLEND], 13)


def test_compressed_inputs_are_passed_through_and_packed(workspace, tmp_path):
    clip = write_video(tmp_path / "pan.mkv", CLIP)
    evaluate(clip, methods="blend", metrics="psnr", factor=3, compress="h264:40")
    here = Frames(workspace)
    for frames in (here, packed_and_opened(workspace, tmp_path)[0]):
        stretch = choose_stretch(frames, 1, ["truth", BLEND], 13)
        video = np.array(list(stretch_frames(frames, stretch, BLEND)))
        assert np.abs(video - blended(video, 3)).max() <= 0.5  # so these are the inputs that it had
        assert np.abs(video[::3] - CLIP[::3].astype(int)).mean() > 2
        assert np.array_equal(list(stretch_frames(frames, stretch, "truth")), CLIP)


def test_frames_that_only_a_run_can_make_are_never_made_by_looking(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr(Device, "is_phone", True)
    evaluate(write_video(tmp_path / "pan.mkv", CLIP), methods="blend", metrics="psnr", limit=4)
    monkeypatch.setattr(remake, "open_candidate", None)
    frames = Frames(workspace)
    stretch = choose_stretch(frames, 2, ["truth", BLEND], 13)
    assert stretch.numbers == range(4, 9)  # of the spans 0, 2, 3 and 5
    assert "made only by a run" in stretch.note
    assert np.abs(list(stretch_frames(frames, stretch, BLEND)) - blended(CLIP, 2)[4:9]).max() <= 0.5


def test_halved_frames_are_made_again_as_they_were_scored(workspace, tmp_path):
    clip = write_video(tmp_path / "pan.mkv", CLIP[:5])
    evaluate(clip, methods="rife,mv-blend", metrics="psnr", factor=4, device="cpu")
    scored = [[Frames(workspace).image(id, one) for id in (1, 2, 3)] for one in (1, 2)]
    shutil.rmtree(workspace.frames.cache_folder)
    frames = Frames(workspace)
    assert np.array_equal(span_frames(frames, 2, 1)[1:-1], scored[0])
    first, last = (decoded(view_png(frames, 1, 2, f"aligned-{end}")) for end in ENDS)
    assert np.abs(0.75 * first + 0.25 * last - scored[1][0]).max() <= 1
    assert decoded(view_png(frames, 1, 1, "flow")).shape == CLIP[0].shape


def test_frames_asked_for_one_by_one_read_the_footage_once(workspace, tmp_path, monkeypatch):
    evaluate(write_video(tmp_path / "pan.mkv", CLIP), methods="blend", metrics="psnr", limit=1)
    frames, playhead, opened, open = Frames(workspace), Playhead(), [], Sequence.open
    monkeypatch.setattr(Sequence, "open", lambda self: opened.append(self) or open(self))
    numbers = [0, 1, 2, 5, 6, 12]
    got = [decoded(playhead.png(frames, 1, "truth", range(number, 13))) for number in numbers]
    assert np.array_equal(got, CLIP[numbers])
    assert len(opened) == 1


def test_an_import_passes_its_own_inputs_through(workspace, tmp_path, cli):
    theirs = np.clip(blended(CLIP, 2).round() + 2, 0, 255).astype(np.uint8)
    truth, result = write_video(tmp_path / "a.mkv", CLIP), write_video(tmp_path / "b.mkv", theirs)
    options = "--metrics", "psnr", "--limit", 4
    assert cli("score", "--truth", truth, "--candidate", f"b={result}", *options).status == 0
    (imported,) = (one.id for one in workspace.candidates(1) if one.is_imported)
    frames = Frames(workspace)
    stretch = choose_stretch(frames, 2, [imported], 13)
    assert np.array_equal(list(stretch_frames(frames, stretch, imported)), theirs)

    result.unlink()
    shutil.rmtree(workspace.frames.cache_folder)
    for frames in (Frames(workspace), packed_and_opened(workspace, tmp_path)[0]):
        stretch = choose_stretch(frames, 2, [imported], 13)
        assert "Only 5 consecutive frames" in stretch.note
        assert np.array_equal(list(stretch_frames(frames, stretch, imported)), theirs[4:9])
