"""Workspaces and packs that earlier releases wrote. The fixtures are never made again."""

import csv
import hashlib
import io
import json
import lzma
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import product

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock

from anvil.system.cache import digest_of
from evaluation import AnvilError, Run, evaluate
from evaluation.analysis.results import load_results
from evaluation.conversion.records import Conversion
from evaluation.conversion.videos import video_path
from evaluation.frames.remake import SOURCE_FRAMES, Frames
from evaluation.outputs.tables import csv_bytes
from evaluation.report.findings import findings_frame
from evaluation.worker import all_jobs
from evaluation.workspace import Workspace
from evaluation.workspace.migrations import FORMAT_VERSION
from evaluation.workspace.studies import StudyRecord
from tests.helpers import COMMAND, ROOT, contents, run_with_read_only

FIXTURE = ROOT / "tests" / "released" / "format-1"
FORMAT_2 = FIXTURE.with_name("format-2")
MADE_IN = "/tmp/anvil-format-1"
STATES = {
    "Run 1": "done",
    "Run 2": "cancelled",
    "Run 3": "interrupted",
    "Run 4": "done",
    "Run 5": "incomplete",
    "Run 6": "done",
    "Run 7": "done",
    "Study 1": "done",
    "Latency test 1": "done",
    "Latency test 2": "done",
    "Video 1": "done",
}
KILLER = """
import os, sqlite3, sys
from pathlib import Path
from evaluation.workspace import Workspace

connect, left = sqlite3.connect, [int(sys.argv[2])]

def count_down(_statement):
    left[0] -= 1
    if not left[0]:
        os._exit(9)

def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")  # so that changes reach the file before the commit
    connection.set_trace_callback(count_down)
    return connection

sqlite3.connect = traced
Workspace(Path(sys.argv[1]))
print(int(sys.argv[2]) - left[0])
"""


@pytest.fixture
def old(home):
    return shutil.copytree(FIXTURE / "workspace", home)


@pytest.fixture
def old_with_footage(old, tmp_path):
    """As if it had been made in this test's folder."""
    shutil.copytree(FIXTURE / "footage", tmp_path / "footage")
    with closing(sqlite3.connect(old / "workspace.sqlite")) as connection, connection:
        for table, column in ("runs", "request"), ("sequences", "sequence"), ("studies", "study"):
            moved = f"replace({column}, '{MADE_IN}', '{tmp_path}')"
            connection.execute(f"UPDATE {table} SET {column} = {moved}")
    return old


def states(workspace):
    return {job.label: job.state for job in all_jobs(workspace)}


def as_cells(text):
    return list(csv.DictReader(io.StringIO(text)))


def dump(folder):
    with closing(sqlite3.connect(folder / "workspace.sqlite")) as connection:
        return list(connection.iterdump())


def test_every_record_is_there_and_exports_as_it_did(old, cli, tmp_path):
    workspace = Workspace(old)
    assert states(workspace) == STATES
    assert workspace.run(1).name == "first try, café"
    for command in json.loads((FIXTURE / "commands.json").read_text()):
        arguments, path = command["arguments"], tmp_path / command["file"].replace("/", "-")
        done = cli(*(str(path) if word == "{file}" else word for word in arguments))
        assert done.status == 0, done.err
        if not command["file"].endswith(".txt"):  # what is printed for people may be reworded
            written = path.read_text() if "{file}" in arguments else done.out
            expected = (FIXTURE / command["file"]).read_text()
            if command["file"].endswith(".csv"):  # a later release may add columns
                expected = as_cells(expected)
                written = [{name: row[name] for name in expected[0]} for row in as_cells(written)]
                for row in expected:  # the changelog's upgrade step for short latency tests
                    if row.get("outcome") == "holds" and int(row["frames"]) < 100:
                        row["outcome"] = "seems to hold"
            elif command["file"].endswith(".md"):  # and has added one narrow table
                tables = written.split("\n\n")
                written = "\n\n".join(table for table in tables if "| gflop_size |" not in table)
                # The note on a partial run now names the user's clips.
                written = re.sub("(not every triplet of) .* is", r"\1 footage is", written)
            assert written == expected, arguments
    findings = workspace.jobs.get(StudyRecord, 1).findings
    assert csv_bytes(findings_frame(findings)) == (FIXTURE / "exports/study-1.csv").read_bytes()
    printed = (FIXTURE / "exports/study-1.txt").read_text()
    notes = [line[2:] for line in printed.splitlines() if line.startswith("- ")]
    assert [*findings.notes, *map(str, findings.caveats)] == notes
    assert findings.caveats[0].topic == "starter weights"
    video = workspace.jobs.get(Conversion, 1)
    was = json.loads((FIXTURE / "workspace/videos/1/job.json").read_text())["doubled"]
    assert (video.ways, video.fps, video.progress.total) == (was["ways"], was["fps"], was["gaps"])
    assert video_path(workspace, 1, "after").is_file()


