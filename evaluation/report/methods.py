"""The table with a row for each method, and its precisions across."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from anvil.quantisation.schemes import PRECISIONS, family
from anvil.weights import STARTER
from evaluation.analysis.comparisons import ranking
from evaluation.analysis.repeats import repeats
from evaluation.analysis.results import Results
from evaluation.records.candidate import RANDOM_WEIGHTS, Candidate
from evaluation.records.metric import MetricDescription
from evaluation.report.choosing import Choice
from evaluation.report.colours import method_colour
from evaluation.report.grid import Cell, Column, Grid, amount, number
from evaluation.report.recommendation import time_cell
from evaluation.report.tables import Link, change_cells, no_link

_MOST_ACROSS = 8
_Slot = tuple[str, str]
"""A precision, and its device if the results have that precision on several."""
_Row = dict[str, tuple[Cell, Any]]
"""By the column's name: the cell, and what it is sorted by, least first. None sorts last."""


def method_grid(
    choice: Choice, summary: pd.DataFrame, link: Link = no_link, sort: str = ""
) -> Grid:
    """Best first, or by the column that `sort` names. A leading `-` reverses the order."""
    results, metric = choice.results, choice.metric
    slots, ranked = _slots(results), ranking(results, metric)
    order = [*ranked, *(id for id in results.candidates if id not in ranked)]
    facts = summary.to_dict("index")
    across = list(dict.fromkeys(slots.values()))[:_MOST_ACROSS]
    columns = {"method": Column("Method")}
    for slot in across:
        own = [results.candidates[id] for id in slots if slots[id] == slot]
        columns["@".join(filter(None, slot)) or "mean"] = _precision_column(slot, own, metric)
    names = dict(zip(across, list(columns)[1:], strict=True))
    baseline = next((facts[id]["baseline"] for id in order if facts[id]["baseline"]), "")
    columns |= _other_columns(choice, baseline, max(summary["gflop_size"]))

    rows = []
    marked = [id for id in order if id == choice.chosen or results.labels[id] == baseline]
    for group in _distinct(results, _groups(results, order, slots), marked):
        row = _facts(choice, facts[group[0]], group[0], link)
        for id in (id for id in group if slots[id] in names):
            row[names[slots[id]]] = _score(choice, facts[id], id, link)
        rows.append(row)
    for name in ("parameters", "gflop"):
        if not any(name in row for row in rows):
            del columns[name]
    key = sort.removeprefix("-")
    if key in columns:
        known = [row for row in rows if row.get(key, (None, None))[1] is not None]
        rest = [row for row in rows if row not in known]
        rows = sorted(known, key=lambda row: row[key][1], reverse=key != sort) + rest
    headings = []
    for name, column in columns.items():
        mark = "" if name != key else " ▾" if key == sort else " ▴"
        address = link("results", sort=f"-{name}" if name == sort else name)
        headings.append(replace(column, title=column.title + mark, link=address))
    blank = Cell(""), None
    return Grid(headings, [[row.get(name, blank)[0] for name in columns] for row in rows])


def _slots(results: Results) -> dict[int, _Slot]:
    """Give each candidate its column, in their order. Those without a network share the first."""
    networks = [c for c in results.candidates.values() if c.has_network]
    networks.sort(key=lambda c: (PRECISIONS.index(family(c.precision)), ":" in c.precision))
    devices: dict[str, set[str]] = {}
    for candidate in networks:
        devices.setdefault(candidate.precision, set()).add(candidate.device)
    slots = {
        c.id: (c.precision, c.device if len(devices[c.precision]) > 1 else "") for c in networks
    }
    first = next(iter(slots.values()), ("", ""))
    return slots | {id: first for id in results.candidates if id not in slots}


def _groups(results: Results, order: list[int], slots: dict[int, _Slot]) -> list[list[int]]:
    groups: dict[tuple[object, ...], list[int]] = {}
    for id in order:
        candidate = results.candidates[id]
        key: tuple[object, ...] = candidate.run, candidate.method, candidate.weights_sha256
        while any(slots[other] == slots[id] for other in groups.get(key, [])):
            key = *key, "copy"
        groups.setdefault(key, []).append(id)
    return list(groups.values())


def _distinct(results: Results, groups: list[list[int]], marked: list[int]) -> list[list[int]]:
    """Leave out each row that another run's row holds in full, unless it has a marked candidate."""
    kept: list[list[int]] = []
    for group in sorted(groups, key=lambda ids: (-len(ids), set(ids).isdisjoint(marked))):
        is_held = any(
            all(any(repeats(results, id, other) for other in row) for id in group) for row in kept
        )
        if not (is_held and set(group).isdisjoint(marked)):
            kept.append(group)
    return [group for group in groups if group in kept]


