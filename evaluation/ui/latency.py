"""Measuring latency on the Devices page."""

from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.quantisation.schemes import PRECISIONS
from evaluation.profiling import DEFAULT_PRECISION
from evaluation.profiling.plan import MAX_MINUTES
from evaluation.profiling.records import Kind, LatencyRequest, LatencyTest
from evaluation.report import latency
from evaluation.report.charts.timing import latency_chart
from evaluation.ui import address, blocks, inventory, profiling

_SUSTAIN_HINT = "Runs each candidate for so long, and logs the temperature and the battery."


def show_latency(controls: DeltaGenerator) -> None:
    made = {m.id: m for m in profiling.stored() if m.request.kind != "profile"}
    with controls:
        methods, weights, size = profiling.choose_networks_and_size()
        budget = profiling.choose_budget()
    with st.container(horizontal=True, vertical_alignment="bottom"):
        precisions = st.pills(
            "Precisions", PRECISIONS, selection_mode="multi", default=[DEFAULT_PRECISION]
        )
        device = st.selectbox("Device", _timeable(), width=220)
        looks: dict[str, Any] = {"help": _SUSTAIN_HINT, "placeholder": "no", "width": 150}
        longest = float(MAX_MINUTES)
        minutes = st.number_input("Sustain (minutes)", 0.0, longest, None, 1.0, "%g", **looks)
        pressed = st.button("Measure", type="primary")
        if made:
            st.space("stretch")
            titles = {id: f"{id}: {m.subject}" for id, m in made.items()}
            shown = made[address.select("Result", "measurement", titles, width=330)]
            blocks.download_csv(f"latency-{shown.id}", lambda: latency.latency_frame([shown]))
    with st.container():
        if pressed:
            kind: Kind = "sustained" if minutes else "latency"
            choices = methods, list(precisions), [device], size, budget, weights
            profiling.start(LatencyRequest(kind, *choices, seconds=60 * (minutes or 0)))
    if made:
        _show(shown)
    else:
        advice = "Nothing is timed yet. A simulator has no time: to judge a phone, connect one."
        blocks.say("no_latency", [advice])
    detail = latency.published_latency_detail()
    blocks.show("published_title", "heading", "Published latencies", detail)
    blocks.show("published_latency", "table", latency.published_latency_grid())


def _timeable() -> list[str]:
    """Phones first."""
    ready = [item.device for item in inventory.listings() if item.device and not item.refusal]
    timeable = [d for d in ready if any(way.is_timed for way in d.precisions.values())]
    return [device.name for device in sorted(timeable, key=lambda device: device.is_local)]


def _show(test: LatencyTest) -> None:
    with st.container():
        profiling.show_progress(test)
    if chart := latency_chart(test):
        blocks.say("latency_verdicts", latency.verdicts(test), "verdict")
        blocks.show("latency_table", "table", latency.latency_grid(test, address.link))
        st.vega_lite_chart(chart.data, chart.spec, width="stretch")
        blocks.show("latency_notes", "notes", latency.latency_notes(test))