def test_its_cached_and_kept_frames_are_found(old):
    workspace, found = Workspace(old), {}
    frames = Frames(workspace)
    for run in workspace.runs():
        sequences = workspace.sequences(run.id)
        labels = {name: name for name in SOURCE_FRAMES} | load_results(workspace, [run.id]).labels
        for row, (subject, label) in product(workspace.scores.triplet_rows(run.id), labels.items()):
            with suppress(AnvilError):  # it was not scored
                if (image := workspace.frames.image(frames.key(row[0], subject))) is not None:
                    own = found.setdefault(str(run.id), {}).setdefault(label, {})
                    own = own.setdefault(sequences[row[1]].name, {})
                    own[str(row[2])] = hashlib.sha256(image.tobytes()).hexdigest()
    assert found == json.loads((FIXTURE / "exports/frames.json").read_text())


def test_a_workspace_of_format_2_exports_as_it_did(home, cli):
    shutil.copytree(FORMAT_2 / "workspace", home)
    for command in json.loads((FORMAT_2 / "commands.json").read_text()):
        expected = as_cells((FORMAT_2 / command["file"]).read_text())
        written = as_cells(cli(*command["arguments"]).out)
        assert [{name: row[name] for name in expected[0]} for row in written] == expected
    assert json.loads((home / "workspace.json").read_text()) == {"format": 3}
    workspace = Workspace(home)
    assert workspace.run(1).name == "café"
    for run in workspace.runs():
        triplet = workspace.scores.triplet_rows(run.id)[0][0]
        for candidate in workspace.candidates(run.id):
            assert Frames(workspace).image(triplet, candidate.id).shape == (48, 64, 3)
        assert workspace.votes.of_run(run.id) == []
    assert "It is run 3" in cli("unpack", FORMAT_2 / "colleague.anvilpack").out


@pytest.mark.parametrize("released", [FIXTURE, FORMAT_2], ids=lambda path: path.name)
def test_the_result_has_the_tables_of_a_new_workspace(released, tmp_path):
    old = shutil.copytree(released / "workspace", tmp_path / "old")

    def structure(workspace):
        query = workspace.database.query
        names = query("SELECT type, name FROM sqlite_master")
        return {
            name: [query(f"PRAGMA {what}({name})") for what in ("table_info", "foreign_key_list")]
            for _, name in names
        }

    assert structure(Workspace(old)) == structure(Workspace(tmp_path / "new"))
    assert Workspace(old).database.query("PRAGMA foreign_key_check") == []


def test_stopped_runs_go_on_and_numbers_are_not_used_again(old_with_footage, cli, tmp_path):
    before = Run(2).frames
    for run in (2, 3):
        assert cli("resume", run).status == 0
        assert len(Run(run).frames) == 24
    kept = before.merge(Run(2).frames, on=["sequence", "frame", "method", "precision"])
    assert kept["psnr_x"].tolist() == kept["psnr_y"].tolist() == before["psnr"].tolist()
    assert cli("delete", 4, "--yes").status == 0
    assert evaluate("synthetic", methods="blend", metrics="psnr", limit=1).id == 9


def test_a_stopped_training_goes_on(old_with_footage, cli, tmp_path, monkeypatch):
    for packed in (FIXTURE / "compressed").rglob("*.xz"):
        path = tmp_path / packed.relative_to(FIXTURE / "compressed").with_suffix("")
        path.write_bytes(lzma.decompress(packed.read_bytes()))
    output = tmp_path / "footage/unfinished.safetensors"
    (folder,) = (old_with_footage / "trainings").iterdir()
    folder.rename(folder.with_name(digest_of(str(output.resolve()))[:16]))
    monkeypatch.chdir(tmp_path)
    footage = "footage/waves.mp4 --validate footage/truth"
    options = "--weights footage/zeros.safetensors --device cpu --batch 1 --patch 32 --limit 2"
    done = cli(*f"train anvil-s {footage} {options} --steps 40 -o {output}".split())
    assert done.err.count("Resuming at step 8.") == 1
    assert output.is_file()


