"""Runs, the workspace, and what survives a fault."""

import hashlib
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio

from anvil.images import decode_image
from anvil.methods import NETWORKS, interpolator
from anvil.system.cache import cache_folder, digest_of
from anvil.weights import starter_weights
from evaluation import AnvilError, Run, evaluate
from evaluation.candidates import opening
from evaluation.frames.remake import Frames
from evaluation.runs import executors
from evaluation.runs.eta import Eta
from evaluation.runs.runner import execute
from evaluation.workspace.frames import FrameStore
from tests.helpers import COMMAND, pan, peak_memory, wait_until, write_video

QUICK = {"methods": "blend,anvil-s", "metrics": "psnr,ssim", "weights": "starter"}
SCORES = ["sequence", "frame", "method", "precision", "psnr", "ssim"]


@pytest.fixture
def made(monkeypatch):
    """The methods that have made a frame, in order."""
    calls, make = [], interpolator.Interpolator.make_all

    def counting(self, pairs):
        for frame in make(self, pairs):  # a request may be cancelled before it makes anything
            calls.append(self.method.name)
            yield frame

    monkeypatch.setattr(interpolator.Interpolator, "make_all", counting)
    return calls


def resume(workspace, run_id=1):
    workspace.jobs.reopen(workspace.run(run_id))
    execute(workspace, run_id)
    return Run(run_id)


def cancel_after(workspace, rows):
    return lambda run: run.progress.done >= rows and workspace.jobs.cancel(run)


def test_a_baseline_is_one_candidate_and_unmeasured_values_are_empty(clip):
    frames = evaluate(clip, **QUICK, precision="fp32,fp16,int8", device="cpu,auto", limit=1).frames
    frames = frames[frames["device"] == "cpu"]
    assert frames[["method", "precision", "arithmetic"]].to_numpy().tolist() == [
        ["blend", "fp32", "native"],
        ["anvil-s", "fp32", "native"],
        ["anvil-s", "fp16", "emulated"],
        ["anvil-s", "int8", "W8A8"],
    ]
    assert (
        (frames["time_ms"] > 0).tolist()
        == frames["time_ms"].notna().tolist()
        == [False, True, False, True]
    )
    assert frames["prepare_ms"].notna().tolist() == [False, True, True, True]


def test_the_stored_picture_has_the_stored_score(clip, workspace):
    run, frames = evaluate(clip, **QUICK, limit=1, crop="64x32"), Frames(workspace)
    truth, picture = (decode_image(frames.png(1, subject)) for subject in ("truth", 2))
    assert np.array_equal(truth, pan()[1][16:48, 16:80])
    assert peak_signal_noise_ratio(truth, picture) == pytest.approx(run.frames["psnr"][1], abs=1e-9)


def test_scores_are_reused_by_content_and_a_new_metric_needs_no_inference(clip, tmp_path, made):
    first = evaluate(clip, **QUICK)
    made.clear()
    again = evaluate(
        shutil.copy(clip, tmp_path / "copy.mkv"), **QUICK | {"metrics": "psnr,ssim,psnr_y"}
    )
    assert made == []
    assert again.frames[["psnr", "ssim"]].equals(first.frames[["psnr", "ssim"]])
    assert again.frames["psnr_y"].notna().all()


def test_nothing_stale_is_reused(tmp_path, made, monkeypatch):
    path = write_video(tmp_path / "clip.avi", pan(3), "rawvideo", "bgr24")
    before, status = evaluate(path, **QUICK).frames["psnr"], path.stat()
    write_video(path, pan(3, step=3), "rawvideo", "bgr24")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size
    assert (evaluate(path, **QUICK).frames["psnr"] != before).all()
    for change in ({"crop": "64x64"}, {"methods": "anvil-s:centre"}, {"precision": "fp16"}):
        made.clear()
        evaluate(path, **QUICK | change)
        assert any(name.startswith("anvil-s") for name in made), change
    made.clear()
    monkeypatch.setattr(opening, "PROTOCOL_VERSION", -1)
    evaluate(path, **QUICK)
    assert sorted(made) == ["anvil-s", "blend"]


