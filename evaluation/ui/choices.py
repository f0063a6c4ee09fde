"""Choosing methods and settings on the Evaluate page."""

from collections.abc import Collection
from concurrent.futures import Future, wait
from dataclasses import replace
from itertools import takewhile
from typing import Any

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from anvil.devices import CPU, describe_device, device_name
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.methods import DEFAULT_METHODS, NETWORKS, Method, all_methods
from anvil.models.networks import Network
from anvil.quantisation.schemes import PRECISIONS
from anvil.system.cancellation import in_background
from anvil.system.usercode.references import METHOD_PLUGINS, METRIC_PLUGINS, installed_plugins
from anvil.weights import AUTO as ANY_WEIGHTS
from anvil.weights import can_be_had, has_starter
from evaluation.candidates.assignment import AUTO
from evaluation.candidates.kinds import compress_words
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.metrics import default_choices, metric_choices
from evaluation.records.request import Request, parse_request, split_list, unquoted
from evaluation.report.inventory import next_steps
from evaluation.sources import absolute
from evaluation.sources.factor import FACTORS
from evaluation.sources.overlays import OVERLAYS
from evaluation.ui import blocks, forms, inventory, uploads
from evaluation.ui.footage import chosen_benchmark, paths_in
from evaluation.ui.forms import kept
from evaluation.wording import count_of

LOADED_LISTS = "loaded_lists"
"""Methods, precisions and metrics that wait for the form to know which of them it offers."""
NAMED_METRICS = "named_metrics"
"""Those of a loaded run that named them, even if they are the defaults."""
_HUB_SECONDS = 0.3
_CODE_HINT = "One a line, as FILE.py:NAME or package.module:NAME. Code runs when you press Start."
_SCHEMES_HINT = "More precisions, between commas: int8:rife-keep-3-17, w8a16:calm and the like."
_WEIGHTS_HINT = "auto takes the official weights if all can be downloaded, else the starter ones."
_OWN_WEIGHTS = "Net=~/models/best.pth\nrife=~/models/flownet.pkl"
_OWN_WEIGHTS_HINT = (
    "Checkpoints, one a line, as METHOD=PATH. METHOD is a built-in network, or the NAME of one of "
    "your networks above. An ONNX file holds its own weights."
)
_Options = dict[str, Any]
"""Keywords of `parse_request`."""


def choose_request(sources: list[str], under_footage: DeltaGenerator) -> Request:
    """All but how much to score. The fields about the footage go into `under_footage`."""
    lists, where = st.container(), st.container(horizontal=True, vertical_alignment="bottom")
    with where:
        name, device, soc = _choose_device()
        # Empty text stands for no choice, since Escape would clear a list that can be empty.
        usual = ANY_WEIGHTS if st.session_state.get("weights") == ANY_WEIGHTS else ""
        policy = st.selectbox(
            "Weights",
            [usual if word == ANY_WEIGHTS else word for word in WEIGHT_POLICIES],
            format_func=lambda word: word or ANY_WEIGHTS,
            help=_WEIGHTS_HINT,
            width=150,
            **kept("weights"),
        )
        if steps := next_steps(inventory.listings()):
            with st.popover(f"{count_of(len(steps), 'device')} unavailable", type="tertiary"):
                blocks.show("not_ready", "notes", steps)
    with lists:
        methods, precisions = _choose_candidates(name, device)
        metrics = _choose_metrics()

    keys = "own_networks", "own_weights", "own_metrics"
    with forms.extras("Your own weights, networks and metrics", *keys):
        hint = f"ONNX files, or torch modules and functions. {_CODE_HINT}"
        methods += _lines("Your networks", "own_networks", forms.OWN_NETWORKS, hint)
        weights = _lines("Your weights", "own_weights", _OWN_WEIGHTS, _OWN_WEIGHTS_HINT)
        hint = f"Functions of the true and the made frame. {_CODE_HINT}"
        metrics += _lines("Your metrics", "own_metrics", "~/metrics.py:edge_error", hint)
    with forms.extras("Run a program as a method", "tools", "tools_folder"):
        tools, folder = _choose_tools()
    with forms.extras("Schemes, calibration and more devices", "schemes", "calibrate", "devices"):
        with st.container(horizontal=True):
            precisions += split_list(_text("Schemes", "schemes", "int8:minmax", _SCHEMES_HINT))
            hint = "Each network also runs on these. Put commas between them."
            devices = [name, *split_list(_text("More devices", "devices", "htp-sim", hint))]
        calibrate = _text("Calibrate on", "calibrate", "generated scenes, or name footage")
    with under_footage:
        framing = _choose_framing()
        keys = "imports", "offset", uploads.field_key("result")
        with forms.extras("Score another tool's result", *keys):
            imports, offset = _choose_imports()

    if not metrics:
        raise AnvilError("Choose at least one metric.")
    # Left as they were, the metrics are defaults: lacking LPIPS is then a notice, not a failure.
    are_defaults = metrics == default_choices() != st.session_state.get(NAMED_METRICS)
    has_an_npu = not all(_described(other).is_local for other in devices)
    request = parse_request(
        sources,
        methods,
        precision=None if has_an_npu and not precisions else precisions,
        device=devices,
        soc=soc,
        metrics=None if are_defaults else metrics,
        weights=[policy, *weights] if policy else weights,
        calibrate=unquoted(calibrate),
        benchmark=chosen_benchmark(),
        tools=tools,
        imports=imports,
        offset=offset,
        **framing,
    )
    folder = str(absolute(folder)) if tools and folder else ""
    return replace(request, compress=compress_words(request.compress), tools_folder=folder or None)