def _precision_column(slot: _Slot, own: list[Candidate], metric: MetricDescription) -> Column:
    precision, device = slot
    qualifiers = dict.fromkeys(c.qualifier for c in own if c.has_network)
    name, _, scheme = precision.partition(":")
    title = f"{name.upper()}:{scheme}" if scheme else name.upper()
    score = f"{metric.heading} {'↑' if metric.higher_is_better else '↓'}"
    detail = "\n".join(filter(None, [score, ", ".join(filter(None, [device, *qualifiers]))]))
    hint = "The mean score, and the measured time of a span. Methods without a network come first."
    return Column(title, detail, hint, numeric=True) if title else Column(score, numeric=True)


def _other_columns(choice: Choice, baseline: str, size: str) -> dict[str, Column]:
    results, focus, at_best = choice.results, choice.metric, "At the row's best precision."
    columns = {
        "change": Column(
            f"Δ {focus.label}, 95% interval", baseline and f"against {baseline}", at_best, True
        )
    }
    for metric in (metric for metric in results.metrics if metric != focus):
        title = f"{metric.label} {'↑' if metric.higher_is_better else '↓'}"
        columns[metric.column] = Column(title, metric.unit, f"{metric.description} {at_best}", True)
    return columns | {
        "parameters": Column("Parameters", "millions", numeric=True),
        "gflop": Column("GFLOP", size, "The network's arithmetic for each made frame.", True),
        "scored": Column(f"{results.noun.title()}s", "", "Scored, out of those available.", True),
    }


def _mean(row: dict[Any, Any], metric: MetricDescription, address: str) -> tuple[Cell, Any]:
    value = row[metric.column]
    if math.isnan(value):
        return Cell(""), None
    text = ("≈" if row["stopped_early"] else "") + number(value, metric.decimals)
    return Cell(text, link=address), -metric.sign * value


def _score(choice: Choice, row: dict[Any, Any], id: int, link: Link) -> tuple[Cell, Any]:
    cell, key = _mean(row, choice.metric, link("sequences", candidate=id))
    if error := choice.results.candidates[id].error:
        return replace(cell, detail="failed", hint=error, style="bad"), key
    hint, style = choice.results.full_label(id), ""
    if latency := choice.latencies.get(id):
        cell = replace(cell, detail=time_cell(latency, no_link).text)
        style = "timed best" if id == choice.chosen else "timed"
        hint += f": {latency.outcome} {choice.budget_ms:g} ms on {choice.device}"
    return replace(cell, hint=hint, style=style), key


def _facts(choice: Choice, row: dict[Any, Any], id: int, link: Link) -> _Row:
    """The cells that describe a method by its best candidate."""
    results, focus, candidate = choice.results, choice.metric, choice.results.candidates[id]
    name = candidate.method + (f" · run {candidate.run}" if len(results.runs) > 1 else "")
    weights = "" if candidate.weights in (STARTER, RANDOM_WEIGHTS) else candidate.weights
    caveats = [part for part in results.caveat(id).split(", ") if part != candidate.qualifier]
    about = [weights, *caveats, candidate.device if candidate.is_given else ""]
    swatch, address = method_colour(candidate.method), link("sequences", candidate=id)
    cells: _Row = {
        "method": (Cell(name, ", ".join(filter(None, about)), address, "", swatch), name)
    }
    for metric in (metric for metric in results.metrics if metric != focus):
        address = link("sequences", candidate=id, metric=metric.column)
        cells[metric.column] = _mean(row, metric, address)
    change = row[f"{focus.column}_delta"]
    if row["baseline"] == results.labels[id]:
        cells["change"] = Cell("baseline", style="quiet"), 0
    elif row["baseline"]:
        address = link("sequences", candidate=id, heat="change")
        cell = change_cells(results, row, "delta", focus, address)[0]
        cells["change"] = cell, None if math.isnan(change) else -focus.sign * change
    for column, scale, decimals in (("parameters", 1e6, 2), ("gflop", 1, 1)):
        if pd.notna(value := row[column]):
            cells[column] = Cell(amount(value / scale, decimals)), value
    count = f"{row['scored']:,} / {row['available']:,}"
    cells["scored"] = Cell(count, style="warn" if row["partial"] else "quiet"), -row["scored"]
    return cells
