"""Choosing methods and settings on the Evaluate page."""

from concurrent.futures import Future, wait
from dataclasses import replace

import streamlit as st

from anvil.devices import DEVICES
from anvil.downloads import in_background
from anvil.methods import Method, all_methods
from anvil.networks import NETWORKS
from anvil.precisions import PRECISIONS
from anvil.weights import can_be_had, has_starter
from evaluation.metrics import CHOICES, DEFAULT_CHOICES
from evaluation.planning import WEIGHT_POLICIES
from evaluation.request import DEFAULT_METHODS, Request, parse_request
from evaluation.ui.footage import paths_in, save_uploads

_DEFAULT_LIMIT = 10
_HUB_SECONDS = 0.3
_WEIGHTS_HINT = "auto takes the official weights if they can be downloaded, else the starter ones."


def choose_request(sources: list[str]) -> Request:
    # Those that lack weights are offered once the user brings some.
    with_files = [
        line.partition("=")[0].strip() for line in paths_in(st.session_state.get("own_weights", ""))
    ]
    offered = [m.name for m in all_methods() if m.name in with_files or _is_ready(m)]
    methods = st.multiselect("Methods", offered, DEFAULT_METHODS, select_all=False, key="methods")
    with st.container(horizontal=True):
        precisions = st.pills(
            "Precisions", PRECISIONS, selection_mode="multi", default=["fp32", "int8"]
        )
        weights = st.selectbox("Weights", WEIGHT_POLICIES, help=_WEIGHTS_HINT, width=120)
        device = st.selectbox("Device", ["auto", *DEVICES], width=110)
        limit = st.number_input(
            "Triplets per sequence", 0, value=_DEFAULT_LIMIT, help="Evenly spread. 0 takes all."
        )
    metrics = st.multiselect("Metrics", CHOICES, DEFAULT_CHOICES, select_all=False)

    with st.expander("Crop, calibration, and your own weights or network"):
        with st.container(horizontal=True):
            crop = st.text_input("Crop to the centre", placeholder="640x360")
            yuv_size = st.text_input("Size of raw .yuv", placeholder="1920x1080")
        calibrate = st.text_input(
            "Calibrate INT8 on", placeholder="generated scenes, or name footage"
        )
        own_weights = st.text_area(
            "Your weights", key="own_weights", placeholder="rife=~/models/flownet.pkl", height=68
        )
        graphs = st.text_area("Your networks", placeholder="~/models/mine.onnx", height=68)
    with st.expander("Score another tool's result"):
        imports, offset = _choose_imports()

    request = parse_request(
        sources,
        [*methods, *paths_in(graphs)],
        precisions,
        device,
        metrics,
        [weights, *paths_in(own_weights)],
        next(iter(paths_in(calibrate)), None),
        limit or None,
        crop.strip(),
        yuv_size.strip(),
        imports,
        offset,
    )
    # Left as they were, the metrics are defaults: lacking LPIPS is then a notice, not a failure.
    return replace(request, metrics=[]) if set(metrics) == set(DEFAULT_CHOICES) else request


def _choose_imports() -> tuple[list[str], int]:
    st.caption(
        "The footage is the truth, and must be one clip. The tool was given its even frames; "
        "bring back the doubled-rate video, or the made frames alone."
    )
    typed = st.text_area("Results, as NAME=PATH", placeholder="flowframes=~/out.mp4", height=68)
    with st.container(horizontal=True):
        name = st.text_input("Name of the upload", "uploaded")
        offset = st.number_input("Offset", value=0, help="How many frames late the results are.")
    uploaded = save_uploads(st.file_uploader("Or upload one result", accept_multiple_files=True))
    return paths_in(typed) + [f"{name}={path}" for path in uploaded], offset


def _is_ready(method: Method) -> bool:
    if method.network is None or has_starter(method.network):
        return True
    answer = _ask_the_hub(method.network.name)
    return bool(wait([answer], _HUB_SECONDS).done) and answer.result()


@st.cache_resource(ttl=600, show_spinner=False)
def _ask_the_hub(network: str) -> Future[bool]:
    return in_background(lambda: can_be_had(NETWORKS[network]))
