"""`jobs`, `cancel`, `resume` and `repeat`."""

import time
from pathlib import Path

from anvil.errors import AnvilError
from evaluation.cli.converting import show_conversion
from evaluation.cli.profiling import show_latency_test
from evaluation.cli.running import show_run
from evaluation.cli.studying import show_study
from evaluation.cli.terminal import err, out, print_grid, say
from evaluation.conversion.records import Conversion
from evaluation.jobs import POLL_SECONDS
from evaluation.profiling.records import LatencyTest
from evaluation.records.job import Job
from evaluation.report.export import csv_output
from evaluation.report.runs import jobs_grid
from evaluation.runs.cluster import check_address
from evaluation.training.records import Training
from evaluation.worker import all_jobs, find_job, repeat, resume
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.studies import StudyRecord


def list_jobs() -> None:
    workspace = Workspace()
    if jobs := all_jobs(workspace):
        print_grid(jobs_grid(jobs))
    else:
        say(err, f"The workspace {workspace.folder} has no jobs yet. Try: anvil-eval run sample")


def cancel_job(words: list[str]) -> None:
    workspace = Workspace()
    job = _named(workspace, words)
    if not job.is_active:
        running = [f"{other.kind} {other.id}" for other in all_jobs(workspace) if other.is_active]
        hint = f" Running now: {', '.join(running)}." if running else ""
        raise AnvilError(f"{job.label} is not running; it is {job.state}.{hint}")
    workspace.jobs.cancel(job)
    with err.status(f"{job.label} is cancelling"):
        while (job := workspace.jobs.get(type(job), job.id)).is_active:
            time.sleep(POLL_SECONDS)
    say(out, f"{job.label} is {job.state}.")


def start_again(
    words: list[str],
    csv: Path | None,
    cluster: str | None,
    is_repeat: bool,
    overwrite: bool = False,
) -> None:
    workspace = Workspace()
    job = _named(workspace, words)
    if cluster and not isinstance(job, RunRecord):
        raise AnvilError("Only a run can be spread over a cluster.")
    if isinstance(job, Conversion | Training):
        if csv:
            raise AnvilError(f"A {job.noun} has no table to write.")
        job.overwrite = overwrite if is_repeat else job.overwrite
    table = csv_output(csv, job.input_paths)
    check_address(cluster)
    if is_repeat:
        job = repeat(workspace, job)
        say(err, f"It is repeated as {job.label.lower()}.")
    else:
        resume(workspace, job)
    match job:
        case RunRecord():
            show_run(workspace, job, table, cluster)
        case StudyRecord():
            show_study(workspace, job, table)
        case LatencyTest():
            show_latency_test(workspace, job, table)
        case Conversion():
            show_conversion(workspace, job)
        case Training():
            from evaluation.cli.training import show_training  # it imports torch

            show_training(workspace, job)


def _named(workspace: Workspace, words: list[str]) -> Job:
    kind = " ".join(words).lower().split()
    number = int(kind.pop()) if kind and kind[-1].isdecimal() else None
    return find_job(workspace, " ".join(kind).removesuffix(" test") or RunRecord.kind, number)
