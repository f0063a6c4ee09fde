"""No output replaces a file that matters, and otherwise each behaves as the shell's `>` does."""

import errno
import json
import os
import random
import shutil
import subprocess
import threading
import zipfile
from pathlib import Path

import pytest

from anvil.methods import NETWORKS
from anvil.weights import starter_weights
from evaluation import AnvilError, Run, evaluate, interpolate, train
from evaluation.analysis.levels import LEVELS
from evaluation.outputs import Output, kinds
from evaluation.report.export import FORMATS
from tests.helpers import COMMAND, contents, pan, run_with_read_only, write_frames, write_video

QUICK = "--methods", "blend", "--metrics", "psnr"
WRITERS = [
    ("run", "clips", *QUICK, "--csv"),
    ("resume", "--csv"),
    *(("export", "--format", name, "-o") for name in FORMATS),
    ("pack", "--overwrite", "-o"),
    ("graph", 1, "anvil-s fp32", "-o"),
    ("study", "loss", "clips", "--csv"),
    ("audit", "--csv"),
    ("latency", "--csv"),
    ("latencies", "--csv"),
]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's folder, with a run over its clips."""
    folder = tmp_path / "project"
    (folder / "clips").mkdir(parents=True)
    monkeypatch.chdir(folder)
    for name, photograph in (("a", "astronaut"), ("b", "coffee")):
        write_video(folder / "clips" / f"{name}.mkv", pan(3, photograph=photograph))
    write_video(folder / "calibration.mkv", pan(3, photograph="rocket"))
    shutil.copy(starter_weights(NETWORKS["anvil-s"]).path, "mine.safetensors")
    evaluate("clips", methods="anvil-s", metrics="psnr", weights="anvil-s=mine.safetensors")
    return folder


@pytest.mark.parametrize("writer", WRITERS, ids=lambda words: " ".join(map(str, words)))
def test_no_command_replaces_a_file_of_another_kind(writer, project, cli, home):
    write_frames(project / "frames", pan(3))
    for name, data in {
        "notes.txt": b"Dear all,\nthe method works.\n",
        "model.onnx": b"\x08\x09\x12\x07pytorch\0",
        "pytorch_model.bin": b"PK\x03\x04" + bytes(40),
        "README.md": b"# My project\n\n| method | psnr |\n| --- | --- |\n",
        "paper.tex": b"\\documentclass{article}\n",
        "index.html": b"<!doctype html><title>Mine</title>",
        "phone.csv": b"timestamp,total_ms\n09:34:16.778,28.1\n",
        "raw.yuv": bytes([128]) * 9216,
        "clip-in-disguise.csv": Path("calibration.mkv").read_bytes(),
    }.items():
        Path(name).write_bytes(data)
    Path("link.csv").symlink_to("clips/a.mkv")
    os.link("clips/b.mkv", "hard-link.md")
    before = contents(project)
    ours = home / "workspace.sqlite", home / "workspace.json", next(home.glob("frames/*/*.png"))
    for path in (*before, *ours):
        outcome = cli(*writer, path)
        assert outcome.status == 1, path
        assert f"{path}: " in outcome.err
        assert "not overwritten" in outcome.err
    assert contents(project) == before
    assert len(Run().frames) == 2


def test_a_clip_that_a_bare_csv_option_takes_is_not_replaced(project, cli, workspace):
    """What `--csv *.mkv` expands to. It is refused before anything is run."""
    before = contents(project)
    outcome = cli("run", *QUICK, "--csv", "clips/a.mkv", "clips/b.mkv")
    assert "a.mkv: is not a CSV table" in outcome.err
    assert contents(project) == before
    assert len(workspace.runs()) == 1


@pytest.mark.parametrize("name", ["workspace.sqlite-journal", "locations.json", "timings/log.csv"])
def test_a_workspace_keeps_its_names_even_when_another_is_in_use(name, project, cli, tmp_path):
    other = tmp_path / "other"
    evaluate("clips", methods="blend", metrics="psnr", workspace=other)
    (other / "timings").mkdir()
    (other / "timings" / "log.csv").write_text("timestamp,total_ms\n")
    assert "belongs to the workspace" in cli("export", "--format", "csv", "-o", other / name).err
    for _ in range(2):  # a workspace may be the user's project folder
        assert cli("export", "-o", other / "scores.csv").status == 0


