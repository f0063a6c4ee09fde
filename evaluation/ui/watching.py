"""The Watch page: choosing a method, following the work, and playing the result."""

from pathlib import Path

import streamlit as st

from anvil.devices import CPU
from anvil.quantisation.schemes import PRECISIONS
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.conversion.convert import store_conversion
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices, Conversion
from evaluation.conversion.videos import SIDES, delete_video
from evaluation.conversion.wording import summary
from evaluation.jobs import spawn
from evaluation.ui import blocks, forms, inventory, services, uploads
from evaluation.ui.address import link
from evaluation.ui.choices import methods_with_weights
from evaluation.ui.footage import paths_in
from evaluation.ui.forms import kept
from evaluation.ui.job_rows import show_job
from evaluation.ui.server import video_address


def choose_method() -> Choices:
    ready_methods = methods_with_weights(st.session_state.get("video_weights") or "")
    names = [method.name for method in ready_methods if not method.stream]
    with st.container(horizontal=True):
        method = st.selectbox(
            "Method",
            names,
            names.index(DEFAULT_METHOD),
            accept_new_options=True,
            help="Or type the path of your own ONNX file.",
            **kept("video_method"),
        )
        ready = {x.name: x.device for x in inventory.listings() if x.device and not x.refusal}
        device = st.selectbox("Device", ["auto", *ready], width=190, **kept("video_device"))
        possible = [p for p in PRECISIONS if not ready.get(device, CPU).precision_refusal(p)]
        precision = st.selectbox("Precision", possible, width=100, **kept("video_precision"))
        crf = st.number_input(
            "CRF",
            0,
            51,
            round(DEFAULT_CRF),
            help="Lower is better and larger.",
            width=80,
            **kept("video_crf"),
        )
    weights = st.selectbox(
        "Weights",
        WEIGHT_POLICIES,
        accept_new_options=True,
        help="Or type METHOD=PATH for a checkpoint of your own.",
        **kept("video_weights"),
    )
    return Choices(next(iter(paths_in(method)), ""), precision, device, paths_in(weights), crf=crf)


def start(source: str, choices: Choices) -> Conversion:
    def begin() -> Conversion:
        with uploads.stored([source]):
            conversion = store_conversion(services.workspace(), Conversion(source, choices))
        spawn(services.workspace(), conversion)
        return conversion

    return forms.start_once((source, choices), begin)


def show_video(conversion: Conversion) -> None:
    show_row(conversion)
    if conversion.state == "done":
        name = f"{Path(conversion.source).stem}-{Path(conversion.choices.method).stem}.mp4"
        sides = {side: video_address(conversion.id, side) for side in SIDES}
        blocks.mount(
            "watch", "player", sides | {"fps": conversion.fps, "name": name.replace(":", "-")}
        )
        blocks.say("summary", [" ".join(summary(conversion))])
        if conversion.log:
            address = link("devices", log=Path(conversion.log).name)
            blocks.show("log", "links", [("Time per stage, on the Devices page", address)])
    blocks.show("video_notices", "notes", conversion.notices)


def show_row(conversion: Conversion, address: str = "") -> None:
    detail = conversion.candidate or conversion.choices.method
    show_job(conversion, shown_by="video", link=address, detail=detail, buttons=_delete_button)


def _delete_button(conversion: Conversion) -> None:
    if conversion.is_active or services.workspace().database.is_read_only:
        return
    with st.popover("Delete", key=f"delete_menu_{conversion.id}"):
        if st.button("Delete this result", f"delete_{conversion.id}"):
            delete_video(services.workspace(), conversion)
            if st.query_params.get("video") == str(conversion.id):
                del st.query_params["video"]
            st.rerun()
