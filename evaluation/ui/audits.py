"""The operator audit on the Devices page."""

from functools import lru_cache

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.errors import AnvilError
from anvil.system.cache import file_sha256
from evaluation.profiling import DEFAULT_PRECISION
from evaluation.profiling.audit import BYTES_PER_VALUE, Audit, audit
from evaluation.profiling.networks import Chosen, choose_networks
from evaluation.profiling.plan import profile_request
from evaluation.profiling.records import Timed
from evaluation.records.request import Size
from evaluation.report import operators
from evaluation.ui import address, blocks, measurements

_PROFILE_HINT = (
    "Times each type of operator with ONNX Runtime's profiler, in four runs of each network."
)


def show_audits(controls: DeltaGenerator) -> None:
    with controls:
        methods, weights, size = measurements.choose_networks_and_size()
        titles = {name: name.upper() for name in BYTES_PER_VALUE}
        precision = address.select("Traffic in", "traffic", titles, DEFAULT_PRECISION, width=95)
    networks = choose_networks(methods, weights)
    made = [
        m
        for m in measurements.store().all()
        if m.request.kind == "profile" and m.request.size == size
    ]
    newest = {t.method: t for m in reversed(made) for t in m.candidates if t.profile_ms}
    with controls:
        is_busy = bool(made) and made[0].state == "running"
        pressed = st.button("Profile on this CPU", help=_PROFILE_HINT, disabled=is_busy)
    with st.container():
        if pressed:
            measurements.start(profile_request(methods, weights, size))
        if made:
            measurements.show_progress(made[0])

    audits = []
    for number, chosen in enumerate(networks):
        try:
            with st.spinner("Reading the graph"):
                digest = chosen.file and chosen.file.is_file() and file_sha256(chosen.file)
                audits.append(_audit(chosen, size, precision, digest))
        except AnvilError as error:
            blocks.say(f"audit_error_{number}", [str(error)], "error")
        else:
            _show(number, audits[-1], newest.get(chosen.method.name))
    profiles = [newest[found.method] for found in audits if found.method in newest]
    with controls:
        measurements.download("operators", lambda: operators.audit_frame(audits, profiles))
    notes = operators.profile_notes(profiles)
    blocks.show("audit_notes", "notes", [*operators.audit_notes(), *notes])


@lru_cache(maxsize=64)
def _audit(chosen: Chosen, size: Size, precision: str, _digest: object) -> Audit:
    return audit(chosen, size, precision)


def _show(number: int, found: Audit, profile: Timed | None) -> None:
    blocks.show(f"audit_title_{number}", "heading", found.method, operators.audit_detail(found))
    blocks.say(f"audit_verdict_{number}", [" ".join(found.conclusion())], "verdict")
    counted, measured = st.columns([3, 2], gap="medium")
    with counted:
        blocks.show(f"audit_{number}", "table", operators.audit_grid(found), "findings")
    with measured:
        blocks.show(f"profile_{number}", "table", operators.profile_grid(profile), "findings")
        if profile is None:
            st.caption("Not yet profiled at this size.")