def test_cancel_keeps_scores_and_resume_makes_only_the_rest(workspace, tmp_path, made):
    clip = write_video(tmp_path / "long.mkv", pan(41))
    stopped = evaluate(clip, **QUICK, on_progress=cancel_after(workspace, 2))
    assert stopped.state == "cancelled"
    assert stopped.frames["partial"].all()
    assert 2 <= len(stopped.frames) == len(made) < 40
    finished = resume(workspace)
    assert (finished.state, len(made)) == ("done", 40)
    unbroken = evaluate(clip, **QUICK, workspace=tmp_path / "other")
    assert finished.frames[SCORES].equals(unbroken.frames[SCORES])


@pytest.mark.parametrize("lost", ["triplet = 3", "triplet = 1 AND candidate = 2"])
def test_a_resumed_run_refuses_footage_that_has_changed(clip, workspace, lost):
    evaluate(clip, **QUICK)
    workspace.database.query(f"DELETE FROM scores WHERE {lost}")
    workspace.database.query("DELETE FROM triplets WHERE id NOT IN (SELECT triplet FROM scores)")
    stopped = Run()
    write_video(clip, pan(photograph="coffee"))
    resumed = resume(workspace)
    assert resumed.problems == [f"{clip}: the footage has changed since this run read it."]
    assert resumed.frames[SCORES].equals(stopped.frames[SCORES])


@pytest.mark.slow
def test_a_killed_worker_shows_as_interrupted_and_resumes(tmp_path, workspace):
    clip = write_video(tmp_path / "long.mkv", pan(121, (320, 240)))
    process = subprocess.Popen(
        [COMMAND, "run", clip, "--methods", "blend,mv-blend", "--metrics", "psnr,ssim"]
    )
    wait_until(lambda: workspace.runs() and workspace.run().progress.done > 3)
    with workspace.database.transaction():  # so that it is not stopped in the middle of a commit
        process.send_signal(signal.SIGSTOP)
    assert workspace.run().state == "running"
    with pytest.raises(AnvilError, match="still running"):
        workspace.jobs.reopen(workspace.run(1))
    process.kill()
    process.wait()
    assert workspace.run().state == "interrupted"
    assert 3 < len(Run().frames) < 120
    unbroken = evaluate(
        clip, methods="blend,mv-blend", metrics="psnr,ssim", workspace=tmp_path / "other"
    )
    assert resume(workspace).frames[SCORES].equals(unbroken.frames[SCORES])


def test_one_candidate_out_of_memory_stops_neither_the_others_nor_smaller_frames(
    clip, tmp_path, workspace, monkeypatch
):
    large, make = (
        write_video(tmp_path / "large.mkv", pan(5, (200, 100))),
        interpolator.Interpolator.make_all,
    )

    def greedy(self, pairs):
        if self.method.network and pairs[0][0].size == (200, 100):
            raise MemoryError
        return make(self, pairs)

    with monkeypatch.context() as patched:
        patched.setattr(interpolator.Interpolator, "make_all", greedy)
        run = evaluate([large, clip], **QUICK)
    assert run.problems == [
        "anvil-s fp32 failed. There is not enough memory for 200x100. Try a smaller --crop."
    ]
    assert run.sequences["scored"].tolist() == [2, 0, 3, 3]
    assert (resume(workspace).state, Run().summary["error"].tolist()) == ("done", ["", ""])


