"""The heat map of sequences or of their groups, which stays one screen long."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

import pandas as pd
import streamlit as st

from evaluation.analysis.comparisons import ranking
from evaluation.analysis.groups import MEASURES, groupings, groups_of
from evaluation.analysis.levels import sequence_means, sequence_motion
from evaluation.analysis.results import Results
from evaluation.report.heat import group_grid, group_title, heat_grid
from evaluation.ui import address, blocks
from evaluation.ui.selection import Selection, box_width

T = TypeVar("T")
PAGE_ROWS = 12
_UNGROUPED = "sequence"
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
    """Of the sequences that match the search, and of the chosen group's frames."""
    is_grouped: bool
    group: str
    """The chosen group in words, such as `motion 2-5 px`."""


def show_sequence_list(selection: Selection) -> Focus:
    results, metric = selection.results, selection.metric
    baseline = selection.baseline if address.chosen("heat", _HEAT) == "change" else None
    leader = next((id for id in ranking(results, metric) if id != baseline), None)
    ways = {name: name.capitalize() for name in (_UNGROUPED, *groupings(results.counted))}
    grouping = address.chosen("by", ways)
    groups = {} if grouping == _UNGROUPED else groups_of(results.counted, grouping)
    group = next(iter(address.chosen_several("group", dict.fromkeys(groups, ""))), "")
    lists_groups = bool(groups) and not group
    results = _of_group(results, groups[group]) if group else results
    is_long = len(results.sequences) > PAGE_ROWS and not lists_groups
    with st.container(horizontal=True, vertical_alignment="bottom"):
        labels = {id: results.labels[id] for id in results.candidates}
        width = box_width(labels)
        candidate = address.select("Candidate in focus", "candidate", labels, leader, width=width)
        address.select("Group by", "by", ways, width=150)
        order = address.select("Order", "order", _ORDERS, width=180, disabled=lists_groups)
        address.segments("Show", "heat", _HEAT)
        search = address.text("Find a sequence", "find", width=200) if is_long else ""
    search = search.strip().lower()
    _restart_paging(order, search, grouping)

    gains = sequence_means(results, metric.column, baseline)[candidate] * metric.sign
    keys = {"worst": gains, "best": -gains, "motion": -sequence_motion(results)}
    ordered = list(keys[order].sort_values(kind="stable").index if order in keys else gains.index)
    matching = [id for id in ordered if search in results.sequences[id].name.lower()]
    listed = matching if lists_groups else _on_page(matching)
    sequence = address.chosen("sequence", dict.fromkeys(ordered, ""), listed[0] if listed else None)

    words = group and f"{grouping} {group_title(grouping, group)}"
    if group:
        back = address.link("sequences", group=None, sequence=None, part=None, find=None)
        what = f"{results.noun}s with" if grouping in MEASURES else "sequences with the"
        blocks.show("group", "links", [("← All groups", back), (f"Only the {what} {words}", "")])
    if lists_groups:
        shown = {name: groups[name] for name in _on_page(list(groups))}
        grid = group_grid(results, metric, grouping, shown, baseline, address.link)
    else:
        grid = heat_grid(results, metric, listed, baseline, address.link)
    row = listed.index(sequence) if sequence in listed and not lists_groups else None
    column = len(grid.columns) - len(labels) + list(labels).index(candidate)
    blocks.show("heat", "heat", grid, row, column)
    if is_long or (lists_groups and len(groups) > PAGE_ROWS):
        _show_pager(len(groups if lists_groups else matching))
    is_chosen = st.query_params.get("sequence") == str(sequence)
    found = _of_sequences(results, set(matching))
    return Focus(candidate, sequence, is_chosen, baseline, found, bool(groups), words)


def _pages(count: int) -> dict[int, str]:
    return dict.fromkeys(range(1, max(math.ceil(count / PAGE_ROWS), 1) + 1), "")


def _on_page(items: list[T]) -> list[T]:
    page = address.chosen("part", _pages(len(items)))
    return items[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]


def _show_pager(count: int) -> None:
    page = address.chosen("part", pages := _pages(count))
    shown = f"{(page - 1) * PAGE_ROWS + 1:,} to {min(page * PAGE_ROWS, count):,} of {count:,}"
    back, on = (
        address.link("sequences", part=n) if n in pages else "" for n in (page - 1, page + 1)
    )
    entries = [("← Previous", back), (shown if count else "No match", ""), ("Next →", on)]
    blocks.show("pager", "links", entries)


def _restart_paging(*choices: str) -> None:
    """Another order, search or grouping is a new list, which starts at its top."""
    now = choices, st.query_params.get("part")
    before = st.session_state.get("sequence_list", now)
    if before != now and before[1] == now[1]:
        st.query_params.pop("part", None)
    st.session_state["sequence_list"] = choices, st.query_params.get("part")


def _of_group(results: Results, keep: "pd.Series[bool]") -> Results:
    narrowed = results.with_triplets(keep.reindex(results.triplets.index, fill_value=False))
    return _of_sequences(narrowed, set(narrowed.triplets["sequence"]))


def _of_sequences(results: Results, ids: set[int]) -> Results:
    if len(ids) == len(results.sequences):
        return results
    sequences = {id: sequence for id, sequence in results.sequences.items() if id in ids}
    keep = results.triplets["sequence"].isin(ids)
    return replace(results, sequences=sequences).with_triplets(keep)
