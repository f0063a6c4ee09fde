"""From a request to the candidates that will be timed. Bad input is refused here."""

from dataclasses import replace
from itertools import product

from anvil.devices import CPU, placement
from anvil.devices.base import Device
from anvil.errors import AnvilError, one_line
from anvil.messages import Notice
from anvil.methods import Method
from anvil.quantisation.schemes import parse_scheme
from anvil.weights import STARTER
from evaluation.candidates.assignment import device_notices, find_devices
from evaluation.candidates.resolve import method_words, resolve_methods
from evaluation.candidates.weights import method_of, network_of, parse_weights
from evaluation.profiling.records import PREALIGNMENT_STAGE, LatencyRequest, LatencyTest, Timed
from evaluation.profiling.sizes import check_frame_size
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.profiling.timing.budget import check_budget
from evaluation.records.candidate import Candidate
from evaluation.records.job import Progress

MAX_RUNS = 100_000
MAX_MINUTES = 24 * 60


def networks_to_profile(methods: list[str], weights: list[str]) -> list[Candidate]:
    """Cost does not depend on training, so by default starter weights spare a download."""
    if not methods:
        raise AnvilError("Choose at least one method.")
    candidates = resolve_methods(methods, weights, default_policy=STARTER)
    for candidate in candidates:
        if not candidate.has_network:
            raise AnvilError(
                f"{candidate.method} is a baseline: it has no network to audit or time."
            )
    return candidates


def plan_latency_test(request: LatencyRequest) -> LatencyTest:
    _check_numbers(request)
    networks = networks_to_profile(request.methods, request.weights)
    if not request.precisions or not request.devices:
        raise AnvilError("Choose at least one precision and one device.")
    precisions = list(dict.fromkeys(name.lower() for name in request.precisions))
    for precision in precisions:
        parse_scheme(precision)
    devices, notices = find_devices(request.devices), device_notices(request.devices)
    candidates: list[Timed] = []
    for network, precision, asked in product(networks, precisions, devices):
        timed = _placed(network, precision, asked)
        if method_of(network).is_adaptive:
            notices.append(
                Notice(f"{timed.method} is timed on the whole frame, with nothing skipped.")
            )
        if timed.device != asked.name:
            notices.append(Notice(f"{timed.label}: {asked.name} cannot run it."))
        if timed not in candidates:
            candidates.append(timed)
    if all(timed.error for timed in candidates):
        raise AnvilError(f"{candidates[0].label}: {candidates[0].error}")
    words = method_words(request.methods), parse_weights(request.weights, request.methods).words
    request = replace(request, methods=words[0], weights=words[1], precisions=precisions)
    return LatencyTest(request, candidates, progress=Progress(notices=list(dict.fromkeys(notices))))


def profile_request(
    methods: list[str], weights: list[str], size: tuple[int, int]
) -> LatencyRequest:
    return LatencyRequest(
        "profile", methods, ["fp32"], [CPU.name], size, DEFAULT_BUDGET_MS, weights
    )


def _check_numbers(request: LatencyRequest) -> None:
    check_frame_size(request.size)
    check_budget(request.budget_ms)
    for name, value, least in (("runs", request.runs, 1), ("warm-up runs", request.warm_up, 0)):
        if value is not None and not least <= value <= MAX_RUNS:
            raise AnvilError(
                f"The number of {name} is {value}; it must be {least} to {MAX_RUNS:,}."
            )
    if request.kind == "sustained" and not 0 < request.seconds <= 60 * MAX_MINUTES:
        raise AnvilError(f"A sustained test must last over 0 minutes, and {MAX_MINUTES:,} at most.")
    if request.kind == "sustained" and request.runs:
        raise AnvilError("Give a number of runs or a number of minutes, not both.")


def _placed(network: Candidate, precision: str, device: Device) -> Timed:
    method = method_of(network)
    timed = replace(
        Timed(**vars(network), is_local=device.is_local), precision=precision, device=device.name
    )
    try:
        device = placement(device, precision, network_of(method))
    except AnvilError as error:
        return replace(timed, error=one_line(error))
    arithmetic = device.arithmetic(precision)
    return replace(
        timed,
        device=device.name,
        is_phone=device.is_phone and not arithmetic.qualifier,
        leaves_out=_left_out(method),
        error="" if arithmetic.is_timed else f"It cannot be timed. {arithmetic.explanation}",
    )


def _left_out(method: Method) -> str:
    """What a player does for each frame besides running the network."""
    stages = {
        "decoding": True,
        PREALIGNMENT_STAGE: method.uses_vectors,
        "shrinking and enlarging the frames": method.reduction,
        "the full-size warp": method.reduction and method.reduction.enlarges_flow,
        "pixel conversion, copies": True,
    }
    return f"{', '.join(stage for stage, applies in stages.items() if applies)} and display"
