"""The heat map of sequences, which stays one screen long however many there are."""

import math
from dataclasses import dataclass, replace

import streamlit as st

from evaluation.analysis.comparisons import ranking
from evaluation.analysis.levels import sequence_means, sequence_motion
from evaluation.analysis.results import Results
from evaluation.report.tables import heat_grid
from evaluation.ui import address, blocks
from evaluation.ui.selection import Selection, box_width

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
    candidate: int
    sequence: int
    is_chosen: bool
    """Whether the user chose that sequence. If not, it is only the first in the list."""
    baseline: int | None
    """Set when the page shows changes in place of scores."""
    found: Results
    """Of the sequences that match the search."""


def show_sequence_list(selection: Selection) -> Focus:
    results, metric = selection.results, selection.metric
    is_long = len(results.sequences) > PAGE_ROWS
    baseline = selection.baseline if address.chosen("heat", _HEAT) == "change" else None
    leader = next((id for id in ranking(results, metric) if id != baseline), None)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = {id: results.labels[id] for id in results.candidates}
        width = box_width(labels)
        candidate = address.select("Candidate in focus", "candidate", labels, leader, width=width)
        order = address.select("Order", "order", _ORDERS, width=180)
        address.segments("Show", "heat", _HEAT)
        search = address.text("Find a sequence", "find", width=200) if is_long else ""
    search = search.strip().lower()
    _restart_paging(order, search)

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
    blocks.show("heat", "heat", grid, row, column)
    if is_long:
        first = (page - 1) * PAGE_ROWS
        shown = f"{first + 1:,} to {first + len(listed):,} of {len(matching):,}"
        count, neighbours = shown if listed else "No match", (page - 1, page + 1)
        steps = [address.link("sequences", part=to) if to in pages else "" for to in neighbours]
        blocks.show("pager", "links", [("← Previous", steps[0]), (count, ""), ("Next →", steps[1])])
    is_chosen = st.query_params.get("sequence") == str(sequence)
    return Focus(candidate, sequence, is_chosen, baseline, _of_sequences(results, set(matching)))


def _restart_paging(order: str, search: str) -> None:
    """Another order or search is a new list, which starts at its top."""
    now = order, search, st.query_params.get("part")
    before = st.session_state.get("sequence_list", now)
    if before != now and before[2] == now[2]:
        st.query_params.pop("part", None)
    st.session_state["sequence_list"] = order, search, st.query_params.get("part")


def _of_sequences(results: Results, ids: set[int]) -> Results:
    if len(ids) == len(results.sequences):
        return results
    sequences = {id: sequence for id, sequence in results.sequences.items() if id in ids}
    keep = results.triplets["sequence"].isin(ids)
    return replace(results, sequences=sequences).with_triplets(keep)
