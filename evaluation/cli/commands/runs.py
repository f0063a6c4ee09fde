"""Looking after runs and the space that they take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

commands = Typer()


@commands.command()
def runs() -> None:
    """List the workspace's runs, newest first, with the size of their frames."""
    from evaluation.cli.upkeep import list_runs

    list_runs()


@commands.command()
def name(
    run: int, words: Annotated[list[str], Argument(metavar="NAME", help="'' takes it away.")]
) -> None:
    """Give a run a name, which shows wherever it is listed."""
    from evaluation.cli.upkeep import name_run

    name_run(run, " ".join(words))


@commands.command()
def delete(
    runs: Annotated[list[int], Argument(metavar="RUN...")],
    with_studies: Annotated[
        bool, Option("--with-studies", help="Also delete the studies that they are steps of.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False,
) -> None:
    """Delete runs, and the frames that no other run uses."""
    from evaluation.cli.upkeep import delete_runs

    delete_runs(runs, with_studies, yes)


@commands.command()
def space() -> None:
    """Show what takes room on the disk."""
    from evaluation.cli.upkeep import show_space

    show_space()


@commands.command()
def clear_cache(
    downloads: Annotated[
        bool, Option("--downloads", help="Also remove downloaded weights and footage.")
    ] = False,
) -> None:
    """Remove the frames and graphs that can be made again."""
    from evaluation.cli.upkeep import clear

    clear(downloads)


@commands.command()
def uploads(
    remove: Annotated[
        list[str] | None,
        Option(metavar="UPLOAD", help="Its id, or its file's name. May be repeated."),
    ] = None,
) -> None:
    """List the files that were uploaded in the app, or remove some."""
    from evaluation.cli.upkeep import remove_uploads, show_uploads

    if remove:
        remove_uploads(remove)
    else:
        show_uploads()


@commands.command()
def pack(
    run: Annotated[int | None, Argument(show_default="the newest")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", show_default="run-RUN.anvilpack")
    ] = None,
    limit: Annotated[
        int | None,
        Option(
            min=0,
            metavar="N",
            help="Take the frames of N triplets of each sequence, evenly spread.",
            show_default="all",
        ),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output file.")] = False,
) -> None:
    """Write a run's scores and frames as one file, for a colleague."""
    from evaluation.cli.upkeep import pack_run

    pack_run(run, output, limit, overwrite)


@commands.command()
def unpack(file: Path) -> None:
    """Open a pack as a run of this workspace."""
    from evaluation.cli.upkeep import unpack_run

    unpack_run(file)
