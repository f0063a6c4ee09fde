"""Turning a request into a plan. All that can be checked before a run starts is checked here."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, replace

from rich.filesize import decimal

from anvil.devices import CPU, device_name, passed_over
from anvil.errors import AnvilError
from anvil.images import check_size
from anvil.methods import NETWORKS, Method, parse_method
from anvil.methods.onnx_file import graph_method, is_graph_file
from anvil.quantisation.schemes import family, parse_scheme
from anvil.system.cache import cache_root, is_writable
from anvil.weights import AUTO, OFFICIAL, STARTER, starter_weights, user_weights
from evaluation.candidates.assignment import Assignment, find_devices, has_npu
from evaluation.candidates.calibration import plan_calibration
from evaluation.candidates.lineage.overlap import note_training
from evaluation.metrics import DEFAULT_CHOICES, metric_choice
from evaluation.records.request import Request
from evaluation.sources import absolute, find_sources
from evaluation.sources.catalogued import is_catalogued
from evaluation.sources.imported import plan_import
from evaluation.sources.sequence import Found, Sequence, frames_around
from evaluation.workspace.records import IMPORTED, Candidate, Plan, Setup

WEIGHT_POLICIES = AUTO, OFFICIAL, STARTER


def make_plan(asked: Request) -> Plan:
    request = normalised(asked)
    candidates, assignment = _placed_candidates(request)
    found = find_sources(request.sources, request.yuv_size)
    candidates += _imported_candidates(request, found, candidates)
    note_training(candidates, found.sequences, request.limit)

    available = Counter(found.missing)
    for sequence in found.sequences:
        available[sequence.dataset] += sequence.available
    if size := bytes_to_fetch(found.sequences, request.limit):
        found.notices.append(f"This run downloads {decimal(size)} of footage.")
    if not is_writable(cache_root()):
        found.notices.append(
            "The cache is read-only, so what this run downloads or exports is not kept for the "
            "next. Set another ANVIL_EVAL_CACHE to keep it."
        )
    if wait := assignment.wait(found.sequences):
        assignment.notices.append(wait)
    setup = Setup(
        dict(available),
        dict.fromkeys(request.metrics or DEFAULT_CHOICES),
        plan_calibration(request, found.sequences),
        found.notices + assignment.notices,
        found.problems + assignment.problems,
    )
    return Plan(request, setup, found.sequences, candidates)


def normalised(request: Request) -> Request:
    """With checked names and absolute paths, so that it means the same from any folder."""
    if not request.sources:
        raise AnvilError(
            "Name at least one source: a video, a folder, or a dataset such as sample."
        )
    if not (request.methods or request.imports) or not request.devices:
        raise AnvilError("Choose at least one method and one device.")
    if request.limit is not None and request.limit < 1:
        raise AnvilError(f"The limit is {request.limit}; it must be at least 1.")
    if request.crop:
        check_size(*request.crop, "The crop")
    precisions = list(dict.fromkeys(name.lower() for name in request.precisions))
    request = replace(request, devices=list(map(device_name, request.devices)))
    if not precisions and not has_npu(request):
        precisions = ["fp32"]
    for precision in precisions:
        parse_scheme(precision)
    if request.calibrate and precisions and "int8" not in map(family, precisions):
        raise AnvilError("--calibrate applies to INT8 alone: add --precision int8.")
    methods = [
        str(absolute(m)) if is_graph_file(m) else parse_method(m).name for m in request.methods
    ]
    return replace(
        request,
        sources=[_source(source) for source in request.sources],
        methods=list(dict.fromkeys(methods)),
        precisions=precisions,
        metrics=list(dict.fromkeys(map(metric_choice, request.metrics))),
        weights=list(dict.fromkeys(map(_weights_choice, request.weights))),
        calibrate=_source(request.calibrate) if request.calibrate else None,
        imports=[_named_path(item, "--candidate", "NAME") for item in request.imports],
    )


def _source(text: str) -> str:
    return text.lower().rstrip("/") if is_catalogued(text) else str(absolute(text))


def _weights_choice(text: str) -> str:
    if text.strip().lower() in WEIGHT_POLICIES:
        return text.strip().lower()
    name, _, path = _named_path(text, "--weights", "auto, official, starter or METHOD").partition(
        "="
    )
    return f"{parse_method(name).name}={path}"


def _named_path(text: str, option: str, form: str) -> str:
    name, _, path = text.partition("=")
    if not (name.strip() and path):
        raise AnvilError(f"{option} takes {form}=PATH, not '{text}'.")
    return f"{name.strip()}={absolute(path)}"


def _placed_candidates(request: Request) -> tuple[list[Candidate], Assignment]:
    policies = [item for item in request.weights if item in WEIGHT_POLICIES] or [AUTO]
    if len(policies) > 1:
        raise AnvilError(f"--weights is both {policies[0]} and {policies[1]}; choose one.")
    files = [item.split("=", 1) for item in request.weights if item not in WEIGHT_POLICIES]
    unused = {name for name, _ in files}

    weighted: list[tuple[Method, Candidate]] = []
    for text in request.methods:
        method = _graph(text) if is_graph_file(text) else parse_method(text)
        names = {method.name, method.network.name} if method.network else set()
        unused -= names
        paths = [text] if is_graph_file(text) else [path for name, path in files if name in names]
        weighted += [(method, candidate) for candidate in _with_weights(method, paths, policies[0])]
    if unused:
        raise AnvilError(f"--weights names {min(unused)}, which is no network in --methods.")

    networks = [method.network for method, _ in weighted if method.network]
    assignment = Assignment(request, find_devices(request, bool(networks)))
    if networks:
        assignment.notices += passed_over(request.devices)
    candidates: list[Candidate] = []
    for method, blank in weighted:
        # A baseline has no network, so there is only one way to compute it.
        places = assignment.places(method.network) if method.network else [("fp32", CPU)]
        for precision, device in places:
            placed = replace(blank, precision=precision, device=device.name, soc=device.soc)
            candidates.append(replace(placed, arithmetic=device.arithmetic(precision).label))
    assignment.refuse_if_idle()
    used = {network.name.lower() for network in networks}
    for precision in request.precisions:
        if (meant := parse_scheme(precision).network) and meant not in used:
            raise AnvilError(
                f"The precision {precision} is for {meant}, which is not in --methods."
            )
    return candidates, assignment


def _graph(text: str) -> Method:
    if not absolute(text).is_file():
        raise AnvilError(f"{text}: no such file.")
    return graph_method(absolute(text))


def _with_weights(method: Method, paths: list[str], policy: str) -> Iterator[Candidate]:
    blank = Candidate(method.name, "", "")
    if method.network is None:
        yield blank
    elif not paths:
        if policy == STARTER:
            starter_weights(method.network)
        yield replace(blank, origin={"weights": policy})
    for path in paths:
        assert method.network
        weights = user_weights(method.network, absolute(path), NETWORKS.values())
        origin = {"weights": path, "graph": is_graph_file(path) and not method.network.builder}
        yield replace(blank, origin=origin, weights=weights.label, weights_sha256=weights.sha256)


def _imported_candidates(
    request: Request, found: Found, others: list[Candidate]
) -> list[Candidate]:
    """Many tools leave out a frame at either end. The truth is trimmed to what all of them have."""
    if request.imports and len(found.sequences) != 1:
        raise AnvilError(f"The truth must be one clip, but it holds {len(found.sequences)}.")
    candidates: list[Candidate] = []
    for name, path in (item.split("=", 1) for item in request.imports):
        if any(other.method == name for other in others + candidates):
            raise AnvilError(f"Two candidates are called '{name}'; rename one.")
        (truth,) = found.sequences
        imported, hidden = plan_import(path, truth, request)
        candidates.append(Candidate(name, "", IMPORTED, origin={"import": asdict(imported)}))
        if lacking := truth.available - len(hidden):
            found.sequences = [replace(truth, first_frame=hidden[0], available=len(hidden))]
            found.missing[truth.dataset] = found.missing.get(truth.dataset, 0) + lacking
            found.notices.append(
                f"{name} has only the hidden frames {hidden[0]} to {hidden[-1]}, so no others "
                "are scored."
            )
    return candidates


def bytes_to_fetch(sequences: list[Sequence], limit: int | None) -> int:
    remote = [sequence for sequence in sequences if "url" in sequence.address]
    return sum(s.open().bytes_to_fetch(frames_around(s.frames(limit))) for s in remote)
