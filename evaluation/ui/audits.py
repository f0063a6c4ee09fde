"""The operator audit on the Devices page."""

from functools import lru_cache

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.errors import AnvilError
from anvil.methods.user import method_reference
from evaluation.profiling import DEFAULT_PRECISION
from evaluation.profiling.audit import BYTES_PER_VALUE, Audit, audit
from evaluation.profiling.plan import networks_to_profile, profile_request
from evaluation.profiling.records import Timed
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size
from evaluation.records.stored import from_json, to_json
from evaluation.report import operators
from evaluation.ui import address, blocks, profiling

_PROFILE_HINT = (
    "Times each type of operator with ONNX Runtime's profiler, in four runs of each network."
)
_CODE_HINT = "Imports your code as it is now, and exports its graph."


def show_audits(controls: DeltaGenerator) -> None:
    with controls:
        choice = profiling.choose_networks_and_size()
        titles = {name: name.upper() for name in BYTES_PER_VALUE}
        precision = address.select("Traffic in", "traffic", titles, DEFAULT_PRECISION, width=95)
    methods, weights, size = choice.checked()
    has_code = any(map(method_reference, methods))
    with controls:
        is_asked = has_code and st.button("Run your code", type="primary", help=_CODE_HINT)
    # What the click found is only shown again, since drawing the page must never run the code.
    asked = methods, weights, size, precision
    if is_asked or not has_code:
        with st.spinner("Reading the graph"):
            networks = networks_to_profile(methods, weights)
            found = [_audit_or_fault(candidate, size, precision) for candidate in networks]
        st.session_state["audited"] = asked, found
    audited, found = st.session_state.get("audited", (None, []))
    if audited != asked:
        blocks.say("code_not_run", ["An audit has to run your code. Press “Run your code”."])
        return
    made = [m for m in profiling.stored() if m.request.kind == "profile" and m.request.size == size]
    newest = {_network(t): t for m in reversed(made) for t in m.candidates if t.profile_ms}
    with controls:
        is_busy = bool(made) and made[0].is_active
        pressed = st.button("Profile on this CPU", help=_PROFILE_HINT, disabled=is_busy)
    with st.container():
        if pressed:
            profiling.start(profile_request(methods, weights, size))
        if made and made[0].state != "done":
            profiling.show_progress(made[0])

    audits = []
    for number, one in enumerate(found):
        with blocks.refusing(f"audit_error_{number}"):
            if isinstance(one, AnvilError):
                raise one
            audits.append(one)
            _show(number, one, newest.get(_network(one.candidate)))
    profiles = [timed for one in audits if (timed := newest.get(_network(one.candidate)))]
    with controls:
        blocks.download_csv("operators", lambda: operators.audit_frame(audits, profiles))
    notes = operators.profile_notes([one.candidate for one in audits], profiles)
    blocks.show("audit_notes", "notes", [*operators.audit_notes(), *notes])


def _audit_or_fault(candidate: Candidate, size: Size, precision: str) -> Audit | AnvilError:
    try:
        return _audit(to_json(candidate), size, precision)
    except AnvilError as error:
        return error


@lru_cache(maxsize=64)
def _audit(candidate: str, size: Size, precision: str) -> Audit:
    return audit(from_json(Candidate, candidate), size, precision)


def _network(candidate: Candidate) -> tuple[str, str]:
    """What a profile depends on. Weights do not change it, but a user's graph may be edited."""
    if module := candidate.origin.module:
        return candidate.title, module.hashes.key
    return candidate.title, candidate.weights_sha256 if candidate.origin.graph else ""


def _show(number: int, found: Audit, profile: Timed | None) -> None:
    blocks.show(
        f"audit_title_{number}", "heading", found.candidate.title, operators.audit_detail(found)
    )
    blocks.say(f"audit_verdict_{number}", [" ".join(found.conclusion())], "verdict")
    counted, measured = st.columns([3, 2], gap="medium")
    with counted:
        blocks.show(f"audit_{number}", "table", operators.audit_grid(found), "findings")
    with measured:
        if (grid := operators.profile_grid(found.candidate, profile)).rows:
            blocks.show(f"profile_{number}", "table", grid, "findings")
        if profile is None:
            st.caption("Not yet profiled at this size.")
