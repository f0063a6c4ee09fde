"""Listing, naming, deleting and packing runs, and freeing the space that they take."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from anvil.errors import AnvilError
from evaluation.cli.options import Overwrite, flag, open_workspace, output_file, takes
from evaluation.cli.progress import display
from evaluation.cli.terminal import exit_if_any, print_grid, say, tell
from evaluation.wording import count_of

commands = Typer()

_LIMIT_HELP = "Take the frames of N spans (triplets) of each sequence, evenly spread."
_LOOPS_HELP = "Also take every candidate's loops of up to N scenes, for a blind test."


@commands.command()
def runs() -> None:
    """List the workspace's runs, newest first, with the size of their frames."""
    from evaluation.report.runs import runs_grid
    from evaluation.workspace.sizes import run_sizes

    workspace = open_workspace()
    if found := workspace.runs():
        print_grid(runs_grid(found, run_sizes(workspace, [run.id for run in found])))
    else:
        tell(f"The workspace {workspace.folder} has no runs yet. Try: anvil-eval run sample")


@commands.command()
def name(
    run: int,
    words: Annotated[list[str], Argument(metavar="NAME", description="'' removes the name.")],
) -> None:
    """Give a run a name, which shows wherever it is listed."""
    workspace = open_workspace()
    record = workspace.run(run)
    workspace.jobs.rename(record, " ".join(words))
    say(f"{record.label}: {record.title}")


@commands.command()
def delete(
    runs: Annotated[list[int], Argument(metavar="RUN...")],
    with_studies: Annotated[
        bool, flag("--with-studies", "Also delete the studies that they are steps of.")
    ] = False,
    yes: Annotated[bool, flag("--yes -y", "Do not ask first.")] = False,
) -> None:
    """Delete runs, and the frames that no other run uses."""
    from rich.filesize import decimal

    from evaluation.report.runs import deletion_lines
    from evaluation.workspace import deleting

    workspace = open_workspace()
    deletion = deleting.plan_deletion(workspace, runs)
    if deletion.studies and not with_studies:
        study = deletion.studies[0]
        raise AnvilError(
            f"Run {min(set(runs) & set(study.runs))} is a step of the {study.study} study "
            f"{study.id}. Add --with-studies to delete that too, with all its steps."
        )
    if not yes:
        tell(*deletion_lines(deletion))
        confirm("Delete?", abort=True, err=True)
    freed, count = deleting.delete(workspace, deletion), len(deletion.runs)
    say(f"Deleted {count_of(count, 'run')}, and {decimal(freed)} of frames.")


@commands.command()
def space() -> None:
    """Show what takes room on the disk."""
    from evaluation.report.runs import space_grid
    from evaluation.workspace.space import parts

    print_grid(space_grid(parts(open_workspace())))


@commands.command()
def clear_cache(
    downloads: Annotated[
        bool, flag("--downloads", "Also remove downloaded weights and footage.")
    ] = False,
    videos: Annotated[
        bool, flag("--videos", "Also remove the frames that stopped videos would go on from.")
    ] = False,
) -> None:
    """Remove the frames and graphs that can be made again."""
    from evaluation.conversion.resuming import discard_unfinished
    from evaluation.report.runs import freed_text
    from evaluation.workspace import space

    workspace = open_workspace()
    freed = space.clear_cache(workspace, downloads)
    if videos:
        freed["Unfinished videos"] = discard_unfinished(workspace)
    say(freed_text(freed))


@commands.command()
def uploads(
    remove: Annotated[
        list[str] | None, takes("UPLOAD", "Its id, or its file's name. May be repeated.")
    ] = None,
) -> None:
    """List the files that were uploaded in the app, or remove some."""
    from evaluation.report.uploads import CONSEQUENCES, removed_text, uploads_grid
    from evaluation.uploads import list_uploads, remove_upload

    workspace = open_workspace()
    if remove:
        for upload in dict.fromkeys(remove):
            say(removed_text(remove_upload(workspace, upload)))
    elif found := list_uploads(workspace):
        print_grid(uploads_grid(found))
        tell(CONSEQUENCES)
    else:
        tell(f"The workspace {workspace.folder} has no uploads.")


@commands.command()
def pack(
    run: Annotated[int | None, Argument(show_default="the newest")] = None,
    output: Annotated[Path | None, output_file("run-RUN.anvilpack")] = None,
    limit: Annotated[
        int | None, Option(ge=0, metavar="N", description=_LIMIT_HELP, show_default="all")
    ] = None,
    loops: Annotated[
        int, Option(ge=0, le=1000, metavar="N", description=_LOOPS_HELP, show_default="none")
    ] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a run's scores, votes and frames as one file, for a colleague."""
    from rich.filesize import decimal

    from evaluation.packs.manifest import SUFFIX
    from evaluation.packs.writing import write_pack

    workspace = open_workspace()
    run = workspace.run(run).id
    path = output or Path(f"run-{run}{SUFFIX}")
    with display(f"{path} was not written.") as shown:
        packed = write_pack(workspace, run, path, limit, overwrite, shown.counter("Packing"), loops)
    message = f"Wrote {path} ({decimal(packed.byte_count)}): run {run} with {packed.contents}."
    say(message, stderr=_is_standard_output(path))  # or it would end up inside the pack
    exit_if_any(packed.problems)


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


@commands.command()
def unpack(file: Path) -> None:
    """Open a pack as a run of this workspace, or add its votes to the run that it is of."""
    from evaluation.packs.opening import open_pack_file
    from evaluation.report.runs import draw_everything
    from evaluation.report.votes import unpacked_text

    workspace = open_workspace()
    known = workspace.votes.ids()
    with display("Nothing was changed.") as shown:
        run_id = open_pack_file(workspace, file, draw_everything, shown.counter("Checking"))
    say(unpacked_text(workspace, run_id, known))
