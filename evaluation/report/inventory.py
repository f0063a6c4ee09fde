"""The table of devices."""

from anvil.devices.inventory import Listing
from evaluation.report.grid import Cell, Column, Grid


def inventory_grid(listings: list[Listing]) -> Grid:
    columns = [Column(title) for title in ("Device", "State", "SoC", "Hardware")]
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
        state = Cell("not ready", style="warn") if item.refusal else Cell("ready", style="good")
        cells = [Cell(item.name), state, Cell(item.soc), Cell(item.hardware, style="quiet")]
        values = item.readings.temperature_c, item.readings.battery_percent, item.memory_gb
        numbers = [Cell("" if x is None else f"{round(x, 1):g}") for x in values]
        rows.append(cells + numbers * measured)
    return Grid(columns, rows)


def next_steps(listings: list[Listing]) -> list[str]:
    return [f"{item.name}: {item.refusal}." for item in listings if item.refusal]