def test_a_network_that_cannot_fit_is_refused_alone_before_it_runs(clip, monkeypatch):
    monkeypatch.setattr("anvil.devices.cpu.engines.usable_memory", lambda: 96 * 64 * 500)
    run = evaluate(clip, **QUICK | {"methods": "anvil-s,ifrnet"})
    assert run.summary["scored"].tolist() == [3, 0]
    assert "ifrnet fp32 failed. There is not enough memory" in run.problems[0]
    assert "--crop" in run.problems[0]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "workers"), [(2, 24, [2, 2, 1]), (16, 64, [16, 2, 1]), (6, 4, [6, 1, 1])]
)
def test_workers_fit_the_cores_and_the_memory(cores, gigabytes, workers, monkeypatch):
    monkeypatch.setattr(executors, "usable_cores", lambda: cores)
    monkeypatch.setattr(executors, "total_memory", lambda: gigabytes << 30)
    assert [
        executors.cpu_workers(size) for size in ((448, 256), (1920, 1080), (3840, 2160))
    ] == workers


def test_a_frame_that_fails_is_flagged_and_never_scored(clip, monkeypatch):
    def broken(self, pairs):
        yield interpolator.BadFrameError("NaN.")

    monkeypatch.setattr(interpolator.Interpolator, "make_all", broken)
    run = evaluate(clip, methods="blend", metrics="psnr")
    assert (run.state, run.frames["flags"].tolist()) == ("incomplete", ["failed"] * 3)
    assert run.frames["psnr"].isna().all()


def test_a_full_disk_ends_the_run_and_keeps_its_scores(clip, workspace, monkeypatch):
    put, stored = FrameStore.put_png, []

    def until_full(self, *arguments, **options):
        if len(stored) == 4:
            raise OSError(28, "No space left on device")
        stored.append(put(self, *arguments, **options))

    with monkeypatch.context() as patched:
        patched.setattr(FrameStore, "put_png", until_full)
        run = evaluate(clip, **QUICK)
    assert run.state == "incomplete"
    assert "disk is full" in run.problems[0]
    assert 1 <= len(run.frames) <= 3
    assert len(resume(workspace).frames) == 6


def test_lpips_is_left_empty_on_frames_too_small_for_it(tmp_path, alexnet):
    sources = [write_video(tmp_path / f"{side}.mkv", pan(3, (side, side), 1)) for side in (11, 40)]
    run = evaluate(sources, methods="blend")
    assert (run.state, run.frames["lpips_alex"].notna().tolist()) == ("done", [False, True])
    assert "needs 31 pixels" in run.notices[0]


def test_an_evicted_or_damaged_frame_is_remade_and_checked(clip, workspace):
    evaluate(clip, **QUICK, precision="int8", limit=1)
    original = Frames(workspace).png(1, 2)
    for path in (workspace.folder / "frames").rglob("*.png"):
        path.write_bytes(path.read_bytes()[:-40])
    assert Frames(workspace).png(1, 2) == original
    shutil.rmtree(workspace.folder / "frames")
    workspace.database.query("UPDATE metric_values SET value = value + 0.02")
    with pytest.raises(AnvilError, match=r"0\.02 dB away from its stored score"):
        Frames(workspace).png(1, 2)


def test_scores_and_cached_frames_outlive_their_source(clip, workspace):
    before = evaluate(clip, **QUICK).frames
    clip.unlink()
    assert Run().frames.equals(before)
    assert np.array_equal(Frames(workspace).image(1, "truth"), pan()[1])
    with pytest.raises(AnvilError, match=r"pan\.mkv: no such file"):
        Frames(workspace).png(1, "first")


def test_the_frame_cache_stays_under_its_cap_and_spares_kept_frames(tmp_path, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_FRAME_CACHE_MB", "1")
    store, noise = (
        FrameStore(tmp_path),
        np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8),
    )
    store.put(digest_of("precious"), noise, keep=True)
    for index in range(100):
        store.put(digest_of(index), noise)
        assert (
            sum(path.stat().st_size for path in (tmp_path / "frames").rglob("*.png")) <= 1_000_000
        )
    assert [store.has(digest_of(key)) for key in ("precious", 0, 99)] == [True, False, True]


def test_a_damaged_graph_is_exported_again(clip, tmp_path, monkeypatch):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    before = evaluate(clip, **QUICK).frames
    (graph,) = (path for path in cache_folder("graphs").iterdir() if not path.suffix)
    graph.write_bytes(graph.read_bytes()[:-5000] + bytes(5000))
    assert (
        evaluate(clip, **QUICK, workspace=tmp_path / "other").frames[SCORES].equals(before[SCORES])
    )


