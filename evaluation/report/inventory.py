"""The table of devices."""

from anvil.devices.inventory import Listing
from evaluation.report.grid import Cell, Column, Grid


def inventory_grid(listings: list[Listing], with_steps: bool = False) -> Grid:
    """The next steps fit only where a cell can wrap."""
    about = "Hardware, or the next step" if with_steps else "Hardware"
    columns = [Column(title) for title in ("Device", "State", "SoC", about)]
    # These three are a phone's, so they are left out until there is one.
    measured = any(listing.memory_gb for listing in listings)
    if measured:
        columns += [
            Column("Temperature", "°C", "The skin's, or else the battery's.", numeric=True),
            Column("Battery", "%", numeric=True),
            Column("Memory", "GiB", numeric=True),
        ]
    rows = []
    for item in listings:
        state = Cell("unavailable", style="warn") if item.refusal else Cell("ready", style="good")
        words = Cell(item.hardware, style="quiet")
        if with_steps and item.refusal:
            words = Cell(f"{item.refusal}.", item.hardware)
        cells = [Cell(item.name), state, Cell(item.soc), words]
        values = item.readings.temperature_c, item.readings.battery_percent, item.memory_gb
        numbers = [Cell("" if x is None else f"{round(x, 1):g}") for x in values]
        rows.append(cells + numbers * measured)
    return Grid(columns, rows)


def next_steps(listings: list[Listing]) -> list[str]:
    return [f"{item.name}: {item.refusal}." for item in listings if item.refusal]