@pytest.mark.parametrize(("released", "run"), [(FIXTURE, 1), (FIXTURE, 4), (FORMAT_2, 1)])
def test_a_pack_of_an_earlier_format_opens(released, run, cli, workspace):
    assert cli("unpack", released / f"pack-{run}.anvilpack").status == 0
    expected = pd.read_csv(released / f"exports/run-{run}-frames.csv").drop(columns="run")
    opened = Run(1).frames.replace("", np.nan)[list(expected)]
    pd.testing.assert_frame_equal(opened, expected, check_dtype=False)
    assert Frames(workspace).image(1, 1).shape == (48, 64, 3)


@pytest.mark.parametrize("kills", [4, pytest.param(40, marks=pytest.mark.slow)])
def test_a_migration_that_is_killed_loses_nothing(kills, old, tmp_path):
    def migrate(folder, statements):
        command = sys.executable, "-c", KILLER, folder, str(statements)
        return subprocess.run(command, capture_output=True, text=True)

    total = int(migrate(old, 10**6).stdout)
    for statement in np.linspace(8, total, kills).astype(int):
        folder = shutil.copytree(FIXTURE / "workspace", tmp_path / f"killed-{statement}")
        assert migrate(folder, statement).returncode == 9
        assert states(Workspace(folder)) == STATES
        assert dump(folder) == dump(old)


def test_a_migration_from_format_2_that_is_killed_loses_nothing(tmp_path):
    def migrate(name, statements):
        folder = shutil.copytree(FORMAT_2 / "workspace", tmp_path / name)
        command = sys.executable, "-c", KILLER, folder, str(statements)
        return subprocess.run(command, capture_output=True, text=True)

    total = int(migrate("whole", 10**6).stdout)
    for name, statement in ("between the tables", total - 3), ("before the commit", total):
        assert migrate(name, statement).returncode == 9
        assert "CREATE TABLE sittings" not in "".join(dump(tmp_path / name))
        assert len(Workspace(tmp_path / name).runs()) == 3
        assert dump(tmp_path / name) == dump(tmp_path / "whole")


def test_a_read_only_workspace_opens_and_is_left_as_it_is(old):
    before = contents(old)
    listed = run_with_read_only([old], COMMAND, "jobs")
    assert all(label.lower().replace(" test", "") in listed.stdout for label in STATES), listed
    assert contents(old) == before


def test_damaged_records_hide_nothing_else(old):
    (old / "videos/1/job.json").write_text('{"id": 1, "sour')
    (old / "latency/2.json").write_text("[]")
    expected = {label: state for label, state in STATES.items() if label != "Latency test 2"}
    assert states(Workspace(old)) == expected | {"Video 1": "incomplete"}
    assert (old / "latency/2.json").read_text() == "[]"


def test_a_migration_that_fails_leaves_the_workspace_to_the_earlier_release(old):
    with closing(sqlite3.connect(old / "workspace.sqlite")) as connection, connection:
        connection.execute("UPDATE candidates SET candidate = '{' WHERE id = 9")
    before = dump(old)
    with pytest.raises(AnvilError, match="cannot be opened as a workspace"):
        Workspace(old)
    assert dump(old) == before
    assert json.loads((old / "workspace.json").read_text()) == {"format": 1}
    assert (old / "latency/1.json").exists()


def test_it_waits_for_an_earlier_releases_worker(old):
    with FileLock(old / "workers" / "3.lock"), pytest.raises(AnvilError, match="still running"):
        Workspace(old)
    assert json.loads((old / "workspace.json").read_text()) == {"format": 1}
    assert states(Workspace(old)) == STATES


def test_an_early_workspace_without_names_or_packs_opens(tmp_path):
    fixture = FIXTURE.with_name("format-1-early")
    shutil.copy(fixture / "workspace.json", tmp_path)
    with closing(sqlite3.connect(tmp_path / "workspace.sqlite")) as connection:
        connection.executescript((fixture / "workspace.sql").read_text())
    expected = pd.read_csv(fixture / "frames.csv")
    stored = Run(1, tmp_path).frames.replace("", np.nan)
    pd.testing.assert_frame_equal(stored[list(expected)], expected, check_dtype=False)
    assert len(Workspace(tmp_path).jobs.get(StudyRecord, 1).findings.tables[0].rows) == 6
    assert Frames(Workspace(tmp_path)).image(1, 1).shape == (64, 96, 3)


def test_a_newer_workspace_is_refused_untouched(tmp_path):
    (tmp_path / "workspace.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    (tmp_path / "workspace.sqlite").write_bytes(b"from the future")
    before = contents(tmp_path)
    with pytest.raises(AnvilError, match=f"this release reads up to {FORMAT_VERSION}"):
        Workspace(tmp_path)
    assert contents(tmp_path) == before
