"""`fetch`."""

from functools import partial

import typer
from rich import progress
from rich.filesize import decimal

from anvil.errors import AnvilError
from evaluation.cli.terminal import err, say
from evaluation.layout import catalogue
from evaluation.sources.catalogued import catalogue_of, find_catalogued, transfers
from evaluation.sources.locations import location, set_location


def fetch_dataset(source: str, place: str | None, accepted: bool) -> None:
    name = catalogue_of(source)
    if "url" not in catalogue(name):
        raise AnvilError(f"{source} needs no download.")
    if place:
        set_location(name, place)
        say(err, f"{name} is now taken from {location(name)}")
        return
    if wanted := transfers(source):
        size = decimal(sum(transfer.total_bytes for transfer in wanted))
        say(err, catalogue(name)["terms"])
        say(err, f"This downloads {size} from {location(name)}")
        if not accepted:
            typer.confirm("Go on?", abort=True, err=True)
    columns = (
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(
        "{task.description}", progress.BarColumn(), *columns, console=err
    ) as bars:

        def show(task: progress.TaskID, done: int, total: int) -> None:
            bars.update(task, completed=done, total=total or None)

        for transfer in wanted:
            transfer.run(partial(show, bars.add_task(transfer.name, total=transfer.total_bytes)))
    found = find_catalogued(source)
    for notice in found.notices + found.problems:
        say(err, f"Note: {notice}")
    say(err, f"{source} is ready: {sum(s.available for s in found.sequences):,} triplets.")
