"""Choosing methods and settings on the Evaluate page."""

from concurrent.futures import Future, wait
from dataclasses import replace

import streamlit as st

from anvil.devices import CPU, describe_device
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.methods import DEFAULT_METHODS, NETWORKS, Method, all_methods, parse_method
from anvil.models.networks import Network
from anvil.quantisation.schemes import PRECISIONS
from anvil.system.cancellation import in_background
from anvil.system.usercode.references import METHOD_PLUGINS, METRIC_PLUGINS, installed_plugins
from anvil.weights import can_be_had, has_starter
from evaluation.candidates.assignment import QUICK_CROP, Assignment, has_npu
from evaluation.candidates.kinds import compress_words
from evaluation.candidates.resolve import is_built_in
from evaluation.candidates.weights import WEIGHT_POLICIES
from evaluation.metrics import default_choices, metric_choices
from evaluation.records.request import Request, parse_request, size_text, split_list
from evaluation.report.inventory import next_steps
from evaluation.sources.factor import FACTORS
from evaluation.sources.overlays import OVERLAYS
from evaluation.sources.sequence import Sequence
from evaluation.ui import blocks, forms, inventory, uploads
from evaluation.ui.footage import chosen_benchmark, paths_in
from evaluation.ui.forms import kept

_DEFAULT_LIMIT = 10
_HUB_SECONDS = 0.3
_CODE_HINT = "One a line, as FILE.py:NAME or package.module:NAME. Code runs when you press Start."
_SCHEMES_HINT = "More precisions, between commas: int8:rife-keep-3-17, w8a16:calm and the like."
_WEIGHTS_HINT = "auto takes the official weights if all can be downloaded, else the starter ones."


def choose_request(sources: list[str]) -> Request:
    ready = methods_with_weights(st.session_state.get("own_weights", ""))
    device_name, device = _choose_device()
    refusals = {m.name: device.network_refusal(m.network) if m.network else None for m in ready}
    offered = [name for name, reason in refusals.items() if not reason]
    # Each set of options is a widget of its own, so that no refused choice lingers.
    key = "methods" if len(offered) == len(ready) else f"methods_{device_name}"
    usual = [name for name in DEFAULT_METHODS if name in offered]
    offered = list(dict.fromkeys([*offered, *installed_plugins(METHOD_PLUGINS)]))
    methods = st.multiselect("Methods", offered, usual, select_all=False, wrap=True, **kept(key))
    refusals |= {name: device.precision_refusal(name) for name in PRECISIONS}
    possible = [name for name in PRECISIONS if not refusals[name]]
    blocks.show("refusals", "notes", _why_not(refusals, device))
    with st.container(horizontal=True):
        usual = [name for name in ("fp32", "int8") if name in possible]
        key = "_".join(["precisions", *possible])
        precisions = st.pills(
            "Precisions", possible, selection_mode="multi", default=usual, wrap=True, **kept(key)
        )
        schemes = st.text_input(
            "Schemes", placeholder="int8:minmax", help=_SCHEMES_HINT, width=130, **kept("schemes")
        )
        weights = st.selectbox(
            "Weights", WEIGHT_POLICIES, help=_WEIGHTS_HINT, width=120, **kept("weights")
        )
        hint = "Evenly spread. 0 takes all. At a factor above 2, this counts spans."
        limit = st.number_input(
            "Triplets per sequence", 0, value=_DEFAULT_LIMIT, help=hint, **kept("limit")
        )
        hint = "Every Nth frame is an input. 5 scores the times that 24 to 60 fps needs."
        least, most = FACTORS[0], FACTORS[-1]
        factor = st.number_input(
            "Factor", least, most, None, placeholder="2", help=hint, width=90, **kept("factor")
        )
    with st.container(horizontal=True, vertical_alignment="bottom"):
        hint = "The inputs go through each codec, and the truth stays clean: h264, hevc or av1."
        example = "none, h264:35, av1:45"
        compress = st.text_input("Compress", placeholder=example, help=hint, **kept("compress"))
        hint = "These are burnt into the footage, truth included."
        overlays = st.pills(
            "Overlays", OVERLAYS, selection_mode="multi", wrap=True, help=hint, **kept("overlays")
        )
    metrics = st.multiselect(
        "Metrics",
        dict.fromkeys([*metric_choices(), *installed_plugins(METRIC_PLUGINS)]),
        default_choices(),
        select_all=False,
        wrap=True,
        **kept("metrics"),
    )

    keys = "resize", "crop", "yuv_size", "calibrate", "own_weights", "own_networks", "own_metrics"
    with forms.extras("Crop, calibration, resizing, and your own weights or network", *keys):
        with st.container(horizontal=True):
            hint = "Shrinks each frame by area, before the crop. It never enlarges."
            resize = st.text_input("Resize", placeholder="960x540", help=hint, **kept("resize"))
            hint = "To crop elsewhere, add the left and the top, as in 640x360+0+120."
            crop = st.text_input(
                "Crop to the centre", placeholder="640x360", help=hint, **kept("crop")
            )
            yuv_size = st.text_input(
                "Size of raw .yuv", placeholder="1920x1080", **kept("yuv_size")
            )
        calibrate = st.text_input(
            "Calibrate on",
            placeholder="generated scenes, or name footage",
            **kept("calibrate"),
        )
        own_weights = st.text_area(
            "Your weights",
            placeholder="rife=~/models/flownet.pkl",
            height=68,
            **kept("own_weights"),
        )
        graphs = st.text_area(
            "Your networks",
            placeholder=forms.OWN_NETWORKS,
            help=f"ONNX files, or torch modules and functions. {_CODE_HINT}",
            height=68,
            **kept("own_networks"),
        )
        own_metrics = st.text_area(
            "Your metrics",
            placeholder="~/metrics.py:edge_error",
            help=f"Functions of the true and the made frame. {_CODE_HINT}",
            height=68,
            **kept("own_metrics"),
        )
        metrics = [*metrics, *paths_in(own_metrics)]
    with forms.extras("Run a program as a method", "tools"):
        tools = _choose_tools()
    keys_of_imports = "imports", "offset", uploads.field_key("result")
    with forms.extras("Score another tool's result", *keys_of_imports):
        imports, offset = _choose_imports()

    if not metrics:
        raise AnvilError("Choose at least one metric.")
    request = parse_request(
        sources,
        [*methods, *paths_in(graphs)],
        precision=[*precisions, *split_list(schemes)],
        device=device_name,
        soc=device.soc if device.socs else None,
        metrics=metrics,
        weights=[weights, *paths_in(own_weights)],
        calibrate=next(iter(paths_in(calibrate)), None),
        limit=limit or None,
        factor=factor,
        compress=compress_words(split_list(compress)),
        overlays=overlays,
        benchmark=chosen_benchmark(),
        resize=resize.strip(),
        crop=crop.strip(),
        yuv_size=yuv_size.strip(),
        tools=tools,
        imports=imports,
        offset=offset,
    )
    # Left as they were, the metrics are defaults: lacking LPIPS is then a notice, not a failure.
    return replace(request, metrics=[]) if set(metrics) == set(default_choices()) else request