def test_weights_that_change_after_planning_are_not_run_under_the_old_hash(
    clip, tmp_path, monkeypatch
):
    monkeypatch.setenv("ANVIL_EVAL_CACHE", str(tmp_path / "cache"))
    path = shutil.copy(starter_weights(NETWORKS["anvil-s"]).path, tmp_path / "mine.safetensors")
    run = evaluate(
        clip, **QUICK | {"weights": f"anvil-s={path}"}, on_progress=lambda _: path.write_bytes(b"x")
    )
    assert "has moved or changed" in run.problems[0]


def test_calibration_on_footage_avoids_the_scored_frames(tmp_path, workspace):
    clip = write_video(tmp_path / "clip.mkv", pan(15))
    copy, options = shutil.copy(clip, tmp_path / "copy.mkv"), QUICK | {"precision": "int8"}
    real = evaluate(clip, **options, limit=2, calibrate=copy)
    assert [t.first_frame for t in workspace.run().setup.calibration.triplets] == [5, 7, 9]
    assert workspace.candidates(1)[1].details["calibration"] == [f"3 triplets of {copy}"]
    assert {"Conv 32/32", "Add 17/17"} < set(
        workspace.candidates(1)[1].details["quantised operators"]
    )
    assert real.summary["psnr"][1] != evaluate(clip, **options, limit=2).summary["psnr"][1]
    with pytest.raises(AnvilError, match="all of it is being scored"):
        evaluate(clip, **options, calibrate=copy)


@pytest.mark.parametrize("protocol", ["1", "3"])
def test_an_older_run_goes_on_except_with_the_changed_prealignment(protocol, clip, workspace):
    evaluate(clip, methods="mv-blend,mv-blend:refined", metrics="psnr")
    workspace.database.query(
        f"UPDATE jobs SET record = json_set(record, '$.provenance.protocol', '{protocol}')"
    )
    workspace.database.query("DELETE FROM scores WHERE triplet = 3")
    resumed = resume(workspace)
    assert resumed.summary["scored"].tolist() == [3, 2]
    assert "mv-blend:refined has changed since run 1" in resumed.problems[0]


def test_time_left_weighs_candidates_and_sizes():
    eta = Eta()
    eta.width = 2
    eta.pixels_left.update({1: 1200, 2: 1200})
    for candidate, seconds in ((1, 30), (2, 1), (1, 3)):  # the first frame includes an export
        eta.tick(candidate, 100, seconds)
        assert eta.seconds_left() is None
    eta.tick(2, 100, 1)
    assert eta.seconds_left() == pytest.approx((10 * 3 + 10 * 1) / 2)


@pytest.mark.slow
def test_memory_is_flat_over_a_clip_ten_times_as_long(tmp_path):
    peaks = []
    for count in (41, 401):
        frames = [np.roll(pan(1, (1280, 720))[0], 3 * index, 1) for index in range(count)]
        clip = write_video(
            tmp_path / f"{count}.mp4", frames, "libx264", "yuv420p", preset="ultrafast"
        )
        del frames
        options = "--methods", "blend,mv-blend", "--metrics", "psnr,ssim"
        peaks.append(peak_memory("run", clip, *options))
    assert peaks[1] < 1.15 * peaks[0]


def test_a_run_records_where_its_scores_came_from(clip, workspace):
    evaluate(clip, **QUICK, precision="int8", limit=1)
    candidate, path = workspace.candidates(1)[1], starter_weights(NETWORKS["anvil-s"]).path
    assert candidate.weights_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert candidate.details["padding"] == "reflect, right and bottom, to a multiple of 16"
    assert candidate.details["calibration"] == ["16 generated scenes for frames up to 480p"]
    assert workspace.run().provenance["onnxruntime"] in candidate.details["runtime"]
