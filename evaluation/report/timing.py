"""A timing log's analysis as tables."""

import math

from evaluation.profiling.timing.analysis import Analysis
from evaluation.profiling.timing.budget import (
    FAILS,
    HOLDS,
    MOSTLY,
    SEEMS,
    milliseconds,
    outcome,
    percent,
)
from evaluation.report.grid import Cell, Column, Grid, Rows, make_grid, number, numeric

_STYLES = {HOLDS: "good", SEEMS: "", MOSTLY: "warn", FAILS: "bad"}
TIME_TITLES = {"median_ms": "Median", "p95_ms": "p95", "p99_ms": "p99", "mean_ms": "Mean"}
TIME_TITLES |= {"min_ms": "Fastest", "max_ms": "Slowest"}


def within_cell(share: float, frames: int, is_judged: bool) -> Cell:
    """The colour is a verdict too, so an unfinished test gets none."""
    return Cell(percent(share), style=_STYLES[outcome(share, frames)] if is_judged else "")


def timing_grids(analysis: Analysis) -> dict[str, Grid]:
    """Return the tables by title, leaving out those that have no rows."""
    grids = {
        "The whole log": _figures(analysis),
        "Phases": _phases(analysis),
        "Stages": _stages(analysis),
        "Runs of misses": _miss_runs(analysis),
    }
    return {title: grid for title, grid in grids.items() if grid.rows}


def _figures(analysis: Analysis) -> Grid:
    columns = [Column("Rows"), *numeric("Frames", "Misses")]
    columns += numeric("Within", unit=f"{analysis.budget_ms:g} ms")
    columns += numeric(*TIME_TITLES.values(), unit="ms")
    columns += numeric("Runs of misses", "Of one frame", "Longest")
    rows: Rows = []
    for name, figures in analysis.figures.items():
        counts = _counts(figures.frames, figures.misses)
        times = [
            milliseconds(getattr(figures, time), analysis.budget_ms, 2 if time == "mean_ms" else 1)
            for time in TIME_TITLES
        ]
        within = within_cell(figures.share_within, figures.frames, analysis.is_judged)
        runs = _counts(figures.miss_runs, figures.single_miss_runs, figures.longest_miss_run)
        rows.append([name, *counts, within, *times, *runs])
    return make_grid(columns, rows)


def _phases(analysis: Analysis) -> Grid:
    columns = [Column("Phase"), Column("Time", "min:s"), *numeric("Frames", "Within")]
    columns += numeric("Median", "p95", unit="ms")
    if has_temperature := analysis.phases["lowest_c"].notna().any():
        columns += numeric("Temperature", unit="°C")
    rows, is_judged = [], analysis.is_judged and not analysis.is_mixed
    for row in analysis.phases.to_dict("records"):
        cells = [row["name"], f"{_clock(row['from_s'])}–{_clock(row['to_s'])}"]
        cells += [f"{row['frames']:,}", within_cell(row["share_within"], row["frames"], is_judged)]
        cells += [milliseconds(row[name], analysis.budget_ms) for name in ("median_ms", "p95_ms")]
        if has_temperature:
            low, high = row["lowest_c"], row["highest_c"]
            cells.append("" if math.isnan(low) else f"{low:.1f}–{high:.1f}")
        rows.append(cells)
    return make_grid(columns, rows)


def _stages(analysis: Analysis) -> Grid:
    in_misses = Column("In misses", "ms", "Its median in the frames that miss the budget.", True)
    columns = [Column("Stage"), *numeric("Median", "p95", unit="ms"), in_misses, *numeric("Share")]
    rows = []
    for row in analysis.stages.to_dict("records"):
        times = [number(row[name], 1) for name in ("median_ms", "p95_ms", "median_in_misses_ms")]
        rows.append((row["name"], *times, f"{row['share_of_time']:.0%}"))
    return make_grid(columns, rows)


def _miss_runs(analysis: Analysis) -> Grid:
    lengths = analysis.miss_runs.to_dict("records")
    rows = [(x["name"], f"{x['miss_runs']:,}", percent(x["share_of_runs"])) for x in lengths]
    return make_grid([Column("Length", "frames"), *numeric("Runs", "Share")], rows)


def _counts(*values: int) -> list[str]:
    return [f"{value:,}" for value in values]


def _clock(seconds: float) -> str:
    return "{}:{:02}".format(*divmod(round(seconds), 60))
