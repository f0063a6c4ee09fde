"""What the parts of the Devices page share: their choices, and latency tests under way."""

import streamlit as st

from anvil.methods import all_methods
from evaluation.profiling import DEFAULT_METHODS, DEFAULT_SIZE
from evaluation.profiling.plan import plan_latency_test
from evaluation.profiling.records import LatencyRequest, LatencyTest
from evaluation.profiling.timing import DEFAULT_BUDGET_MS, MAX_BUDGET_MS
from evaluation.records.request import Size, parse_size, size_text
from evaluation.ui import address, blocks, services
from evaluation.ui.footage import paths_in
from evaluation.ui.job_rows import show_job


def stored() -> list[LatencyTest]:
    return services.workspace().jobs.all(LatencyTest)


def choose_networks_and_size() -> tuple[list[str], list[str], Size]:
    """The methods, the user's own weights, and the frame size."""
    offered = {method.name: method.name for method in all_methods() if method.network}
    usual = [] if paths_in(st.session_state.get("fit_graphs", "")) else list(DEFAULT_METHODS)
    methods = address.chosen_several("network", offered) or usual
    address.several("Networks", "network", offered, methods, select_all=False)
    size = address.text("Frame size", "size", placeholder=size_text(DEFAULT_SIZE), width=115)
    with st.popover("Your own"):
        graphs = st.text_area(
            "Your networks", key="fit_graphs", placeholder="~/models/mine.onnx", height=68
        )
        weights = st.text_area(
            "Your weights", key="fit_weights", placeholder="rife4=~/flownet.pkl", height=68
        )
    frame_size = parse_size(size.strip()) or DEFAULT_SIZE
    return [*paths_in(graphs), *methods], paths_in(weights), frame_size


def choose_budget() -> float:
    ends = 0.1, float(MAX_BUDGET_MS)
    return address.number(
        "Budget (ms)", "budget", DEFAULT_BUDGET_MS, ends, step=0.1, format="%g", width=100
    )


def start(request: LatencyRequest) -> None:
    with blocks.refusing("measurement_refused"):
        services.start_job(plan_latency_test(request))
        st.query_params.pop("measurement", None)
        st.rerun()


def show_progress(test: LatencyTest) -> None:
    show_job(test, shown_by="measurement", results=_finished)
    blocks.say("measurement_warnings", test.notices, "warning")


def _finished(test: LatencyTest) -> int:
    return sum(bool(t.summary or t.profile_ms or t.error) for t in test.candidates)
