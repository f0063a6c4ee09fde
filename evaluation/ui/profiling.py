"""What the parts of the Devices page share: their choices, and latency tests under way."""

from dataclasses import dataclass

import streamlit as st

from anvil.errors import AnvilError, unknown_name
from anvil.methods import all_methods
from anvil.weights import has_starter
from evaluation.profiling import DEFAULT_METHODS, DEFAULT_SIZE
from evaluation.profiling.plan import plan_latency_test
from evaluation.profiling.records import LatencyRequest, LatencyTest
from evaluation.profiling.timing import DEFAULT_BUDGET_MS, MAX_BUDGET_MS
from evaluation.records.request import Size, parse_size, size_text
from evaluation.ui import address, blocks, forms, services
from evaluation.ui.footage import paths_in
from evaluation.ui.forms import kept
from evaluation.ui.job_rows import show_job


def stored() -> list[LatencyTest]:
    return services.workspace().jobs.all(LatencyTest)


@dataclass(frozen=True)
class Choice:
    """What the fields hold. It is checked apart from them, so that a mistake hides no field."""

    methods: list[str]
    graphs: list[str]
    weights: list[str]
    size: str

    def checked(self) -> tuple[list[str], list[str], Size]:
        """The methods, the user's own weights, and the frame size."""
        if unknown := [name for name in self.methods if name not in _networks()]:
            raise unknown_name("network", unknown[0], _networks())
        if not (self.graphs or self.methods):
            raise AnvilError("Choose at least one network.")
        return [*self.graphs, *self.methods], self.weights, parse_size(self.size) or DEFAULT_SIZE


def _networks() -> dict[str, str]:
    return {method.name: method.name for method in all_methods() if method.network}


def choose_networks_and_size() -> Choice:
    own = [paths_in(st.session_state.get(key, "")) for key in ("fit_graphs", "fit_weights")]
    named = st.query_params.get_all("network") or ([] if own[0] else DEFAULT_METHODS)
    methods = [name for name in dict.fromkeys(named) if name != address.NONE]
    # This page takes starter weights or the user's own, and downloads none.
    usable = {*methods, *(line.partition("=")[0].strip().lower() for line in own[1])}
    offered = {
        m.name: m.name
        for m in all_methods()
        if m.network and (has_starter(m.network) or usable & {m.name, m.network.name})
    }
    shown = [name for name in methods if name in offered]
    address.several(
        "Networks", "network", offered, shown, address.NONE, select_all=False, wrap=True
    )
    size = address.text("Frame size", "size", placeholder=size_text(DEFAULT_SIZE), width=115)
    count = sum(map(len, own))
    with st.popover(f"Your own ({count})" if count else "Your own", key="fit_menu"):
        graphs = st.text_area(
            "Your networks", placeholder=forms.OWN_NETWORKS, height=68, **kept("fit_graphs")
        )
        weights = st.text_area(
            "Your weights", placeholder="rife4=~/flownet.pkl", height=68, **kept("fit_weights")
        )
    return Choice(methods, paths_in(graphs), paths_in(weights), size.strip())


def choose_budget() -> float:
    ends = 0.1, float(MAX_BUDGET_MS)
    return address.number(
        "Budget (ms)", "budget", DEFAULT_BUDGET_MS, ends, step=0.1, format="%g", width=100
    )


def start(request: LatencyRequest) -> None:
    with blocks.refusing("measurement_refused"):
        test = forms.start_once(request, lambda: services.start_job(plan_latency_test(request)))
        if request.kind != "profile":
            st.query_params["measurement"] = str(test.id)
        st.rerun()


def show_progress(test: LatencyTest) -> None:
    show_job(test, shown_by="measurement", results=_finished)
    blocks.say("measurement_warnings", test.notices, "warning")


def _finished(test: LatencyTest) -> int:
    return sum(bool(t.summary or t.profile_ms or t.error) for t in test.candidates)