def _text(label: str, key: str, example: str, hint: str | None = None) -> str:
    return (st.text_input(label, placeholder=example, help=hint, **kept(key)) or "").strip()


def _lines(label: str, key: str, example: str, hint: str | None = None) -> list[str]:
    typed = st.text_area(label, placeholder=example, help=hint, height=68, **kept(key))
    return paths_in(typed or "")


def _choose_candidates(name: str, device: Device) -> tuple[list[str], list[str]]:
    """The methods and the precisions, of those that the device can run."""
    ready = methods_with_weights(st.session_state.get("own_weights", ""))
    refusals = {m.name: device.network_refusal(m.network) if m.network else None for m in ready}
    offered = [method for method, reason in refusals.items() if not reason]
    # Each set of options is a widget of its own, so that no refused choice lingers.
    key = "methods" if len(offered) == len(ready) else f"methods_{name}"
    usual = [method for method in DEFAULT_METHODS if method in offered]
    offered = list(dict.fromkeys([*offered, *installed_plugins(METHOD_PLUGINS)]))
    _take_loaded("methods", key, offered, "own_networks", "\n")
    methods = st.multiselect("Methods", offered, select_all=False, wrap=True, **kept(key, usual))

    refusals |= {precision: device.precision_refusal(precision) for precision in PRECISIONS}
    possible = [precision for precision in PRECISIONS if not refusals[precision]]
    usual = [precision for precision in ("fp32", "int8") if precision in possible]
    key = "_".join(["precisions", *possible])
    _take_loaded("precisions", key, possible, "schemes", ", ")
    precisions = st.pills(
        "Precisions", possible, selection_mode="multi", wrap=True, **kept(key, usual)
    )
    if lines := _why_not(refusals, device):
        blocks.show("refusals", "notes", lines)
    return list(methods), list(precisions)


def _choose_metrics() -> list[str]:
    offered = list(dict.fromkeys([*metric_choices(), *installed_plugins(METRIC_PLUGINS)]))
    _take_loaded("metrics", "metrics", offered, "own_metrics", "\n")
    hint, field = "The first one ranks the candidates.", kept("metrics", default_choices())
    return list(st.multiselect("Metrics", offered, select_all=False, wrap=True, help=hint, **field))


def _take_loaded(name: str, key: str, offered: Collection[str], typed_key: str, gap: str) -> None:
    """Their order matters, so from the first that is not offered, all go into the typed field."""
    if (words := st.session_state.get(LOADED_LISTS, {}).pop(name, None)) is not None:
        listed = list(takewhile(offered.__contains__, words))
        st.session_state.update({key: listed, typed_key: gap.join(words[len(listed) :])})


def _choose_device() -> tuple[str, Device, str]:
    """Its name, what it can run, and the SoC if one is chosen for any of the devices."""
    ready = {AUTO: CPU} | {x.name: x.device for x in inventory.listings() if not x.refusal}
    # One that has gone stays chosen, so that Start says so and no other is taken in silence.
    offered = dict.fromkeys([*ready, st.session_state.get("device", AUTO)])
    name, soc = st.selectbox("Device", offered, width=170, **kept("device")), ""
    device = ready.get(name) or _described(name)
    for other in [name, *map(device_name, split_list(st.session_state.get("devices")))]:
        if other in ready and (socs := ready[other].socs):
            labels = {"": f"{ready[other].soc} (usual)"} | {one: one for one in socs}
            field = kept(f"soc_{other}")
            soc = st.selectbox("SoC", labels, format_func=labels.__getitem__, width=170, **field)
            return name, describe_device(name, soc) if other == name else device, soc
    return name, device, soc


