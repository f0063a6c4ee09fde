"""`runs`, `name`, `delete`, `space`, `clear-cache`, `uploads`, `pack` and `unpack`."""

from pathlib import Path

import typer
from rich.filesize import decimal

from anvil.errors import AnvilError
from evaluation.cli.progress import display
from evaluation.cli.terminal import err, is_standard_output, out, print_grid, say
from evaluation.report.runs import (
    deletion_lines,
    draw_everything,
    freed_text,
    runs_grid,
    space_grid,
)
from evaluation.workspace import Workspace
from evaluation.workspace.deleting import delete, plan_deletion
from evaluation.workspace.sizes import run_sizes
from evaluation.workspace.space import clear_cache, parts


def list_runs() -> None:
    workspace = Workspace()
    if found := workspace.runs():
        print_grid(runs_grid(found, run_sizes(workspace, [run.id for run in found])))
    else:
        say(err, f"The workspace {workspace.folder} has no runs yet. Try: anvil-eval run sample")


def name_run(run_id: int, name: str) -> None:
    workspace = Workspace()
    workspace.jobs.rename(run := workspace.run(run_id), name)
    say(out, f"{run.label}: {run.title}")


def delete_runs(run_ids: list[int], with_studies: bool, agreed: bool) -> None:
    workspace = Workspace()
    deletion = plan_deletion(workspace, run_ids)
    if deletion.studies and not with_studies:
        study = deletion.studies[0]
        raise AnvilError(
            f"Run {min(set(run_ids) & set(study.runs))} is a step of the {study.study} study "
            f"{study.id}. Add --with-studies to delete that too, with all its steps."
        )
    if not agreed:
        for line in deletion_lines(deletion):
            say(err, line)
        typer.confirm("Delete?", abort=True, err=True)
    freed, count = delete(workspace, deletion), len(deletion.runs)
    say(out, f"Deleted {count:,} run{'s' * (count > 1)}, and {decimal(freed)} of frames.")


def show_space() -> None:
    print_grid(space_grid(parts(Workspace())))


def clear(downloads: bool) -> None:
    say(out, freed_text(clear_cache(Workspace(), downloads)))


def show_uploads() -> None:
    from evaluation.report.uploads import CONSEQUENCES, uploads_grid
    from evaluation.uploads import list_uploads

    workspace = Workspace()
    if found := list_uploads(workspace):
        print_grid(uploads_grid(found))
        say(err, CONSEQUENCES)
    else:
        say(err, f"The workspace {workspace.folder} has no uploads.")


def remove_uploads(ids: list[str]) -> None:
    from evaluation.report.uploads import removed_text
    from evaluation.uploads import remove_upload

    workspace = Workspace()
    for id in dict.fromkeys(ids):
        say(out, removed_text(remove_upload(workspace, id)))


def pack_run(run_id: int | None, output: Path | None, limit: int | None, overwrite: bool) -> None:
    from evaluation.packs.manifest import SUFFIX
    from evaluation.packs.writing import write_pack

    workspace = Workspace()
    run = workspace.run(run_id)
    path = output or Path(f"run-{run.id}{SUFFIX}")
    with display(f"{path} was not written.") as shown:
        packed = write_pack(workspace, run.id, path, limit, overwrite, shown.counter("Packing"))
    size = decimal(packed.byte_count)
    console = err if is_standard_output(path) else out
    say(console, f"Wrote {path}: run {run.id} with {packed.frames:,} frames, {size}.")
    for problem in packed.problems:
        say(err, f"Error: {problem}", "red")
    if packed.problems:
        raise typer.Exit(1)


def unpack_run(path: Path) -> None:
    from evaluation.packs.opening import open_pack_file

    workspace = Workspace()
    with display("Nothing was changed.") as shown:
        run_id = open_pack_file(workspace, path, draw_everything, shown.counter("Checking"))
    say(out, f"It is run {run_id}: {workspace.run(run_id).title}")
