"""The registry of kinds of job, and the process that `jobs.spawn` starts to carry one out."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic

from anvil.errors import AnvilError, unknown_name
from anvil.system.heap import keep_freed_memory
from evaluation.conversion.convert import convert, store_conversion
from evaluation.conversion.records import Conversion
from evaluation.jobs import J
from evaluation.profiling.latency import measure
from evaluation.profiling.plan import plan_latency_test
from evaluation.profiling.records import LatencyTest
from evaluation.records.job import Job
from evaluation.runs.plan import make_plan
from evaluation.runs.runner import check_resumable, execute, store
from evaluation.studies.lab import conduct
from evaluation.training.records import Training
from evaluation.uploads import check_not_removed
from evaluation.workspace import Workspace
from evaluation.workspace.records import RunRecord
from evaluation.workspace.studies import StudyRecord


@dataclass(frozen=True)
class Kind(Generic[J]):
    record: type[J]
    store_again: Callable[[Workspace, J], J]
    """Checks a job's settings anew, and stores a new job that has them."""
    carry_out: Callable[[Workspace, J], object]


def _trainer() -> Any:
    from evaluation.training import job  # only when needed, since it imports torch

    return job


_ALL: list[Kind[Any]] = [
    Kind(
        RunRecord,
        lambda workspace, run: store(workspace, make_plan(run.request)),
        lambda workspace, run: execute(workspace, run.id),
    ),
    Kind(
        StudyRecord,
        lambda workspace, s: workspace.jobs.add(StudyRecord(s.study, s.request, s.budget_db)),
        conduct,
    ),
    Kind(
        LatencyTest,
        lambda workspace, test: workspace.jobs.add(plan_latency_test(test.request)),
        measure,
    ),
    Kind(Conversion, store_conversion, convert),
    Kind(
        Training,
        lambda workspace, training: _trainer().store_training(workspace, training),
        lambda workspace, training: _trainer().fine_tune(workspace, training),
    ),
]
KINDS = {kind.record.kind: kind for kind in _ALL}


def find_job(workspace: Workspace, kind: str, id: int | None) -> Job:
    """That job, or the newest of its kind."""
    if kind not in KINDS:
        raise unknown_name("kind of job", kind, KINDS)
    return workspace.jobs.get(KINDS[kind].record, id)


def all_jobs(workspace: Workspace) -> list[Job]:
    """Newest first."""
    jobs = [job for kind in _ALL for job in workspace.jobs.all(kind.record)]
    return sorted(jobs, key=lambda job: -job.created)


def repeat(workspace: Workspace, job: J) -> J:
    """A new job with the same settings, stored and ready to be carried out."""
    _check_again(workspace, job, "repeat")
    return KINDS[job.kind].store_again(workspace, job)


def resume(workspace: Workspace, job: Job) -> None:
    """Make a job that has stopped ready to be carried on."""
    if not job.is_resumable:
        raise AnvilError(f"A {job.noun} cannot be resumed, but it can be repeated.")
    _check_again(workspace, job, "go on with")
    # A run that is done may still lack a metric whose backbone can be downloaded by now.
    if isinstance(job, RunRecord):
        check_resumable(workspace, job)
    elif job.is_finished:
        raise AnvilError(f"{job.label} is done. It can be repeated.")
    elif isinstance(job, Training):
        _trainer().checked_output(workspace, job)
    workspace.jobs.reopen(job)


def _check_again(workspace: Workspace, job: Job, verb: str) -> None:
    workspace.database.check_writable()
    if reason := job.why_not_again():
        raise AnvilError(f"{job.label} {reason} to {verb}.")
    check_not_removed(workspace, job)


def _work(folder: str, kind: str, id: str) -> None:
    keep_freed_memory()
    workspace = Workspace(Path(folder))
    KINDS[kind].carry_out(workspace, find_job(workspace, kind, int(id)))


if __name__ == "__main__":
    _work(*sys.argv[1:])
