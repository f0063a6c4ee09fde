"""Measuring latency on the Devices page."""

from functools import partial
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.devices import DEVICE_KINDS
from anvil.errors import AnvilError
from anvil.quantisation.schemes import PRECISIONS, parse_scheme
from evaluation.profiling import DEFAULT_PRECISION
from evaluation.profiling.measured import judged_at
from evaluation.profiling.naming import name_networks
from evaluation.profiling.plan import MAX_MINUTES
from evaluation.profiling.records import Kind, LatencyRequest, LatencyTest
from evaluation.report import latency
from evaluation.report.charts.timing import latency_chart
from evaluation.ui import address, blocks, inventory, profiling, services
from evaluation.ui.forms import kept
from evaluation.wording import first_few
from evaluation.workspace.records import RunRecord

_SUSTAIN_HINT = "Runs each candidate for so long, and logs the temperature and the battery."


def show_latency(controls: DeltaGenerator) -> None:
    made = {m.id: m for m in profiling.stored() if m.request.kind != "profile"}
    remarks = st.container()
    with remarks, blocks.refusing("no_candidate"):
        _fill_from_run()
    with controls:
        choice = profiling.choose_networks_and_size()
        budget = profiling.choose_budget()
    form = st.container(horizontal=True, vertical_alignment="bottom")
    about_form = st.container()
    picker = st.container(horizontal=True, vertical_alignment="bottom")
    checked, shown = None, None
    with st.container(), blocks.refusing("no_measurement"):
        shown = address.chosen_job("measurement", made, "latency test")
    judged = judged_at(services.workspace(), made[shown], budget) if shown else None
    timeable = _timeable()
    with about_form:
        with blocks.refusing("choice_error"):
            checked = choice.checked()
        _fill_from_link()
        absent = _absent_device(timeable)
        if own := [*choice.graphs, *choice.weights]:
            blocks.show("own_files", "notes", [f"Your own: {', '.join(own)}"])
    with form:
        precisions = st.pills(
            "Precisions",
            list(dict.fromkeys([*PRECISIONS, *st.session_state["latency_precisions"]])),
            selection_mode="multi",
            wrap=True,
            **kept("latency_precisions"),
        )
        names = {name: name for name in timeable} | {n: f"{n} (not connected)" for n in absent}
        device = st.selectbox(
            "Device", names, format_func=names.__getitem__, width=220, **kept("latency_device")
        )
        looks: dict[str, Any] = {"help": _SUSTAIN_HINT, "placeholder": "no", "width": 150}
        longest = float(MAX_MINUTES)
        minutes = st.number_input(
            "Sustain (minutes)", 0.0, longest, None, 1.0, "%g", **looks, **kept("latency_minutes")
        )
        pressed = st.button("Measure", type="primary", disabled=bool(absent) or not checked)
    with picker:
        if made:
            titles = {id: f"{id}: {m.subject}" for id, m in made.items()}
            address.select_job("Result", "measurement", titles, shown)
        if judged:
            blocks.download_csv(f"latency-{shown}", partial(latency.latency_frame, [judged]))
    with st.container():
        if pressed and checked and not absent:
            methods, weights, size = checked
            kind: Kind = "sustained" if minutes else "latency"
            choices = methods, list(precisions), [device], size, budget, weights
            profiling.start(LatencyRequest(kind, *choices, seconds=60 * (minutes or 0)))
    if shown and judged:
        with st.container():
            profiling.show_progress(made[shown])
        _show(judged, budget)
    elif not made:
        advice = "Nothing is timed yet. A simulator has no time: to judge a phone, connect one."
        blocks.say("no_latency", [advice])
    detail = latency.published_latency_detail()
    blocks.show("published_title", "heading", "Published latencies", detail)
    blocks.show("published_latency", "table", latency.published_latency_grid())


def _fill_from_run() -> None:
    """Take the user's own networks and weights from the stored candidates that a link names."""
    if not (wanted := set(st.query_params.get_all("scored"))):
        return
    del st.query_params["scored"]
    workspace, numbers = services.workspace(), {word.partition("-")[0] for word in wanted}
    runs = [run.id for run in workspace.jobs.all(RunRecord) if str(run.id) in numbers]
    found = [c for run in runs for c in workspace.candidates(run) if f"{run}-{c.id}" in wanted]
    named = name_networks(found)
    st.session_state.update(fit_graphs="\n".join(named.own), fit_weights="\n".join(named.weights))
    if len(found) < len(wanted):
        raise AnvilError("This link is to a run that is not here. It may have been deleted.")
    if named.unnamed:
        advice = f"Name the files of {first_few(named.unnamed)} under “Your own”."
        blocks.say("unnamed_networks", [advice], "warning")


def _fill_from_link() -> None:
    """A recommendation's link names what to measure. Once taken, the fields are the user's."""
    st.session_state.setdefault("latency_precisions", [DEFAULT_PRECISION])
    if not (named := st.query_params.get_all("measure")):
        return
    del st.query_params["measure"]
    with blocks.refusing("unknown_precision"):
        for precision in named:
            parse_scheme(precision)
        st.session_state["latency_precisions"] = list(dict.fromkeys(named))
    wanted = st.query_params.get("target", "")
    if wanted.partition(":")[0] in DEVICE_KINDS:
        st.session_state["latency_device"] = wanted


def _absent_device(timeable: list[str]) -> list[str]:
    """The chosen device, if it is not there. It stays chosen, so that no other is timed for it."""
    if not (wanted := st.session_state.get("latency_device")) or wanted in timeable:
        return []
    if found := [name for name in timeable if name.partition(":")[0] == wanted]:
        st.session_state["latency_device"] = found[0]
        return []
    advice = "Connect it and press “Look again” under “What is connected”, or choose another."
    blocks.say("absent_device", [f"{wanted} is not connected. {advice}"], "warning")
    return [wanted]


def _timeable() -> list[str]:
    """Phones first."""
    ready = [item.device for item in inventory.listings() if item.device and not item.refusal]
    timeable = [d for d in ready if any(way.is_timed for way in d.precisions.values())]
    return [device.name for device in sorted(timeable, key=lambda device: device.is_local)]


def _show(test: LatencyTest, budget_ms: float) -> None:
    blocks.say("latency_budget", latency.kept_budget(test, budget_ms), "warning")
    if chart := latency_chart(test):
        blocks.show("latency_table", "table", latency.latency_grid(test, address.link))
        verdict = latency.joint_verdict(test)
        blocks.say("latency_verdicts", [verdict] if verdict else [], "verdict")
        st.vega_lite_chart(chart.data, chart.spec, width="stretch")
        blocks.show(
            "latency_notes", "notes", latency.conditions(test) + latency.latency_notes(test)
        )
