"""Putting an earlier run's settings into the form. This only fills in fields, and runs nothing."""

from dataclasses import fields, replace
from pathlib import Path
from uuid import uuid4

import streamlit as st

from anvil.system.usercode.references import METHOD_PLUGINS, METRIC_PLUGINS, parse_reference
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.metrics import default_choices
from evaluation.records.request import Request, path_after_name, size_text
from evaluation.ui import blocks, choices, extent, footage, services, uploads
from evaluation.uploads import is_removed
from evaluation.workspace.records import RunRecord

_LOADED = "loaded_run"
_TO_THE_TOP = "document.querySelector('[data-testid=stMain]').scrollTo(0, 0)"


def load(run: RunRecord) -> None:
    """A button's callback, since a field can be set only before it is drawn."""
    if run.is_unpacked:  # besides, its tools and paths are a stranger's
        why = "came from a pack, which holds neither footage nor weights, so it cannot be loaded"
        st.session_state[_LOADED] = run.label, None, [f"{run.label} {why}."]
        return
    request, lacks = _still_possible(run.request)
    uploads.empty("result")
    st.session_state.update(_fields_for(request))
    st.session_state[_LOADED] = run.label, request, lacks


def show_outcome(shown: Request | None) -> None:
    """Once after a load. `shown` is what the form now asks for, unless it has been refused."""
    if not (loaded := st.session_state.pop(_LOADED, None)):
        return
    label, request, lacks = loaded
    if request and shown:
        names = [field.name for field in fields(Request)]
        if other := [name for name in names if getattr(request, name) != getattr(shown, name)]:
            listed = ", ".join(other).replace("_", " ")
            lacks = [*lacks, f"The form cannot hold these as the run had them: {listed}."]
    if request:
        words = f"The form has the settings of {label.lower()}. Nothing runs until you press Start."
        blocks.say("loaded", [words])
    blocks.say("not_loaded", lacks, "warning")
    # The list is below the form. The comment makes each load's script a new one, which is run.
    st.html(f"<script>{_TO_THE_TOP} // {uuid4().hex}</script>", unsafe_allow_javascript=True)


def _still_possible(request: Request) -> tuple[Request, list[str]]:
    """Without Python objects and removed uploads, and with a sentence about each of those."""
    lacks, objects = [], set()

    def is_named(word: str, plugins: str) -> bool:
        if (found := parse_reference(word, plugins)) and found.is_object:
            objects.add(found.name)
            lacks.append(
                f"{found.name} is left out, because it was a Python object. Name its code as "
                "FILE.py:NAME."
            )
        return not (found and found.is_object)

    def is_there(path: str) -> bool:
        if is_gone := is_removed(services.workspace(), Path(path)):
            lacks.append(f"{Path(path).name} is left out, because that upload was removed.")
        return not is_gone

    methods = [word for word in request.methods if is_named(word, METHOD_PLUGINS)]
    weights = [item for item in request.weights if item.partition("=")[0] not in objects]
    possible = replace(
        request,
        methods=methods,
        weights=weights,
        metrics=[word for word in request.metrics if is_named(word, METRIC_PLUGINS)],
        sources=list(filter(is_there, request.sources)),
        imports=[item for item in request.imports if is_there(path_after_name(item))],
        calibrate=request.calibrate if is_there(request.calibrate or "") else None,
    )
    return possible, lacks


def _fields_for(request: Request) -> dict[str, object]:
    policies = [item for item in request.weights if item in WEIGHT_POLICIES]
    return {
        **footage.fields_for(request.sources, request.benchmark),
        **extent.fields_for(request),
        **{f"soc_{name}": request.soc or "" for name in request.devices},
        choices.LOADED_LISTS: {
            "methods": request.methods,
            "precisions": request.precisions,
            "metrics": request.metrics or default_choices(),
        },
        choices.NAMED_METRICS: request.metrics,
        "device": request.devices[0],
        "devices": ", ".join(request.devices[1:]),
        "weights": next(iter(policies), ""),
        "own_weights": "\n".join(item for item in request.weights if item not in policies),
        "calibrate": request.calibrate or "",
        "factor": request.factor,
        "compress": ", ".join(request.compress),
        "overlays": request.overlays,
        "resize": size_text(request.resize),
        "crop": request.crop_text,
        "yuv_size": size_text(request.yuv_size),
        "tools": "\n".join(request.tools),
        "tools_folder": request.tools_folder or "",
        "imports": "\n".join(request.imports),
        "offset": request.offset,
    }