def _described(name: str) -> Device:
    """`auto` can run what the CPU can."""
    return CPU if device_name(name) == AUTO else describe_device(name)


def _why_not(refusals: dict[str, str | None], device: Device) -> list[str]:
    refused: dict[str, dict[str, None]] = {}
    for name, reason in refusals.items():
        if reason:
            refused.setdefault(reason, {})[name.partition(":")[0]] = None
    lines = [f"No {', '.join(names)}: {reason}." for reason, names in refused.items()]
    return (
        lines if device.is_local else [*lines, "FP32 on this machine is added, to show the loss."]
    )


def _choose_framing() -> _Options:
    keys = "resize", "crop", "factor", "compress", "overlays", "yuv_size"
    with forms.extras("Resize, crop, factor and compression", *keys):
        with st.container(horizontal=True):
            hint = "Shrinks each frame by area, before the crop. It never enlarges."
            resize = _text("Resize", "resize", "960x540", hint)
            hint = "The centre. To crop elsewhere, add the left and the top, as in 640x360+0+120."
            crop = _text("Crop", "crop", "640x360", hint)
            hint = "Every Nth frame is an input. 5 scores the times that 24 to 60 fps needs."
            least, most = FACTORS[0], FACTORS[-1]
            factor = st.number_input(
                "Factor", least, most, None, placeholder="2", help=hint, width=110, **kept("factor")
            )
        with st.container(horizontal=True):
            hint = "The inputs go through each codec, and the truth stays clean: h264, hevc or av1."
            compress = _text("Compress", "compress", "none, h264:35, av1:45", hint)
            yuv_size = _text("Size of raw .yuv", "yuv_size", "1920x1080")
        hint = "These are burnt into the footage, truth included."
        overlays = st.pills(
            "Overlays", OVERLAYS, selection_mode="multi", wrap=True, help=hint, **kept("overlays")
        )
    return dict(zip(keys, (resize, crop, factor, compress, overlays, yuv_size), strict=True))


def _choose_tools() -> tuple[list[str], str]:
    st.caption(
        "The command holds `{first}`, `{last}`, `{output}` and perhaps `{t}`; or `{inputs}` and "
        "`{outputs}`, two folders. It runs on this machine, without a shell, once you press Start."
    )
    example = "mine=rife-ncnn-vulkan -i {inputs} -o {outputs}"
    typed = st.text_area("Tools, as NAME=COMMAND", placeholder=example, height=68, **kept("tools"))
    folder = _text("Run them in", "tools_folder", "the folder in which the app was started")
    return [line.strip() for line in typed.splitlines() if line.strip()], unquoted(folder)


def _choose_imports() -> tuple[list[str], int]:
    st.caption(
        "The footage is the truth. The tool was given its even frames, or every Nth at factor N. "
        "Bring back the full-rate video or the made frames alone, and for a dataset a folder "
        "that mirrors its tree."
    )
    typed = _lines("Results, as NAME=PATH", "imports", "flowframes=~/out.mp4")
    with st.container(horizontal=True):
        name = st.text_input("Name of the upload", "uploaded", **kept("result_name"))
        offset = st.number_input(
            "Offset", step=1, help="How many frames late the results are.", **kept("offset", 0)
        )
    uploaded = uploads.choose("result", "Or upload one result")
    if uploaded and ("=" in name or not name.strip()):
        raise AnvilError("The upload needs a name, without an equals sign.")
    return typed + [f"{name}={path}" for path in uploaded], offset


def methods_with_weights(own_weights: str) -> list[Method]:
    """Those that lack weights are offered once the user brings some."""
    named = {line.partition("=")[0].strip().lower() for line in paths_in(own_weights)}
    return [
        method
        for method in all_methods()
        if not method.network
        or named & {method.name, method.network.name}
        or _has_weights(method.network)
    ]


def _has_weights(network: Network) -> bool:
    # Remembered, or a slow answer later on would take a chosen method out of its field.
    known = st.session_state.setdefault("networks_with_weights", set())
    if has_starter(network) or network.name in known:
        return True
    is_new = network.name not in st.session_state.setdefault("networks_asked_about", set())
    st.session_state["networks_asked_about"].add(network.name)
    answer = _ask_the_hub(network.name)
    is_answered = wait([answer], _HUB_SECONDS if is_new else 0).done
    if is_answered and not answer.exception() and answer.result():
        known.add(network.name)
    return network.name in known


@st.cache_resource(ttl=600, show_spinner=False)
def _ask_the_hub(network: str) -> Future[bool]:
    return in_background(lambda: can_be_had(NETWORKS[network]))
