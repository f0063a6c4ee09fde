"""Footage that changes, vanishes or becomes unreadable while a process has it."""

import errno
import hashlib
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from anvil.errors import AnvilError
from anvil.images import encode_png
from anvil.video import contents, raw, stills
from anvil.video.files import open_file
from evaluation import evaluate
from evaluation.sources import find_sources
from tests.helpers import all_frames, pan, write_frames, write_video, write_y4m
from tests.videos import H264, encode


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(contents, "BLOCK_BYTES", 1024)


@pytest.fixture
def same_stamps(monkeypatch):
    for module in (contents, raw, stills):
        monkeypatch.setattr(module, "stamp", lambda path: (0,))


def uncompressed(path, frames):
    return write_video(path, frames, "rawvideo", "bgr24")


def test_a_video_is_not_known_by_its_size_and_date(tmp_path, same_stamps):
    before = open_file(uncompressed(tmp_path / "a.avi", pan(3))).identity(0)
    clip = open_file(uncompressed(tmp_path / "a.avi", pan(3, step=3)))
    assert clip.identity(0) == hashlib.sha256(clip.path.read_bytes()).hexdigest() + ":0" != before
    assert np.array_equal(all_frames(clip), pan(3, step=3))


@pytest.mark.parametrize("use", [all_frames, lambda clip: clip.identity(0)])
def test_a_large_video_is_hashed_once_but_never_trusted(use, tmp_path, same_stamps, monkeypatch):
    monkeypatch.setattr(contents, "SAMPLED_BLOCKS", 1)
    path = uncompressed(tmp_path / "a.avi", pan(9))
    before = open_file(path).identity(0)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    clip = open_file(path)  # it has read one block, and not the one that changed
    with pytest.raises(AnvilError, match=r"a\.avi: it changed"):
        use(clip)
    assert open_file(path).identity(0) != before


@pytest.mark.parametrize("in_place", [False, True])
def test_an_archive_is_not_known_by_its_size_and_date(in_place, tmp_path):
    path, other = tmp_path / "a.zip", tmp_path / "b.zip"
    for target, frames in ((path, pan(3, (16, 16))), (other, pan(3, (16, 16))[::-1])):
        with zipfile.ZipFile(target, "w") as archive:
            for index, frame in enumerate(frames):
                archive.writestr(f"{index}.png", encode_png(frame))
    clip, status = stills.Stills(path, ["0.png", "1.png", "2.png"]), path.stat()
    before = all_frames(clip)
    path.write_bytes(other.read_bytes()) if in_place else other.replace(path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert np.array_equal(all_frames(clip), before[::-1])


def footage(path):
    frames = pan(81)
    match path.suffix:
        case ".y4m":
            return write_y4m(path, frames)
        case ".yuv":
            return encode(path, frames, "-f", "rawvideo", "-pix_fmt", "yuv420p")
        case ".zip":
            folder = write_frames(path.with_suffix(""), frames)
            return Path(shutil.make_archive(folder, "zip", folder))
        case "":
            return write_frames(path, frames)
    return encode(path, frames, *H264, "-qp", 0, "-g", 1)


def spoil(path, how, monkeypatch):
    files = list(path.iterdir()) if path.is_dir() else [path]
    for file in files:
        if how == "vanishes":
            file.unlink()
        elif how == "shrinks":
            os.truncate(file, file.stat().st_size * 2 // 3)
        elif how == "is overwritten":
            file.write_bytes(file.read_bytes()[::-1])
    if how == "fails":
        real = Path.open

        def failing(self, *args, **options):
            if self in files:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return real(self, *args, **options)

        monkeypatch.setattr(Path, "open", failing)


KINDS = "a.y4m", "a_96x64.yuv", "a.mp4", "a.ts", "a.zip", "a"
FAULTS = "vanishes", "shrinks", "is overwritten", "fails"


@pytest.mark.parametrize("how", FAULTS)
@pytest.mark.parametrize("name", KINDS)
def test_spoilt_footage_gives_its_true_frames_or_names_itself(name, how, tmp_path, monkeypatch):
    path = footage(tmp_path / name)
    (sequence,) = find_sources([str(path)]).sequences
    clip = sequence.open()
    truth, midway = all_frames(clip), clip.read(range(81))
    next(midway)
    spoil(path, how, monkeypatch)
    uses = [
        lambda: all(map(np.array_equal, midway, truth[1:])),
        lambda: np.array_equal(list(clip.read([80])), truth[80:]),
        lambda: bool(clip.identity(80)),
    ]
    for use in uses:
        try:
            is_right = use()
        except AnvilError as error:
            is_right = str(error).startswith(str(path))
        assert is_right


@pytest.mark.parametrize("how", ["vanishes", "shrinks"])
@pytest.mark.parametrize("name", KINDS)
def test_spoilt_footage_fails_alone(name, how, tmp_path, monkeypatch):
    paths, spoilt = [footage(tmp_path / name), write_video(tmp_path / "b.mkv", pan(5))], []

    def once(run):
        if not spoilt:
            spoilt.append(spoil(paths[0], how, monkeypatch))

    run = evaluate(paths, methods="blend", metrics="psnr", on_progress=once)
    assert (run.frames["sequence"] == "b").sum() == 2
    assert [problem.startswith(str(paths[0])) for problem in run.problems] == [True]


def test_a_folder_that_cannot_be_entered_is_reported(tmp_path, monkeypatch):
    root = tmp_path / "set"
    for name in ("open", "closed"):
        write_frames(root / name, pan(3))
    for function in (os.scandir, os.listdir):

        def refusing(path, real=function):
            if str(path).endswith("closed"):
                raise PermissionError(errno.EACCES, "Permission denied", str(path))
            return real(path)

        monkeypatch.setattr(os, function.__name__, refusing)
    assert find_sources([str(root)]).problems == [
        f"{root}/closed: cannot be read (Permission denied)."
    ]
