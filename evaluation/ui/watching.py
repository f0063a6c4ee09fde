"""The Watch page: choosing a method, following the work, and playing the result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import streamlit as st

from anvil.devices import CPU
from anvil.errors import AnvilError
from anvil.methods import parse_method
from anvil.quantisation.schemes import PRECISIONS
from anvil.transcode.rates import LARGEST_FACTOR
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.conversion.convert import store_conversion
from evaluation.conversion.records import DEFAULT_CRF, DEFAULT_METHOD, Choices, Conversion
from evaluation.conversion.videos import SIDES, delete_video
from evaluation.conversion.wording import change, summary
from evaluation.jobs import spawn
from evaluation.ui import blocks, forms, inventory, services, uploads
from evaluation.ui.address import link
from evaluation.ui.choices import methods_with_weights
from evaluation.ui.footage import paths_in
from evaluation.ui.forms import kept
from evaluation.ui.job_rows import show_job
from evaluation.ui.server import video_address

_MULTIPLY, _CONVERT, _SLOW = "Multiply the rate", "Set the rate", "Slow motion"
_USUAL_RATES = "60", "59.94", "50", "48", "30", "29.97", "120", "144"


def choose() -> Choices:
    factor = fps = slow = None
    with st.container(horizontal=True):
        aim = st.selectbox("Change", [_MULTIPLY, _CONVERT, _SLOW], width=190, **kept("video_aim"))
        if aim == _MULTIPLY:
            factor = st.number_input("Factor", 2, LARGEST_FACTOR, width=140, **kept("video_factor"))
        if aim == _SLOW:
            slow = st.number_input(
                "Times as long",
                1.25,
                float(LARGEST_FACTOR),
                4.0,
                1.0,
                "%g",
                width=140,
                **kept("video_slow"),
            )
        if aim != _MULTIPLY:
            fps = st.selectbox(
                "Frames per second",
                _USUAL_RATES,
                None if aim == _SLOW else 0,
                placeholder="As the input",
                accept_new_options=True,
                help="Or type any rate, such as 90 or 24000/1001.",
                width=190,
                **kept("video_slow_fps" if aim == _SLOW else "video_fps"),
            )
    factor_text, slow_text = (f"{value:g}" if value else None for value in (factor, slow))
    return replace(_choose_method(), factor=factor_text, fps=fps, slow=slow_text)


def _choose_method() -> Choices:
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
        method = next(iter(paths_in(method)), "")
        is_off = _lacks_a_network(method)
        ready = {x.name: x.device for x in inventory.listings() if x.device and not x.refusal}
        device = st.selectbox(
            "Device", ["auto", *ready], width=190, disabled=is_off, **kept("video_device")
        )
        possible = [p for p in PRECISIONS if not ready.get(device, CPU).precision_refusal(p)]
        precision = st.selectbox(
            "Precision", possible, width=100, disabled=is_off, **kept("video_precision")
        )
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
        **kept("video_weights"),  # never disabled, since a method is offered only with weights
    )
    if is_off:  # a disabled field still holds what was chosen for another method
        st.caption("This method has no network, so Device, Precision and Weights do not apply.")
        return Choices(method, crf=crf)
    return Choices(method, precision, device, paths_in(weights), crf=crf)


def _lacks_a_network(method: str) -> bool:
    """Only a built-in method is known to, since the user's file is not opened before Start."""
    with suppress(AnvilError):
        return not parse_method(method).network
    return False


def start(source: str, choices: Choices) -> Conversion:
    def begin() -> Conversion:
        with uploads.stored([source]):
            conversion = store_conversion(services.workspace(), Conversion(source, choices))
        spawn(services.workspace(), conversion)
        return conversion

    return forms.start_once((source, choices), begin)


def show_video(conversion: Conversion) -> None:
    show_row(conversion)
    if conversion.is_finished:
        name = f"{Path(conversion.source).stem}-{Path(conversion.choices.method).stem}.mp4"
        sides = {side: video_address(conversion.id, side) for side in SIDES}
        slow = float(conversion.choices.retiming.slow)
        rates = {"before_fps": conversion.fps / slow, "after_fps": conversion.output_fps}
        blocks.mount("watch", "player", sides | rates | {"name": name.replace(":", "-")})
        blocks.say("summary", [" ".join(summary(conversion))])
        if conversion.log:
            address = link("devices", log=Path(conversion.log).name)
            blocks.show("log", "links", [("Time per stage, on the Devices page", address)])
    blocks.show("video_notices", "notes", conversion.notices)


def show_row(conversion: Conversion, address: str = "") -> None:
    detail = f"{conversion.candidate or conversion.choices.method} · {change(conversion)}"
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
