"""Jobs of every kind: `jobs`, `cancel`, `resume` and `repeat`."""

import time
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from anvil.errors import AnvilError
from evaluation.cli import evaluating, profiling, studies, training, video
from evaluation.cli.options import Cluster, Csv, flag, open_workspace
from evaluation.cli.terminal import console, print_grid, say, tell
from evaluation.records.job import Job

if TYPE_CHECKING:
    from evaluation.workspace import Workspace

commands = Typer()

_WHICH_HELP = (
    "As `jobs` lists it, such as: study 2. The kinds are run, study, latency, video and training."
)
_WHICH = Argument(metavar="[KIND] [NUMBER]", description=_WHICH_HELP, show_default="the newest run")
Which = Annotated[list[str] | None, _WHICH]
Overwrite = Annotated[bool, flag("--overwrite", "Replace the output of a video or a training.")]


@commands.command()
def jobs() -> None:
    """List the runs, studies, latency tests, videos and trainings, newest first."""
    from evaluation.report.runs import jobs_grid
    from evaluation.worker import all_jobs

    workspace = open_workspace()
    if found := all_jobs(workspace):
        print_grid(jobs_grid(found))
    else:
        tell(f"The workspace {workspace.folder} has no jobs yet. Try: anvil-eval run sample")


@commands.command()
def cancel(which: Which = None) -> None:
    """Stop a job, wherever it was started. Its results so far are kept."""
    from evaluation.jobs import POLL_SECONDS
    from evaluation.worker import all_jobs

    workspace = open_workspace()
    running = [f"{other.kind} {other.id}" for other in all_jobs(workspace) if other.is_active]
    hint = f" Running now: {', '.join(running)}." if running else ""
    if running and not (which or workspace.runs()):
        raise AnvilError(f"Name the job to cancel.{hint}")
    job = _named_job(workspace, which)
    if not job.is_active:
        raise AnvilError(f"{job.label} is not running; it is {job.state}.{hint}")
    workspace.jobs.cancel(job)
    with console().status(f"{job.label} is cancelling"):
        while (job := workspace.jobs.get(type(job), job.id)).is_active:
            time.sleep(POLL_SECONDS)
    say(f"{job.label} is {job.state}.")


@commands.command()
def resume(
    which: Which = None, cluster: Cluster = None, csv: Csv = None, overwrite: Overwrite = False
) -> None:
    """Go on with a run, a study, a video or a training that has stopped."""
    _start_again(which, cluster, csv, overwrite, is_repeat=False)


@commands.command()
def repeat(
    which: Which = None, cluster: Cluster = None, csv: Csv = None, overwrite: Overwrite = False
) -> None:
    """Start a new job with the settings of an earlier one."""
    _start_again(which, cluster, csv, overwrite, is_repeat=True)


def _start_again(
    which: Which, cluster: Cluster, csv: Csv, overwrite: bool, is_repeat: bool
) -> None:
    from evaluation import worker
    from evaluation.conversion.records import Conversion
    from evaluation.profiling.records import LatencyTest
    from evaluation.report.export import csv_output
    from evaluation.runs.cluster import check_address
    from evaluation.training.records import Training
    from evaluation.workspace.records import RunRecord
    from evaluation.workspace.studies import StudyRecord

    workspace = open_workspace()
    job = _named_job(workspace, which)
    if cluster and not isinstance(job, RunRecord):
        raise AnvilError("Only a run can be spread over a cluster.")
    if isinstance(job, Conversion | Training):
        if csv:
            raise AnvilError(f"A {job.noun} has no table to write.")
        job.overwrite = overwrite or (job.overwrite and not is_repeat)
    table = csv_output(csv, job.input_paths)
    check_address(cluster)
    if is_repeat:
        job = worker.repeat(workspace, job)
        tell(f"It is repeated as {job.label.lower()}.")
    else:
        worker.resume(workspace, job)
    match job:
        case RunRecord():
            evaluating.carry_out_run(workspace, job, table, cluster)
        case StudyRecord():
            studies.carry_out_study(workspace, job, table)
        case LatencyTest():
            profiling.carry_out_test(workspace, job, table)
        case Conversion():
            video.carry_out_conversion(workspace, job)
        case Training():
            training.carry_out_training(workspace, job)


def _named_job(workspace: "Workspace", which: Which) -> Job:
    from evaluation.worker import find_job

    words = " ".join(which or []).lower().split()
    words.sort(key=str.isdecimal)
    number = int(words.pop()) if words and words[-1].isdecimal() else None
    return find_job(workspace, " ".join(words).removesuffix(" test") or "run", number)
