"""Workspaces and caches that are read-only, or that lie on a network's disk."""

import io
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest

from anvil.methods import NETWORKS
from anvil.system.cache import cache_root
from anvil.weights import official_weights
from evaluation import Run, evaluate
from evaluation.workspace import Workspace
from tests.anvil.weights.test_weights import saved, starter_state
from tests.helpers import COMMAND, ROOT, contents, numbered, run_with_read_only, write_y4m

FIXTURE = ROOT / "tests" / "released" / "format-1-early"
PSNR = "--metrics", "psnr"
QUICK = {"methods": "blend", "metrics": "psnr"}


def write_and_die(home, script):
    """Leaves the log or the journal beside the database."""
    code = (
        "import os, sqlite3, sys; connection = sqlite3.connect(sys.argv[1]);"
        "connection.executescript(sys.argv[2]); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", code, home / "workspace.sqlite", script], check=True)


def released_workspace(home):
    """As an earlier release leaves it when it is killed: all its rows are in the log."""
    home.mkdir()
    shutil.copy(FIXTURE / "workspace.json", home)
    write_and_die(home, "PRAGMA journal_mode = WAL;" + (FIXTURE / "workspace.sql").read_text())
    assert (home / "workspace.sqlite-wal").stat().st_size


def uses_a_log(home):
    """Byte 18 of the file, as SQLite's description of its format gives it."""
    return (home / "workspace.sqlite").read_bytes()[18] == 2


def test_a_run_needs_no_shared_memory(clip, home):
    seen = set()
    evaluate(clip, **QUICK, on_progress=lambda _: seen.update(p.name for p in home.glob("*.sql*")))
    assert seen == {"workspace.sqlite"}
    assert not uses_a_log(home)


def test_a_released_workspace_leaves_its_log_and_keeps_its_rows(home):
    released_workspace(home)
    assert len(Run(1).frames) == 6
    assert not uses_a_log(home)
    assert [path.name for path in home.glob("*.sqlite*")] == ["workspace.sqlite"]


def test_a_workspace_opens_while_an_earlier_release_has_it_open(home):
    released_workspace(home)
    with closing(sqlite3.connect(home / "workspace.sqlite")) as earlier:
        earlier.execute("SELECT * FROM runs").fetchall()
        assert len(Run(1).frames) == 6


@pytest.mark.slow
def test_a_read_only_workspace_is_listed_and_exported(clip, home, cli, tmp_path):
    evaluate(clip, **QUICK)
    next(home.glob("frames/*/*.png")).unlink()  # it is made again, but cannot be stored
    before = contents(home)
    said = {
        command: run_with_read_only([home], COMMAND, *command.split())
        for command in (
            "runs",
            "space",
            "export",
            "export --format html",
            f"pack -o {tmp_path}/p.anvilpack",
            f"interpolate {clip} {tmp_path}/doubled.mp4 --method blend",
        )
    }
    assert {outcome.returncode for outcome in said.values()} == {0}
    assert contents(home) == before
    assert "pan.mkv" in said["runs"].stdout
    assert said["export"].stdout == cli("export").out
    assert "data:image/" in said["export --format html"].stdout
    assert "No picture" not in said["export --format html"].stdout


@pytest.mark.parametrize("command", ["run sample", "name 1 x", "delete 1 -y", "resume"])
def test_a_change_to_a_read_only_workspace_is_refused_plainly(command, clip, home):
    evaluate(clip, **QUICK)
    outcome = run_with_read_only([home], COMMAND, *command.split())
    assert outcome.returncode == 1
    assert outcome.stderr.startswith(f"Error: The workspace {home} is read-only")


def test_a_read_only_workspace_shows_whether_a_run_is_running(clip, home):
    evaluate(clip, **QUICK)
    workspace = Workspace()
    workspace.database.query("UPDATE jobs SET state = 'running'")
    with workspace.jobs.claim(workspace.run(1)):
        assert "running" in run_with_read_only([home], COMMAND, "runs").stdout
    assert "interrupted" in run_with_read_only([home], COMMAND, "runs").stdout


@pytest.mark.parametrize("state", ["in its log", "closed", "killed in a commit"])
def test_a_read_only_workspace_is_whole_however_it_was_left(state, home):
    released_workspace(home)
    if state == "closed":
        with closing(sqlite3.connect(home / "workspace.sqlite")) as connection:
            connection.execute("SELECT * FROM runs")
    if state == "killed in a commit":
        spill = "CREATE TABLE filler AS SELECT zeroblob(5000000);"
        write_and_die(home, f"PRAGMA journal_mode = DELETE; BEGIN; DELETE FROM scores; {spill}")
        assert (home / "workspace.sqlite-journal").stat().st_size
    outcome = run_with_read_only([home], COMMAND, "export", 1)
    assert outcome.stderr == ""
    assert pd.read_csv(io.StringIO(outcome.stdout))["psnr"].tolist() == pytest.approx(
        Run(1).frames["psnr"].tolist()
    )
    assert len(Run(1).frames) == 6


@pytest.mark.slow
def test_a_read_only_cache_is_read_and_stops_no_run(server, cli, tmp_path, monkeypatch):
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))
    server.files["tractor_1080p25.y4m"] = write_y4m(tmp_path / "t.y4m", numbered(5)).read_bytes()
    official_weights(NETWORKS["ifrnet"])
    cli("fetch", "xiph", "--from", server.url)
    del server.files["IFRNet_Vimeo90K.pth"]
    shutil.rmtree(tmp_path / "hf")
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))

    run = "run", "xiph/tractor", "--methods", "ifrnet", *PSNR
    outcome = run_with_read_only([cache_root()], COMMAND, *run, "--precision", "fp32,int8")
    assert outcome.returncode == 0, outcome.stderr
    assert "The cache is read-only" in outcome.stderr
    assert Run().frames["weights"].tolist() == ["mirror"] * 4
    assert list(scratch.glob(".anvil-eval-*")) == []
    cleared = run_with_read_only([cache_root()], COMMAND, "clear-cache", "--downloads")
    assert "weights is read-only" in cleared.stderr
    fetched = run_with_read_only([cache_root()], COMMAND, "fetch", "xiph/tractor", "--yes")
    assert "is read-only, so a download could not be kept" in fetched.stderr


def test_weights_are_downloaded_though_every_cache_is_read_only(server, clip, tmp_path):
    server.files["IFRNet_Vimeo90K.pth"] = saved(starter_state("ifrnet"))
    caches = [tmp_path / name for name in ("cache", "hf", "torch")]
    for folder in caches:
        folder.mkdir(exist_ok=True)
    outcome = run_with_read_only(caches, COMMAND, "run", clip, "--methods", "ifrnet", *PSNR)
    assert outcome.returncode == 0, outcome.stderr
    assert set(Run().frames["weights"]) == {"mirror"}


def test_a_writer_that_waits_for_a_reader_can_be_stopped_and_keeps_nobody_out(clip, home, cli):
    evaluate(clip, **QUICK)
    with closing(sqlite3.connect(home / "workspace.sqlite")) as reader:
        half_read = reader.execute("SELECT * FROM scores")
        stopped, patient = (subprocess.Popen([COMMAND, "name", "1", name]) for name in "ab")
        with pytest.raises(subprocess.TimeoutExpired):
            stopped.wait(4)
        stopped.terminate()
        assert stopped.wait(10) == 130
        assert "pan.mkv" in cli("runs").out
        half_read.close()
    assert patient.wait(10) == 0
    assert Workspace().run().name == "b"
