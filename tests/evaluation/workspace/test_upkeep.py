"""Naming, sizing and deleting runs, and clearing the cache."""

import io
from dataclasses import replace

import pandas as pd
import pytest
from rich.filesize import decimal

from anvil.errors import AnvilError
from anvil.system.cache import writable_folder
from evaluation import Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.records.request import Request
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import store
from evaluation.uploads import Batch, on_trial
from evaluation.workspace import Workspace
from evaluation.workspace.deleting import delete, plan_deletion
from evaluation.workspace.sizes import run_sizes
from evaluation.workspace.studies import StudyRecord
from tests.helpers import HOSTILE, pan, write_frames, write_video


def score(clip, methods="blend", **choices):
    return evaluate(clip, methods=methods, metrics="psnr", **choices)


def files(folder):
    return {path: path.stat().st_size for path in folder.rglob("*") if path.is_file()}


def with_import(clip, tmp_path):
    made = write_frames(tmp_path / "made", [frame ^ 1 for frame in pan()[1::2]])
    return score(clip, candidates={"tool": made})


def test_a_name_shows_and_outlasts_the_workers_saves(clip, cli, workspace):
    score(clip, on_progress=lambda run: run.progress.done or workspace.jobs.rename(run, HOSTILE))
    assert HOSTILE in cli("runs").out
    assert cli("name", 1, "second", " try").out == "Run 1: second try · pan.mkv\n"
    assert "second try" in cli("export", "--format", "html").out
    assert "at most 60" in cli("name", 1, "x" * 61).err
    assert "printable" in cli("name", 1, "\x1b[2J").err
    assert "has no run 2" in cli("name", 2, "x").err
    assert cli("name", 1, "").out == "Run 1: pan.mkv\n"


def test_deleting_frees_exactly_what_no_other_run_uses(clip, workspace, home, cli):
    score(clip)
    shared_files, expected = files(home / "frames"), Run(1).frames
    score(clip, "blend,mv-blend")
    own = sum(files(home / "frames").values()) - sum(shared_files.values())
    sizes = run_sizes(workspace, [1, 2])
    assert (sizes[1].total, sizes[1].own) == (sum(shared_files.values()), 0)
    assert sizes[2].own == own > 0
    assert f"{decimal(sizes[1].total)} shared" in cli("runs").out

    assert cli("delete", 2, "--yes").out == f"Deleted 1 run, and {decimal(own)} of frames.\n"
    assert files(home / "frames") == shared_files
    pd.testing.assert_frame_equal(Run(1).frames, expected)
    cli("delete", 1, "--yes")
    assert files(home / "frames") == {}
    for table in ("runs", "sequences", "candidates", "triplets", "scores"):
        assert workspace.database.query(f"SELECT * FROM {table}") == []
    assert clip.exists()
    assert score(clip).id == 3  # an old link never leads to another run


def test_kept_frames_go_only_with_the_last_run_that_uses_them(clip, tmp_path, workspace, home):
    with_import(clip, tmp_path)
    with_import(clip, tmp_path)
    kept = files(home / "kept")
    assert len(kept) == 3
    delete(workspace, plan_deletion(workspace, [1]))
    assert files(home / "kept") == kept
    last = plan_deletion(workspace, [2])
    assert last.size.own_kept == sum(kept.values())
    delete(workspace, last)
    assert (files(home / "kept"), len(files(tmp_path / "made"))) == ({}, 3)


@pytest.mark.parametrize(("answer", "left"), [("", 1), ("\n", 1), ("n\n", 1), ("y\n", 0)])
def test_deleting_asks_first(answer, left, clip, cli, workspace, monkeypatch):
    score(clip)
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    outcome = cli("delete", 1)
    assert "Run 1: pan.mkv" in outcome.err
    assert (len(workspace.runs()), outcome.status) == (left, left)


def test_a_running_run_is_never_deleted(clip, cli, workspace):
    score(clip)
    agreed = plan_deletion(workspace, [1])
    assert "has no run 9" in cli("delete", 1, 9, "--yes").err
    starting = store(workspace, make_plan(Request([str(clip)], ["blend"])))
    assert "Run 2 is still running" in cli("delete", 1, starting.id, "--yes").err
    workspace.jobs.reopen(workspace.run(1))
    with pytest.raises(AnvilError, match="Run 1 is still running"):
        delete(workspace, agreed)
    assert len(workspace.runs()) == 2


def test_a_step_of_a_study_goes_only_with_the_whole_study(clip, cli, workspace):
    for _ in range(3):
        score(clip)
    study = workspace.jobs.add(StudyRecord("prealign", workspace.run(1).request, 0.1, runs=[1, 2]))
    assert "Study 1 is still running" in cli("delete", 2, "--yes", "--with-studies").err
    workspace.jobs.save(replace(study, state="cancelled"))
    assert "Add --with-studies" in cli("delete", 2, "--yes").err
    assert "Deleted 2 runs" in cli("delete", 2, "--yes", "--with-studies").out
    assert [run.id for run in workspace.runs()] == [3]
    assert workspace.jobs.all(StudyRecord) == []


def test_clearing_the_cache_leaves_all_that_cannot_be_made_again(tmp_path, home, cli, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path))  # a folder with other things in it
    (home / "uploads").mkdir(parents=True)
    with_import(write_video(home / "uploads" / "pan.mkv", pan()), tmp_path)
    download = writable_folder("weights") / f"rife-{'0' * 32}.pt"
    download.write_bytes(b"x" * 2000)
    (writable_folder("graphs") / "link").symlink_to(tmp_path / "made", target_is_directory=True)
    safe = home / "kept", home / "uploads", tmp_path / "made", tmp_path / "weights"
    before, cached = [files(folder) for folder in safe], sum(files(home / "frames").values())
    assert decimal(cached) in next(x for x in cli("space").out.splitlines() if "Cached" in x)

    assert f"cached frames {decimal(cached)}" in cli("clear-cache").out
    assert files(home / "frames") == {}
    assert [files(folder) for folder in safe] == before
    assert cli("clear-cache").out == "The cache was already empty.\n"
    assert cli("clear-cache", "--downloads").out == "Freed 2.0 kB: downloaded weights 2.0 kB.\n"
    assert Frames(Workspace()).image(1, 1).shape == (64, 96, 3)
    Workspace().jobs.reopen(Workspace().run(1))
    assert "may be reading the downloads" in cli("clear-cache", "--downloads").err


def test_an_upload_stays_while_it_is_used_and_until_it_is_removed(clip, cli, workspace, home):
    file = io.BytesIO(clip.read_bytes())
    file.name = "C:\\clips\\..\\mine.mkv"
    batch = Batch(workspace, [file])
    with on_trial(workspace, [batch]):
        assert list(files(home / "uploads")) == [batch.folder / "1" / "mine.mkv"]
    assert "has no uploads" in cli("uploads").err
    with on_trial(workspace, [batch]):
        score(batch.sources)
    (line,) = [line for line in cli("uploads").out.splitlines() if "mine.mkv" in line]
    id, *_, kind, number = line.split()
    assert (kind, number) == ("run", "1")

    assert "has no upload .." in cli("uploads", "--remove", "..").err
    workspace.jobs.reopen(workspace.run(1))
    assert "is being read by run 1" in cli("uploads", "--remove", id).err
    workspace.database.query("UPDATE jobs SET state = 'done'")
    assert cli("uploads", "--remove", "mine.mkv").out.startswith("Removed mine.mkv")
    assert "its upload (mine.mkv) was removed" in cli("resume").err
    assert files(home / "uploads") == {}
    assert Frames(workspace).image(1, 1).shape == (64, 96, 3)
