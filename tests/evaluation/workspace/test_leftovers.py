"""Only our own files are ever deleted, and all that a killed process leaves is deleted in time."""

import hashlib
import os
import signal
import subprocess
import sys
import time

import pytest

from anvil.system.drafts import draft_in, remove_abandoned
from evaluation import Run, evaluate
from evaluation.conversion.convert import convert, store_conversion
from evaluation.conversion.records import Choices, Conversion
from evaluation.conversion.videos import delete_video, video_path
from evaluation.frames.remake import Frames
from tests.helpers import COMMAND, contents, pan, wait_until, write_frames, write_video

QUICK = {"methods": "blend", "metrics": "psnr"}
HASH = hashlib.md5(b"the user's").hexdigest()


def killed_at(function, call, *arguments):
    """Run a command, which is killed outright just before that call of `module:function`."""
    code = f"""
import itertools, os, pkgutil
owner, name = {function!r}.rsplit(":", 1)
owner, calls = pkgutil.resolve_name(owner), itertools.count(1)
real = getattr(owner, name)
def fatal(*arguments, **options):
    if next(calls) == {call}:
        os.kill(os.getpid(), 9)
    return real(*arguments, **options)
setattr(owner, name, fatal)
from evaluation.cli import main
main()
"""
    ended = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True)
    assert ended.returncode == -signal.SIGKILL, ended.stderr


def stored_files(home):
    return [path for path in home.glob("*/**/*") if path.is_file() and "workers" not in path.parts]


def test_the_users_files_in_a_workspace_and_cache_outlast_all_tidying(home, cli, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(home))
    monkeypatch.setenv("ANVIL_EVAL_FRAME_CACHE_MB", "0")  # every frame evicts all the others
    shot = write_frames(home / "frames" / "shot1", pan(5))
    write_frames(home / "frames" / "01", pan(2), "{:04}.png")
    for name in (
        f"frames/xy/{HASH}.png",
        f"frames/00/{HASH}.png",
        "kept/01/best.png",
        "graphs/figure1.pdf",
        f"graphs/{HASH}",
        f"indexes/{HASH}",
        "compiled/model.bin",
        "ranges/2026.csv",
        "received/letter.pdf",
        "weights/best.pt",
        f"weights/mine-{HASH}.pt",
        "trainings/2024010112000000/notes.txt",
        "weights/anvil-s.pt",
        "weights/vgg16-features.bin",
        "datasets/holiday.mp4",
        "datasets/vimeo_interp_test.zip",
        "datasets/xiph/0.frame",
        "packs/run-1.anvilpack",
        "trainings/monday/log.txt",
        "uploads/2026/1/clip.mp4",
        "videos/1/holiday.mp4",
        ".backup.tmp",
    ):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(name)
    mine = contents(home)

    evaluate(shot, methods="blend,anvil-s", metrics="psnr", precision="int8")
    assert len(list(home.glob("frames/*/*.png"))) == sum(p.parts[-3] == "frames" for p in mine) + 1
    assert "Downloaded" not in cli("space").out
    freed = cli("clear-cache", "--downloads").out
    for part in ("cached frames", "exported graphs", "ranges for INT8"):
        assert part in freed
    assert cli("delete", 1, "--yes").status == 0
    assert {path: data for path, data in contents(home).items() if path in mine} == mine


def test_deleting_a_video_leaves_what_the_user_put_beside_it(workspace, clip):
    video = convert(workspace, store_conversion(workspace, Conversion(str(clip), Choices("blend"))))
    mine = video_path(workspace, video.id, "after").with_name("subtitles.srt")
    mine.write_text("mine")
    delete_video(workspace, video)
    assert list(mine.parent.iterdir()) == [mine]