@pytest.mark.parametrize("format_name", FORMATS)
def test_an_earlier_export_is_replaced_whatever_it_is_called(format_name, project, cli):
    for level in [*LEVELS, "frames"]:
        outcome = cli("export", "--level", level, "--format", format_name, "-o", "clips/out.dat")
        assert outcome.status == 0, level
        assert outcome.err == "Wrote clips/out.dat.\n", level


def test_every_other_table_is_known_as_an_earlier_one(project, cli):
    small = "--methods", "anvil-s", "--size", "64x64"
    Path("log.csv").write_text("elapsed_s,total_ms\n1,10\n2,11\n")
    for command in (
        ("audit", *small),
        ("latency", *small, "--runs", 1),
        ("timing", "log.csv"),
        ("study", "prealign", "clips", "--methods", "anvil-s"),
        ("resume",),
    ):
        outcome = cli(*command, "--csv", "out.dat")
        assert outcome.status == 0, outcome.err


def test_a_table_of_the_users_is_replaced_unless_it_lies_among_the_footage(project, cli):
    for path in (Path("edited.csv"), Path("clips/labels.csv")):
        path.write_bytes("clip;qualité\r\n".encode("cp1252"))
    assert cli("export", "-o", "edited.csv").status == 0
    assert Path("edited.csv").read_text() == cli("export").out
    assert "lies in a folder that the run reads" in cli("export", "-o", "clips/labels.csv").err


def test_a_video_never_replaces_footage_or_calibration(project, tmp_path):
    source = write_video(tmp_path / "source.mkv", pan(3))
    (project / "more").mkdir()
    for path in ["clips/doubled.mov", "doubled.mkv", "more/doubled.mp4"] * 2:
        interpolate(source, path, method="blend", overwrite=True)
    evaluate("clips", methods="anvil-s", precision="int8", calibrate="doubled.mkv")
    write_frames(tmp_path / "frames", pan(1))
    Path("picture.mkv").symlink_to(tmp_path / "frames" / "0.png")
    before = contents(project)
    for path, options, message in (
        ("clips/doubled.mov", {}, "is an input of run 2"),
        ("doubled.mkv", {}, "is an input of run 2"),
        ("more/doubled.mp4", {"precision": "int8", "calibrate": "more"}, "lies in a folder that"),
        ("calibration.mkv", {}, "is not a video that `interpolate` wrote"),
        ("picture.mkv", {}, "is not a video that `interpolate` wrote"),
    ):
        with pytest.raises(AnvilError, match=message):
            interpolate(source, path, overwrite=True, **options)
    assert contents(project) == before


def test_a_training_replaces_only_its_own_weights_that_no_run_uses(project):
    options = {"steps": 1, "batch": 1, "patch": 32, "validate": "clips/b.mkv", "overwrite": True}
    with pytest.raises(AnvilError, match="is not a file that `train` wrote"):
        train("anvil-s", "clips/a.mkv", output="mine.safetensors", **options)
    for _ in range(2):
        path = train("anvil-s", "clips/a.mkv", **options).path
    evaluate("clips", methods="anvil-s", metrics="psnr", weights=f"anvil-s={path}")
    with pytest.raises(AnvilError, match="is an input of run 2"):
        train("anvil-s", "clips/a.mkv", **options)


def test_a_graph_replaces_only_the_one_that_its_notes_describe(project, cli):
    graph = "graph", 1, "anvil-s fp32", "-o"
    for _ in range(2):
        assert cli(*graph, "net.onnx").status == 0
    Path("net.onnx").write_bytes(b"\x08\x09 my own, copied over it")
    assert "is not a file that `graph` wrote" in cli(*graph, "net.onnx").err
    Path("voice.onnx.json").write_text(json.dumps({"format": "mine"}, indent=2))
    assert "voice.onnx.json: is not" in cli(*graph, "voice.onnx").err
    assert not Path("voice.onnx").exists()


