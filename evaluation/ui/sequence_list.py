"""The heat map of sequences, which stays one screen long however many there are."""

import math
from dataclasses import dataclass

import streamlit as st

from evaluation.analysis.levels import sequence_means, sequence_motion
from evaluation.report.tables import heat_grid
from evaluation.ui import address, blocks
from evaluation.ui.selection import Selection

PAGE_ROWS = 12
_HEAT = {"score": "Scores", "change": "Against the baseline"}
_ORDERS = {
    "worst": "Worst first",
    "best": "Best first",
    "motion": "Most motion first",
    "name": "As listed",
}


@dataclass(frozen=True)
class Focus:
    sequence: int
    baseline: int | None
    """Set when the page shows changes in place of scores."""


def show_sequence_list(selection: Selection, candidate: int) -> Focus:
    results, metric = selection.results, selection.metric
    is_long = len(results.sequences) > PAGE_ROWS
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = {id: results.labels[id] for id in results.candidates}
        address.select("Candidate in focus", "candidate", labels, candidate, width=190)
        order = address.select("Order", "order", _ORDERS, width=180)
        heat = address.segments("Show", "heat", _HEAT)
        search = address.text("Find a sequence", "find", width=200).lower() if is_long else ""
    baseline = selection.baseline if heat == "change" else None

    gains = sequence_means(results, metric.column, baseline)[candidate] * metric.sign
    keys = {"worst": gains, "best": -gains, "motion": -sequence_motion(results)}
    ordered = list(keys[order].sort_values(kind="stable").index if order in keys else gains.index)
    matching = [id for id in ordered if search in results.sequences[id].name.lower()]
    pages = dict.fromkeys(range(1, max(math.ceil(len(matching) / PAGE_ROWS), 1) + 1), "")
    page = address.chosen("part", pages)
    listed = matching[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]
    sequence = address.chosen("sequence", dict.fromkeys(ordered, ""), listed[0] if listed else None)

    grid = heat_grid(results, metric, listed, baseline, address.link)
    column = len(grid.columns) - len(labels) + list(labels).index(candidate)
    row = listed.index(sequence) if sequence in listed else None
    blocks.show("heat", "table", grid, "heat", row, column)
    if is_long:
        first = (page - 1) * PAGE_ROWS
        shown = f"{first + 1:,} to {first + len(listed):,} of {len(matching):,}"
        count, neighbours = shown if listed else "No match", (page - 1, page + 1)
        steps = [address.link("sequences", part=to) if to in pages else "" for to in neighbours]
        blocks.show("pager", "links", [("← Previous", steps[0]), (count, ""), ("Next →", steps[1])])
    return Focus(sequence, baseline)