@pytest.mark.parametrize("then", ["unpack", "clear-cache"])
@pytest.mark.parametrize("during", ["evaluation.packs.archive.Archive:_take", "shutil:move"])
@pytest.mark.slow
def test_a_killed_unpack_leaves_nothing_for_good(during, then, clip, cli, tmp_path, monkeypatch):
    evaluate(clip, **QUICK)
    cli("pack", "-o", pack := tmp_path / "p.anvilpack")
    monkeypatch.setenv("ANVIL_EVAL_HOME", str(other := tmp_path / "other"))
    killed_at(during, 3, "unpack", pack)
    assert stored_files(other)
    if then == "unpack":
        assert cli("unpack", pack).status == 0
        assert cli("delete", 1, "--yes").status == 0
    else:
        assert "unfinished files" in cli("clear-cache").out
    assert stored_files(other) == []
    assert list(other.glob(".*")) == []


def test_an_unpack_killed_at_its_very_end_keeps_its_frames(clip, cli, tmp_path, workspace):
    evaluate(clip, **QUICK, workspace=tmp_path / "sender")
    sender = os.environ | {"ANVIL_EVAL_HOME": str(tmp_path / "sender")}
    subprocess.run([COMMAND, "pack", "-o", tmp_path / "p.anvilpack"], env=sender, check=True)
    killed_at("tempfile.TemporaryDirectory:cleanup", 1, "unpack", tmp_path / "p.anvilpack")
    assert "unfinished files" in cli("clear-cache").out
    assert len(Run().frames) == 3
    assert Frames(workspace).image(1, 1).shape == (64, 96, 3)


@pytest.mark.parametrize("then", [("clear-cache",), ("export", "-o", "elsewhere.csv")])
def test_a_killed_output_goes_with_the_next_anywhere(then, clip, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    evaluate(clip, **QUICK)
    (folder := tmp_path / "out").mkdir()
    killed_at("zipfile.ZipFile:writestr", 5, "pack", "-o", folder / "p.anvilpack")
    (draft,) = folder.iterdir()
    assert draft.name.startswith(".")
    assert cli(*then).status == 0
    assert list(folder.iterdir()) == []


@pytest.mark.slow
def test_a_killed_run_and_training_leave_nothing_for_good(clip, cli, home, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    run = "run", clip, "--methods", "blend", "--metrics"
    killed_at("evaluation.metrics.vmaf:run_filters", 1, *run, "vmaf", "--crop", "64x64")
    options = "--validate", clip, "--patch", 32, "-o", tmp_path / "tuned.safetensors"
    other = write_video(tmp_path / "other.mkv", pan(photograph="coffee"))
    killed_at("evaluation.training.job:Loop", 1, "train", "anvil-s", other, *options)
    killed_at("pathlib.Path:replace", 2, *run, "psnr")
    assert list(home.glob("frames/*/.anvil-eval-*"))
    assert list(scratch.glob(".anvil-eval-*"))
    assert list(home.glob("trainings/*/tiles"))
    cli("clear-cache")
    assert list(tmp_path.rglob(".anvil-eval-*")) == []
    assert stored_files(home) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_can_be_caught_leaves_nothing_at_all(number, tmp_path):
    source = write_video(tmp_path / "long.mkv", pan(400, step=1))
    (folder := tmp_path / "out").mkdir()
    process = subprocess.Popen(
        [COMMAND, "interpolate", source, folder / "doubled.mp4"],
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # the tests may run under nohup
    )
    wait_until(lambda: list(folder.iterdir()))
    process.send_signal(number)
    assert process.wait(30) == 130
    assert list(folder.iterdir()) == []


def test_a_draft_that_may_be_in_use_stays(tmp_path):
    own = draft_in(tmp_path)
    recent, stale = (tmp_path / f".anvil-eval-00000000-1-{digit * 12}.tmp" for digit in "ab")
    for path in (own, recent, stale):
        path.write_text("part")
    for path in (own, stale):
        os.utime(path, (time.time() - 2 * 24 * 60 * 60,) * 2)
    assert remove_abandoned(tmp_path) == 4
    assert set(tmp_path.iterdir()) == {own, recent}
