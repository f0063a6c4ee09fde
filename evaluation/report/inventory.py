"""The table of devices."""

from anvil.devices.inventory import Listing
from evaluation.report.grid import Cell, Column, Grid, Rows, make_grid, numeric


def inventory_grid(listings: list[Listing], with_steps: bool = False) -> Grid:
    """List the devices. `with_steps` says how to get each one, which needs cells that can wrap."""
    about = "Hardware, or the next step" if with_steps else "Hardware"
    columns: list[Column | str] = ["Device", "State", "SoC", about]
    # Only a phone reports these three, so they are left out until there is one.
    if has_phone := any(listing.memory_gb for listing in listings):
        columns.append(Column("Temperature", "°C", "The skin's, or else the battery's.", True))
        columns += numeric("Battery", unit="%") + numeric("Memory", unit="GiB")
    rows: Rows = []
    for item in listings:
        state = Cell("unavailable", style="warn") if item.refusal else Cell("ready", style="good")
        words = Cell(item.hardware, style="quiet")
        if with_steps and item.refusal:
            words = Cell(f"{item.refusal}.", item.hardware)
        values = item.readings.temperature_c, item.readings.battery_percent, item.memory_gb
        numbers = ["" if x is None else f"{round(x, 1):g}" for x in values] if has_phone else []
        rows.append([item.name, state, item.soc, words, *numbers])
    return make_grid(columns, rows)


def next_steps(listings: list[Listing]) -> list[str]:
    return [f"{item.name}: {item.refusal}." for item in listings if item.refusal]
