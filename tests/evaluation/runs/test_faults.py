"""Real faults, from outside the process: nothing finished is lost, and nothing stale is reused."""

import random
import shutil
import subprocess
import time

import pandas as pd
import pytest
from playwright.sync_api import expect

from anvil.methods import NETWORKS
from anvil.system.cache import cache_folder
from anvil.weights import starter_weights
from evaluation import Run, evaluate
from evaluation.frames.remake import Frames
from evaluation.workspace.locks import is_locked
from tests.browser import chromium, running_app
from tests.helpers import COMMAND, need_mount_namespace, pan, wait_until, write_video

CHOICES = {"methods": "mv-blend,anvil-s", "precision": "fp32,int8", "metrics": "psnr,ssim"}
WORDS = [word for name, value in CHOICES.items() for word in (f"--{name}", value)]


def scores(run):
    return run.frames.set_index(["frame", "method", "precision"])[["psnr", "ssim"]].sort_index()


def unbroken(clip, tmp_path):
    return scores(evaluate(clip, **CHOICES, workspace=tmp_path / "unbroken"))


def stored_rows(workspace):
    columns = "candidate, triplet, metric, value, time_ms"
    joined = "scores JOIN metric_values USING (candidate, triplet)"
    return set(workspace.database.query(f"SELECT {columns} FROM {joined}"))


@pytest.mark.slow
def test_twenty_kills_at_random_moments_change_no_score(tmp_path, workspace, monkeypatch):
    clip, chance = write_video(tmp_path / "long.mkv", pan(801, (192, 128), 1)), random.Random(0)
    expected = unbroken(clip, tmp_path)
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))  # exports are hit too
    process, kept = subprocess.Popen([COMMAND, "run", clip, *WORDS]), set()
    for _ in range(20):
        wait_until(lambda: is_locked(workspace.folder / "workers" / "run-1.lock"))
        time.sleep(chance.uniform(0, 1.5))
        assert process.poll() is None, "the clip is too short for this machine"
        process.kill()
        process.wait()
        assert workspace.run().state == "interrupted"
        assert kept <= (kept := stored_rows(workspace))
        process = subprocess.Popen([COMMAND, "resume"])
    assert process.wait() == 0
    assert len(kept) > 0
    assert kept <= stored_rows(workspace)
    pd.testing.assert_frame_equal(scores(Run()), expected, check_exact=True)
    keys = workspace.database.query("SELECT key FROM scores")
    assert all(workspace.frames.png(key) for (key,) in keys)


@pytest.mark.slow
def test_two_runs_and_the_app_share_a_workspace(tmp_path, workspace, home):
    clip = write_video(tmp_path / "long.mkv", pan(301, (192, 128), 1))
    runs = [subprocess.Popen([COMMAND, "run", clip, *WORDS]) for _ in range(2)]
    wait_until(lambda: len(workspace.runs()) == 2 and workspace.run().progress.done)
    with running_app(home) as url, chromium() as browser:
        page, visits = browser.new_page(), 0
        while any(run.poll() is None for run in runs):
            page.goto(f"{url}/?run={visits % 2 + 1}")
            expect(page.locator("table").first).to_contain_text("anvil-s")
            expect(page.get_by_test_id("stException")).to_have_count(0)
            visits += 1
    assert [run.returncode for run in runs] == [0, 0]
    assert visits > 0
    expected = unbroken(clip, tmp_path)
    for run in (1, 2):
        pd.testing.assert_frame_equal(scores(Run(run)), expected, check_exact=True)


@pytest.mark.parametrize("kilobytes", [900, pytest.param(2500, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_disk_that_really_fills(kilobytes, tmp_path, home):
    need_mount_namespace("a small disk")
    clip, disk = write_video(tmp_path / "long.mkv", pan(81)), tmp_path / "disk"
    expected = unbroken(clip, tmp_path)
    disk.mkdir()
    script = (
        f'mount -t tmpfs -o size={kilobytes}k none "$1"; disk=$1 home=$2; shift 2; '
        'ANVIL_EVAL_HOME=$disk "$@"; echo "status $?" >&2; cp -r "$disk" "$home"'
    )
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", disk, home]
    said = subprocess.run([*command, COMMAND, "run", clip, *WORDS], capture_output=True, text=True)
    assert "status 1" in said.stderr
    assert "disk is full" in said.stderr
    assert "Traceback" not in said.stderr
    stopped = Run()
    assert stopped.state != "running"
    assert 0 < len(stopped.frames) < 120
    subprocess.run([COMMAND, "resume"], check=True)
    pd.testing.assert_frame_equal(scores(Run()), expected, check_exact=True)


def test_every_kind_of_cached_file_is_made_again_when_damaged(clip, tmp_path, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    expected = unbroken(clip, tmp_path)
    files = [
        p for kind in ("graphs", "ranges") for p in cache_folder(kind).iterdir() if not p.suffix
    ]
    assert len(files) == 3
    for path, damage in zip(files, (b"", bytes(100), b"x"), strict=True):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2 * len(damage[:1])] + damage)
    pd.testing.assert_frame_equal(scores(evaluate(clip, **CHOICES)), expected, check_exact=True)


def test_a_damaged_frame_is_not_scored_for_a_new_metric(clip, tmp_path, workspace):
    evaluate(clip, **CHOICES)
    for path in (workspace.folder / "frames").rglob("*.png"):
        data = bytearray(path.read_bytes())
        data[len(data) // 2] ^= 0xFF
        path.write_bytes(data)
    more = CHOICES | {"metrics": "psnr_y"}
    fresh = evaluate(clip, **more, workspace=tmp_path / "fresh")
    assert evaluate(clip, **more).frames["psnr_y"].equals(fresh.frames["psnr_y"])
    assert Frames(workspace).image(1, "truth").shape == (64, 96, 3)


def test_a_weights_file_cut_short_is_named(cli, clip, tmp_path):
    path = tmp_path / "mine.safetensors"
    path.write_bytes(starter_weights(NETWORKS["anvil-s"]).path.read_bytes()[:-1000])
    outcome = cli("run", clip, *WORDS, "--weights", f"anvil-s={path}")
    assert outcome.status == 1
    assert str(path) in outcome.err


def test_a_source_that_moved_stops_a_resume_until_it_is_back(cli, clip, tmp_path, workspace):
    expected = scores(evaluate(clip, **CHOICES))
    workspace.database.query("DELETE FROM scores WHERE triplet = 3")
    moved = shutil.move(clip, tmp_path / "elsewhere.mkv")
    outcome = cli("resume")
    assert outcome.status == 1
    assert f"{clip}: no such file" in outcome.err
    assert len(Run().frames) == 6
    shutil.move(moved, clip)
    assert cli("resume").status == 0
    pd.testing.assert_frame_equal(scores(Run()), expected, check_exact=True)
