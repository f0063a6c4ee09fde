"""Choosing how much of the footage a run scores, and saying what Start will then do."""

from collections import Counter
from typing import Any

import streamlit as st
from rich.filesize import decimal

from anvil.messages import option
from evaluation.candidates.assignment import QUICK_CROP, Assignment
from evaluation.metrics import default_choices, metric_choices
from evaluation.metrics.base import Metric
from evaluation.protocol.rounds import FIRST_ROUND
from evaluation.records.request import SETTLED, Request, size_text
from evaluation.runs.expectation import expect, span_count
from evaluation.runs.plan import bytes_to_fetch
from evaluation.runs.until import DEFAULT_MARGIN_DB, checked_margin
from evaluation.sources.sequence import Sequence
from evaluation.ui import blocks, services
from evaluation.ui.forms import kept
from evaluation.wording import count_of

LARGE_DATASET = 200
"""Spans. A smaller one has too few rounds for settling to save much."""
_DEFAULT_LIMIT = 10
_IS_CHOSEN = "until_is_chosen"
_LIMIT_HINT = "Evenly spread. 0 takes all. At a factor above 2, this counts spans."
_MARGIN_HINT = "Candidates that are closer than this in the first metric count as level."
_UNTIL_HINT = (
    "Scores in rounds that are spread over the dataset, until the order of the candidates is "
    "known with 95% confidence. Until you choose, it is on for a large dataset."
)


def fields_for(request: Request) -> dict[str, object]:
    """The values with which `choose` gives the extent of this request."""
    stopping = {"until": bool(request.until), _IS_CHOSEN: True, "margin": request.margin}
    return {"limit": request.limit or 0, **stopping}


def choose(foreseen: Assignment | None, sequences: list[Sequence]) -> dict[str, Any]:
    """Those fields of a request. `foreseen` is None while the rest of the form is amiss."""
    state, metric = st.session_state, _first_metric(foreseen.request) if foreseen else None
    is_in_db = metric is not None and metric.unit == "dB"
    if not state.get(_IS_CHOSEN):
        is_wanted = foreseen and is_in_db and _has_rivals(foreseen) and _is_large(sequences)
        state["until"] = bool(is_wanted) and state.get("limit") is None
    usual = None if state.get("until") else _DEFAULT_LIMIT
    with st.container(horizontal=True, vertical_alignment="bottom"):
        limit = st.number_input(
            blocks.FIELDS["limit"],
            0,
            value=None,
            placeholder=str(usual or "all"),
            help=_LIMIT_HINT,
            width=170,
            **kept("limit"),
        )
        settles = st.toggle(
            blocks.FIELDS["until"],
            help=_UNTIL_HINT,
            on_change=lambda: state.update({_IS_CHOSEN: True}),
            **kept("until"),
        )
        margin = None
        if settles:
            margin = st.number_input(
                "Margin",
                value=None,
                format="%g",
                placeholder=f"{DEFAULT_MARGIN_DB} dB" if is_in_db else "",
                help=_MARGIN_HINT,
                width=100,
                **kept("margin"),
            )
    limit = usual if limit is None else limit or None
    return {"limit": limit, "until": SETTLED if settles else None, "margin": margin}


def _first_metric(request: Request) -> Metric | None:
    """None for a user's own, about which nothing is known until its code has run."""
    return next(iter(metric_choices().get((request.metrics or default_choices())[0], [])), None)


def _has_rivals(foreseen: Assignment) -> bool:
    return any(count > 1 for count in Counter(c.input for c in foreseen.candidates).values())


def _is_large(sequences: list[Sequence]) -> bool:
    return _most_spans(sequences, None) >= LARGE_DATASET


def _most_spans(sequences: list[Sequence], limit: int | None) -> int:
    """Of any one dataset."""
    spans: Counter[str] = Counter()
    for sequence in sequences:
        spans[sequence.dataset] += span_count(sequence, limit)
    return max(spans.values(), default=0)


def describe(foreseen: Assignment, sequences: list[Sequence]) -> list[str]:
    """What Start will do, in sentences. A margin that will not do is refused."""
    request, metric = foreseen.request, _first_metric(foreseen.request)
    margin = checked_margin(request, metric) if metric else request.margin
    count = sum(span_count(s, request.limit) * (s.factor - 1) for s in sequences)
    noun = "frame" if any(sequence.factor > 2 for sequence in sequences) else "triplet"
    whole, amount = sum(s.hidden_count for s in sequences), count_of(count, noun)
    who = count_of(len(foreseen.candidates), "candidate")
    has_rounds = _most_spans(sequences, request.limit) > FIRST_ROUND
    if may_stop := bool(request.until) and has_rounds and _has_rivals(foreseen):
        label, unit = (metric.label, metric.unit) if metric else ("your metric", "")
        within = f" to within {margin:g} {unit}".rstrip() if margin else ""
        words = (
            f"Scores {who} until their ranking in {label} is settled{within}, on at most "
            f"{amount}. If it stops early, the means are estimates, and Resume scores the rest."
        )
    else:
        words = f"Scores {who} on {amount}."
        if request.until:
            reason = "they fit into one round" if _has_rivals(foreseen) else "it has no rival"
            words += f" It will not stop early, since {reason}."
    if count < whole:
        words += f" The footage has {whole:,}, and {option('limit', 0)} takes them all."
    if size := bytes_to_fetch(sequences, request.limit, bool(request.compress)):
        words += f" This downloads {'at most ' if may_stop else ''}{decimal(size)}."
    expected = expect(services.workspace(), request, sequences, foreseen.candidates)
    return [words, expected.text] if expected else [words]


def offer_a_crop(foreseen: Assignment, sequences: list[Sequence]) -> None:
    """Before a run on a slow simulator."""
    if wait := foreseen.wait(sequences):
        blocks.say("wait", [wait], "warning")
        if foreseen.is_worth_cropping(sequences):
            crop = size_text(QUICK_CROP)
            st.button(f"Crop to {crop}", on_click=lambda: st.session_state.update(crop=crop))
