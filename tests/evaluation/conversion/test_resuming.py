"""A video that was stopped goes on to the same result as one that never was."""

import random
import resource
import shutil
import subprocess

import numpy as np
import pytest

from anvil.methods import parse_method
from anvil.transcode.journal import Entry, Journal
from anvil.weights import starter_weights
from evaluation import AnvilError, interpolate
from evaluation.conversion import resuming
from evaluation.conversion.convert import convert, store_conversion
from evaluation.conversion.records import Choices, Conversion
from evaluation.conversion.videos import delete_video, journal_path, video_path
from evaluation.worker import resume
from evaluation.workspace.space import parts
from tests.evaluation.workspace.test_leftovers import killed_at
from tests.helpers import COMMAND, ffmpeg, mean_error, pan, write_video
from tests.videos import SIMPLE, encode, rgb, samples, times


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """With a cut, sound, a variable rate and vectors of its own."""
    frames = pan(20) + pan(20, photograph="coffee")
    moments = [40 * index + 7 * (index % 3) for index in range(40)]
    path = tmp_path_factory.mktemp("source") / "in.mp4"
    return encode(path, frames, *SIMPLE, times=moments, beep_at=0.3)


def stopping_at(done, workspace=None):
    """By Cancel if there is a workspace, and else by Ctrl-C."""

    def stop(now):
        if now.progress.done >= done and now.progress.activity == "Making frames":
            if not workspace:
                raise KeyboardInterrupt
            workspace.jobs.cancel(now)

    return stop


def stopped(source, out, done=3, **choices):
    with pytest.raises(KeyboardInterrupt):
        interpolate(source, out, on_progress=stopping_at(done), **{"method": "blend"} | choices)


def kept_bytes(workspace):
    return next(part for part in parts(workspace) if part.title == "Unfinished videos").size()


def assert_same(out, whole, is_lossless=True):
    assert np.array_equal(times(out), times(whole))
    assert np.array_equal(samples(out), samples(whole))
    assert not is_lossless or np.array_equal(rgb(out), rgb(whole))
    ffmpeg("-xerror", "-err_detect", "explode", "-i", out, "-f", "null", "-")


@pytest.mark.parametrize(
    ("asked", "suffix"), [({"fps": 60}, ".mp4"), ({"slow": 3}, ".mkv"), ({"factor": 2}, ".mov")]
)
def test_stops_anywhere_change_nothing(asked, suffix, source, tmp_path, workspace, cli):
    whole, out = tmp_path / f"whole{suffix}", tmp_path / f"out{suffix}"
    choices = {"method": "mv-blend", "crf": 0} | asked
    first = interpolate(source, whole, **choices)
    total = first.progress.total
    stopped(source, out, 1, **choices)
    for done in 2, total // 2 - 1, total // 2, total // 2 + 1, total - 2:
        resume(workspace, job := workspace.jobs.get(Conversion, 2))
        with pytest.raises(AnvilError, match="cancelled"):
            convert(workspace, job, stopping_at(done, workspace))
        assert not out.exists()
    assert kept_bytes(workspace) > 0
    assert "Unfinished videos" in cli("space").out
    assert "Resuming after" in cli("resume", "video", 2).err
    second = workspace.jobs.get(Conversion, 2)
    assert (second.state, second.ways, second.t_rules) == ("done", first.ways, first.t_rules)
    assert_same(out, whole)
    assert list(workspace.folder.glob("videos/*")) == []
    logs = [path.read_text().count("\n") - 1 for path in workspace.folder.glob("timings/*.csv")]
    assert sum(logs) == 2 * (total - first.ways["cut"])  # no frame was made twice


@pytest.mark.slow
def test_a_kill_loses_only_what_the_encoder_held(source, tmp_path, workspace, cli):
    (folder := tmp_path / "out").mkdir()
    whole, out = tmp_path / "whole.mp4", folder / "out.mp4"
    choices = "--method", "blend", "--factor", 5
    killed_at("anvil.transcode.writing.Writer:write", 150, "interpolate", source, out, *choices)
    assert workspace.jobs.get(Conversion).state == "interrupted"
    assert Journal(journal_path(workspace, 1, "after")).count > 70
    killed_at("anvil.transcode.writing:check_cancelled", 100, "resume", "video")  # while muxing
    assert "Resuming after 200 of 200 frames" in cli("resume", "video").err
    cli("interpolate", source, whole, *choices)
    assert_same(out, whole, is_lossless=False)
    cli("interpolate", source, exact := tmp_path / "exact.mp4", *choices, "--crf", 0)
    resumed, unbroken = (list(map(mean_error, rgb(path), rgb(exact))) for path in (out, whole))
    assert np.mean(resumed) < 1.1 * np.mean(unbroken)
    assert max(resumed) < 1.1 * max(unbroken)
    assert list(folder.iterdir()) == [out]


