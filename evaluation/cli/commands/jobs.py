"""Jobs of every kind: listing, stopping and starting them again."""

from typing import Annotated

from typer import Argument, Option, Typer

from evaluation.cli.options import Cluster, Csv

commands = Typer()

Which = Annotated[
    list[str] | None,
    Argument(
        metavar="[KIND] [NUMBER]",
        help="As `jobs` lists it, such as: study 2. The kinds are run, study, latency, video and "
        "training.",
        show_default="the newest run",
    ),
]


@commands.command()
def jobs() -> None:
    """List the runs, studies, latency tests, videos and trainings, newest first."""
    from evaluation.cli.jobs import list_jobs

    list_jobs()


@commands.command()
def cancel(which: Which = None) -> None:
    """Stop a job, wherever it was started. Its results so far are kept."""
    from evaluation.cli.jobs import cancel_job

    cancel_job(which or [])


@commands.command()
def resume(which: Which = None, cluster: Cluster = None, csv: Csv = None) -> None:
    """Go on with a run, a study or a training that has stopped."""
    from evaluation.cli.jobs import start_again

    start_again(which or [], csv, cluster, is_repeat=False)


@commands.command()
def repeat(
    which: Which = None,
    cluster: Cluster = None,
    csv: Csv = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace the file that a video or a training has made.")
    ] = False,
) -> None:
    """Start a new job with the settings of an earlier one."""
    from evaluation.cli.jobs import start_again

    start_again(which or [], csv, cluster, is_repeat=True, overwrite=overwrite)
