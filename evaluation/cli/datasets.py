"""Getting a dataset: `fetch`."""

from functools import partial
from typing import Annotated

from typer import Argument, Option, Typer, confirm

from anvil.errors import AnvilError
from evaluation.cli.options import flag
from evaluation.cli.terminal import console, tell

commands = Typer()

_FROM_HELP = "From now on use this copy or mirror (or 'default'), and download nothing yet."


@commands.command()
def fetch(
    dataset: Annotated[
        str, Argument(description="xiph, xiph-cif, xiph-2k, xiph-4k, vimeo90k or DATASET/CLIP.")
    ],
    place: Annotated[
        str | None, Option("--from", metavar="PATH|URL", description=_FROM_HELP)
    ] = None,
    yes: Annotated[bool, flag("--yes -y", "Accept the size and the terms.")] = False,
) -> None:
    """Download a whole dataset, or say where your copy is."""
    from rich import progress
    from rich.filesize import decimal

    from evaluation.layout import catalogue
    from evaluation.sources.catalogued import catalogue_of, find_catalogued, transfers
    from evaluation.sources.locations import location, set_location

    name = catalogue_of(dataset)
    if "url" not in catalogue(name):
        raise AnvilError(f"{dataset} needs no download.")
    if place:
        set_location(name, place)
        tell(f"{dataset.partition('/')[0]} is now taken from {location(name)}")
        return
    if wanted := transfers(dataset):
        size = decimal(sum(transfer.total_bytes for transfer in wanted))
        tell(catalogue(name)["terms"], f"This downloads {size} from {location(name)}")
        if not yes:
            confirm("Go on?", abort=True, err=True)
    amounts = progress.BarColumn(), progress.DownloadColumn()
    rates = progress.TransferSpeedColumn(), progress.TimeRemainingColumn()
    bars = progress.Progress("{task.description}", *amounts, *rates, console=console())

    def show(task: progress.TaskID, done: int, total: int) -> None:
        bars.update(task, completed=done, total=total or None)

    with bars:
        for transfer in wanted:
            transfer.run(partial(show, bars.add_task(transfer.name, total=transfer.total_bytes)))
    found = find_catalogued(dataset)
    tell(*(f"Note: {notice}" for notice in found.notices + found.problems))
    tell(f"{dataset} is ready: {sum(s.available for s in found.sequences):,} triplets.")
