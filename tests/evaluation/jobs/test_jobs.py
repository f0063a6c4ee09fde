"""Every kind of job has the same states, and is cancelled, repeated and resumed in one way."""

import signal
import subprocess
import threading
import time
from functools import partial

import pytest

from anvil.devices.isolation import call_pooled
from anvil.errors import AnvilError
from evaluation import Run, evaluate
from evaluation.conversion.convert import store_conversion
from evaluation.conversion.records import Choices, Conversion
from evaluation.conversion.videos import delete_video, video_path
from evaluation.jobs import carry_out, spawn
from evaluation.runs.runner import execute
from evaluation.sources.locations import set_location
from evaluation.worker import KINDS, all_jobs, find_job
from evaluation.workspace import jobs as job_store
from evaluation.workspace.studies import StudyRecord
from tests.helpers import COMMAND, numbered, pan, wait_until, write_video, write_y4m

PROMPTLY_SECONDS = 10
"""What is cancelled here would otherwise take a minute or more."""


def commands(clip, folder, long):
    """For each kind of job, a command that is over at once, or that goes on for minutes."""
    training = "--weights", "starter", "--batch", 1, "--steps", 10**6 if long else 5
    slow = "rife,ifrnet" if long else "anvil-s"
    return {
        "run": ["run", clip, "--methods", slow, "--metrics", "psnr"],
        "study": ["study", "prealign", clip, "--methods", "anvil-m" if long else "mv-blend"],
        "latency": ["latency", "--methods", "anvil-s", "--precision", "fp32", "--size", "64x48"]
        + (["--sustain", 10] if long else ["--runs", 3]),
        "video": ["interpolate", clip, folder / "out.mp4", "--method", slow.split(",")[0]],
        "training": ["train", "anvil-s", clip, "-o", folder / "tuned.safetensors", *training],
    }


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    frames = pan(41, (320, 192))
    there_and_back = [*frames[:-1], *frames[:0:-1]]
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    return write_video(path, there_and_back * 12, "libx264", "yuv420p", preset="ultrafast")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_job_is_cancelled_from_another_process(kind, long_clip, tmp_path, workspace, cli):
    arguments = commands(long_clip, tmp_path, long=True)[kind]
    if kind == "training":
        arguments += ["--limit", 4]
    process = subprocess.Popen([COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: any(j.kind == kind and j.progress.activity for j in all_jobs(workspace)))
        with workspace.database.transaction():  # so that it is not stopped while it holds a lock
            process.send_signal(signal.SIGSTOP)
        assert find_job(workspace, kind, 1).state == "running"
        workspace.jobs.cancel(find_job(workspace, kind, 1))
        assert f"{kind} 1" in next(x for x in cli("jobs").out.splitlines() if "cancelling" in x)
        process.send_signal(signal.SIGCONT)
        said = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert "cancelled" in said
    assert process.returncode != 0
    assert {job.state for job in all_jobs(workspace)} == {"cancelled"}
    assert list(tmp_path.glob("*.mp4")) == []
    assert "is not running; it is cancelled" in cli("cancel", kind, 1).err


@pytest.mark.parametrize("kind", KINDS)
def test_a_job_is_repeated_with_its_settings_from_any_folder(
    kind, tmp_path, workspace, cli, monkeypatch
):
    write_video(tmp_path / "clip.mkv", pan(21, (128, 96)))
    monkeypatch.chdir(tmp_path)
    cli(*commands("clip.mkv", tmp_path, long=False)[kind])
    monkeypatch.chdir(workspace.folder)
    if kind in ("video", "training"):
        assert "add --overwrite" in cli("repeat", kind).err
    assert f"repeated as {KINDS[kind].record.noun} 2" in cli("repeat", kind, 1, "--overwrite").err
    first, second = (find_job(workspace, kind, id) for id in (1, 2))
    assert [first.state, second.state] == ["done", "done"]
    for name in {"request", "choices", "settings", "sources", "output"} & set(vars(first)):
        assert getattr(second, name) == getattr(first, name)
    if kind != "run":
        assert "can be repeated" in cli("resume", kind, 2).err


def test_a_study_and_a_training_are_resumed(clip, tmp_path, workspace, cli):
    from evaluation import train
    from evaluation.studies import find_study
    from evaluation.studies.lab import conduct, plan_study

    study = workspace.jobs.add(plan_study(find_study("prealign"), clip, "mv-blend"))
    conduct(workspace, study, lambda now: now.progress.done and workspace.jobs.cancel(now))
    assert workspace.jobs.get(StudyRecord, 1).state == "cancelled"
    assert cli("resume", "study", 1).status == 0
    assert workspace.jobs.get(StudyRecord, 1).findings.conclusion

    def cancel_at_step_2(now):
        if (now.progress.unit, now.progress.done) == ("steps", 2):
            workspace.jobs.cancel(now)

    footage = write_video(tmp_path / "long.mkv", pan(21, (128, 96)))
    options = {"output": tmp_path / "t.safetensors", "weights": "starter", "steps": 20, "batch": 1}
    with pytest.raises(AnvilError, match="Training 1 was cancelled"):
        train("anvil-s", footage, **options, restart=True, on_progress=cancel_at_step_2)
    assert "Resuming at step 3." in cli("resume", "training").err
    assert find_job(workspace, "training", 1).state == "done"
    assert options["output"].exists()

    options["output"] = tmp_path / "again.safetensors"
    with pytest.raises(AnvilError, match="Training 2 was cancelled"):
        train("anvil-s", footage, **options, on_progress=cancel_at_step_2)
    train("anvil-s", footage, **options)
    assert [job.state for job in all_jobs(workspace) if job.kind == "training"] == ["done", "done"]


def test_a_resume_that_is_cancelled_at_once_still_counts_the_scores_so_far(clip, workspace):
    evaluate(clip, methods="blend", metrics="psnr")
    workspace.jobs.reopen(run := workspace.run())
    workspace.jobs.cancel(run)
    assert execute(workspace, run.id).progress.text().startswith("3 of 3 scores")


def test_a_call_into_a_vendors_library_is_cancelled_at_once(workspace, clip):
    job = store_conversion(workspace, Conversion(str(clip), Choices("blend")))
    hang = partial(call_pooled, "The sleeper", "time:sleep", 600, timeout_s=600)
    threading.Timer(1, workspace.jobs.cancel, [job]).start()
    started = time.monotonic()
    assert carry_out(workspace, job, lambda _: hang()).state == "cancelled"
    assert time.monotonic() - started < PROMPTLY_SECONDS


def test_a_hanging_download_of_footage_is_cancelled_at_once(server, tmp_path, workspace):
    name = "tractor_1080p25.y4m"
    server.files[name] = write_y4m(tmp_path / name, numbered(61)).read_bytes()
    set_location("xiph", server.url)

    def hang_and_then_cancel(run):
        if server.gate.is_set():
            server.gate.clear()
            threading.Timer(2, workspace.jobs.cancel, [run]).start()

    started = time.monotonic()
    run = evaluate(
        "xiph/tractor", methods="blend", metrics="psnr", on_progress=hang_and_then_cancel
    )
    assert (run.state, len(run.frames)) == ("cancelled", 0)
    assert time.monotonic() - started < PROMPTLY_SECONDS


def test_a_spawned_job_fails_dies_and_is_deleted(workspace, clip, tmp_path, monkeypatch):
    gone = write_video(tmp_path / "gone.mkv", pan())
    made, failed, dead = (
        store_conversion(workspace, Conversion(str(path), Choices("blend")))
        for path in (clip, gone, clip)
    )
    gone.unlink()
    spawn(workspace, made)
    spawn(workspace, failed)
    wait_until(lambda: sum(job.is_active for job in all_jobs(workspace)) == 1)
    monkeypatch.setattr(job_store, "STARTING_SECONDS", 0)
    assert [job.state for job in all_jobs(workspace)] == ["interrupted", "incomplete", "done"]
    assert "no such file" in workspace.jobs.get(Conversion, failed.id).problems[0]
    assert sorted(workspace.folder.glob("videos/*/*.mp4")) == [
        video_path(workspace, made.id, side) for side in ("after", "before")
    ]
    delete_video(workspace, dead)
    assert store_conversion(workspace, dead).id == dead.id + 1


def test_a_video_never_takes_a_folder_of_the_users(workspace, clip):
    mine = video_path(workspace, 1, "after")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    assert store_conversion(workspace, Conversion(str(clip), Choices("blend"))).id == 2


@pytest.mark.parametrize("record", ['{"request": 5}', '{"requ', "[]"])
def test_a_damaged_record_is_named_and_hides_no_other_job(record, clip, workspace, cli):
    for _ in range(2):
        evaluate(clip, methods="blend", metrics="psnr")
    workspace.database.query("UPDATE jobs SET record = ? WHERE id = 2", record)
    assert [job.label for job in all_jobs(workspace)] == ["Run 1"]
    assert "the record of run 2 is damaged" in cli("export", 2).err
    assert len(Run(1).frames) == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["cancel"], "has no run yet"),
        (["repeat", "study", 4], "has no study 4"),
        (["repeat", "Latency", "test", 1], "has no latency test 1"),
        (["resume", "studdy", 1], "Did you mean 'study'?"),
        (["resume", "9" * 30], "has no run"),
    ],
)
def test_a_job_that_is_not_there_is_a_clear_error(words, cause, cli):
    done = cli(*words)
    assert done.status == 1
    assert cause in done.err