def _choose_device() -> tuple[str, Device]:
    """Its name, and what it can run. `auto` can run what the CPU can."""
    listings = inventory.listings()
    ready = {"auto": CPU} | {x.name: x.device for x in listings if not x.refusal}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        name = st.selectbox("Device", ready, width=220, **kept("device"))
        device = ready[name]
        if device.socs:
            usual = device.socs.index(device.soc)
            soc = st.selectbox("SoC", device.socs, usual, width=130, **kept(f"soc_{name}"))
            device = describe_device(name, soc)
        if steps := next_steps(listings):
            with st.popover(f"{len(steps)} unavailable"):
                blocks.show("not_ready", "notes", steps)
    return name, device


def _why_not(refusals: dict[str, str | None], device: Device) -> list[str]:
    refused: dict[str, dict[str, None]] = {}
    for name, reason in refusals.items():
        if reason:
            refused.setdefault(reason, {})[name.partition(":")[0]] = None
    lines = [f"No {', '.join(names)}: {reason}." for reason, names in refused.items()]
    return (
        lines if device.is_local else [*lines, "FP32 on this machine is added, to show the loss."]
    )


def offer_a_crop(request: Request, sequences: list[Sequence]) -> None:
    """Before a slow run: how long it will take."""
    if not has_npu(request):
        return
    assignment = Assignment(
        request, [describe_device(name, request.soc) for name in request.devices]
    )
    for name in request.methods:
        # A file's network is not read just for this: it counts as the slowest kind.
        unread = Network(name, None, 1, "zeros", ("frame",))
        if network := parse_method(name).network if is_built_in(name) else unread:
            assignment.places(network)
    if wait := assignment.wait(sequences):
        blocks.say("wait", [wait], "warning")
        if assignment.is_worth_cropping(sequences):
            crop = size_text(QUICK_CROP)
            st.button(f"Crop to {crop}", on_click=lambda: st.session_state.update(crop=crop))


def _choose_tools() -> list[str]:
    st.caption(
        "The command holds `{first}`, `{last}`, `{output}` and perhaps `{t}`; or `{inputs}` and "
        "`{outputs}`, two folders. It runs on this machine, without a shell, once you press Start."
    )
    example = "mine=rife-ncnn-vulkan -i {inputs} -o {outputs}"
    typed = st.text_area("Tools, as NAME=COMMAND", placeholder=example, height=68, **kept("tools"))
    return [line.strip() for line in typed.splitlines() if line.strip()]


def _choose_imports() -> tuple[list[str], int]:
    st.caption(
        "The footage is the truth. The tool was given its even frames, or every Nth at factor N. "
        "Bring back the full-rate video or the made frames alone, and for a dataset a folder "
        "that mirrors its tree."
    )
    typed = st.text_area(
        "Results, as NAME=PATH", placeholder="flowframes=~/out.mp4", height=68, **kept("imports")
    )
    with st.container(horizontal=True):
        name = st.text_input("Name of the upload", "uploaded", **kept("result_name"))
        offset = st.number_input(
            "Offset", value=0, help="How many frames late the results are.", **kept("offset")
        )
    uploaded = uploads.choose("result", "Or upload one result")
    if uploaded and ("=" in name or not name.strip()):
        raise AnvilError("The upload needs a name, without an equals sign.")
    return paths_in(typed) + [f"{name}={path}" for path in uploaded], offset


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