def test_a_full_disk_keeps_the_frames(source, tmp_path, workspace, cli):
    noise = np.random.default_rng(0).integers(0, 24, (40, 64, 96, 3), np.uint8)
    noisy = encode(tmp_path / "in.mp4", list(np.array(pan(40)) // 2 + noise), *SIMPLE, beep_at=0)
    choices = "--method", "blend", "--crf", "0", "--factor", "4"
    full = subprocess.run(
        [COMMAND, "interpolate", noisy, out := tmp_path / "out.mp4", *choices],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
        capture_output=True,
        text=True,
    )
    assert "cannot be written" in full.stderr
    assert "anvil-eval resume video 1" in full.stderr
    assert "Resuming after" in cli("resume", "video", 1).err
    cli("interpolate", noisy, whole := tmp_path / "whole.mp4", *choices)
    assert_same(out, whole)


@pytest.mark.parametrize("changed", ["input", "weights", "code"])
def test_two_versions_are_never_mixed(changed, clip, tmp_path, workspace, cli, monkeypatch):
    weights = tmp_path / "mine.safetensors"
    shutil.copy(starter_weights(parse_method("anvil-s").network).path, weights)
    stopped(clip, out := tmp_path / "out.mp4", method="anvil-s", weights=f"anvil-s={weights}")
    kept = kept_bytes(workspace)
    if changed == "input":
        write_video(clip, pan(photograph="coffee"))
    elif changed == "weights":
        data = weights.read_bytes()
        weights.write_bytes(data[:-4] + bytes([data[-4] ^ 1]) + data[-3:])
    else:
        monkeypatch.setattr(resuming, "fingerprint", lambda *_: "edited")
    refusal = cli("resume", "video")
    assert refusal.status == 1
    assert f"{changed} ha" in refusal.err.partition("cannot go on")[2]
    assert (out.exists(), kept_bytes(workspace)) == (False, kept)
    assert "Resuming" not in cli("repeat", "video").err
    assert (len(times(out)), kept_bytes(workspace)) == (14, 0)


def test_a_source_that_changes_on_the_way_gives_no_video(clip, tmp_path):
    def change(now):
        if now.progress.activity == "Writing the file":
            write_video(clip, pan(photograph="coffee"))

    with pytest.raises(AnvilError, match="changed while"):
        interpolate(clip, tmp_path / "out.mp4", method="blend", on_progress=change)
    assert not (tmp_path / "out.mp4").exists()


def test_the_same_call_goes_on_and_other_choices_start_afresh(clip, tmp_path, workspace):
    for crf, goes_on in (16, True), (20, False):
        stopped(clip, out := tmp_path / f"{crf}.mp4")
        notices = interpolate(clip, out, method="blend", crf=crf).notices
        assert any("Resuming" in notice.text for notice in notices) == goes_on
        assert (len(times(out)), kept_bytes(workspace)) == (14, 0)


def test_kept_frames_go_only_when_asked(clip, tmp_path, workspace, cli, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    stopped(clip, out := tmp_path / "out.mp4")
    cli("clear-cache")
    assert kept_bytes(workspace) > 0
    assert "unfinished videos" in cli("clear-cache", "--videos").out
    assert kept_bytes(workspace) == 0
    assert cli("resume", "video").status == 0
    assert len(times(out)) == 14


def test_a_video_of_the_app_is_resumed_or_deleted(clip, workspace):
    def cancel_late(now):
        if now.progress.activity.startswith("Encoding the input"):
            workspace.jobs.cancel(now)

    for _ in range(2):
        job = store_conversion(workspace, Conversion(str(clip), Choices("blend", slow="3")))
        with pytest.raises(AnvilError, match="cancelled"):
            convert(workspace, job, cancel_late)
    delete_video(workspace, workspace.jobs.get(Conversion, 1))
    resume(workspace, job)
    convert(workspace, job)
    before, after = (times(video_path(workspace, 2, side)) for side in ("before", "after"))
    assert before == pytest.approx(after[::3])
    assert after == pytest.approx(np.arange(21) / 25)
    assert kept_bytes(workspace) == 0


def test_a_journal_that_is_cut_or_damaged_anywhere_keeps_whole_groups(tmp_path):
    order, path = [0, 4, 2, 1, 3, 5, 7, 6], tmp_path / "journal"
    journal, ends = Journal(path), []
    for number in order:
        journal.append(Entry(number, not number, b"label", bytes(range(20))))
        ends.append(path.stat().st_size)
    whole = path.read_bytes()
    for at in random.Random(0).sample(range(len(whole)), 60):
        for data in whole[:at], whole[:at] + bytes([whole[at] ^ 255]) + whole[at + 1 :]:
            path.write_bytes(data)
            count = max(n for n in (0, 1, 5, 6) if n == 0 or ends[n - 1] <= at)
            assert [entry.number for entry in Journal(path).entries()] == order[:count]