def arrange(folder, chance):
    """An old table, and a name that leads to it (or to nothing) in some way."""
    folder.mkdir()
    table = name = folder / "table.csv"
    if chance.random() < 0.8:
        table.write_text("old" * chance.choice([1, 50]))
        table.chmod(chance.choice([0o600, 0o640, 0o664, 0o755]))
        if chance.random() < 0.4:
            os.link(table, folder / "twin.csv")
        if chance.random() < 0.3 and os.geteuid() == 0:
            os.chown(table, 1234, 5678)
    for number in range(chance.randrange(3)):
        (folder / f"link{number}").symlink_to(name.name)
        name = folder / f"link{number}"
    return name


def described(folder):
    return {
        path.name: (path.read_bytes(), s.st_mode, s.st_nlink, s.st_uid, s.st_gid)
        for path in folder.iterdir()
        if (s := path.lstat())
    }


@pytest.mark.parametrize("seed", range(30))
def test_links_owners_and_permissions_end_as_the_shell_leaves_them(seed, tmp_path):
    ours, shells = (arrange(tmp_path / name, random.Random(seed)) for name in ("ours", "shells"))
    Output(ours, kinds.CSV).write(b"new\n")
    subprocess.run(["sh", "-c", 'echo new > "$0"', shells], check=True)
    assert described(ours.parent) == described(shells.parent)


def test_pipes_and_devices_are_written_into(project, cli):
    os.mkfifo("pipe")
    for command in (("export", "--format", "csv"), ("pack",)):
        reader = threading.Thread(target=lambda: Path("got").write_bytes(Path("pipe").read_bytes()))
        reader.start()
        assert cli(*command, "-o", "pipe").status == 0
        reader.join()
        assert Path("pipe").is_fifo()
    assert zipfile.ZipFile("got").testzip() is None
    assert cli("pack", "-o", os.devnull).status == 0
    assert Path(os.devnull).is_char_device()
    assert "/dev/full: cannot be written (No space" in cli("export", "-o", "/dev/full").err


def test_standard_output_is_added_to_and_holds_nothing_else(project, cli):
    script = 'echo first; "$0" export -o /dev/stdout; "$0" export -o /dev/fd/1; echo last'
    with open("log.txt", "w") as log:
        subprocess.run(["sh", "-c", script, COMMAND], stdout=log, check=True)
    assert Path("log.txt").read_text() == f"first\n{2 * cli('export').out}last\n"
    piped = subprocess.check_output([COMMAND, "pack", "-o", "/dev/stdout"])
    assert piped[-22:].startswith(b"PK\x05\x06")  # a zip archive's last record


def test_a_place_that_cannot_be_written_is_refused_before_the_run(project, cli, workspace):
    Path("loop.csv").symlink_to("loop.csv")
    for name, cause in (("loop.csv", "a loop"), ("clips", "a folder"), ("x" * 300, "too long")):
        assert cause in cli("run", "clips", *QUICK, "--csv", name).err
    Path("old.csv").write_text("old")
    for name in ("old.csv", "new.csv"):
        outcome = run_with_read_only([project], COMMAND, "run", "clips", "--csv", project / name)
        assert "is read-only" in outcome.stderr
    assert len(workspace.runs()) == 1


def test_a_full_disk_leaves_a_hard_linked_file_as_it_was(tmp_path, monkeypatch):
    (path := tmp_path / "scores.csv").write_text("old")
    os.link(path, tmp_path / "twin.csv")

    def fill(_source, destination):
        destination.write(b"part")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fill)
    with pytest.raises(AnvilError, match="No space left"):
        Output(path, kinds.CSV).write(b"a longer table")
    assert list(contents(tmp_path).values()) == [b"old", b"old"]


def test_a_failure_midway_leaves_the_earlier_file_and_no_other(tmp_path):
    path = tmp_path / "out" / "scores.csv"
    path.parent.mkdir()
    path.write_text("old")

    def fail_midway():
        with Output(path, kinds.CSV).draft() as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_midway()
    assert contents(path.parent) == {path: b"old"}
