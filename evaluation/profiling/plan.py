"""From a request to the candidates that will be timed. Bad input is refused here."""

from dataclasses import replace
from itertools import product

from anvil.devices import CPU, device_name, find_device, passed_over, placement
from anvil.devices.base import STAND_IN, Device
from anvil.errors import AnvilError
from anvil.methods import Method
from anvil.quantisation.schemes import parse_scheme
from evaluation.profiling.networks import Chosen, check_frame_size, choose_networks
from evaluation.profiling.records import LatencyRequest, Measurement, Timed
from evaluation.profiling.timing import DEFAULT_BUDGET_MS
from evaluation.profiling.timing.budget import check_budget

MAX_RUNS = 100_000
MAX_MINUTES = 24 * 60


def plan_measurement(request: LatencyRequest) -> Measurement:
    _check_numbers(request)
    networks = choose_networks(request.methods, request.weights)
    if not request.precisions or not request.devices:
        raise AnvilError("Choose at least one precision and one device.")
    precisions = [name.lower() for name in request.precisions]
    for precision in precisions:
        parse_scheme(precision)
    devices = [find_device(device_name(name)) for name in request.devices]

    candidates = {}
    warnings = passed_over(request.devices) + [
        f"{chosen.method.name} is timed on the whole frame, with nothing skipped."
        for chosen in networks
        if chosen.method.is_adaptive
    ]
    for (index, chosen), precision, asked in product(enumerate(networks), precisions, devices):
        timed = _candidate(index, chosen, precision, asked)
        if timed.device != asked.name:
            warnings.append(f"{timed.label}: {asked.name} cannot run it.")
        candidates[index, precision, timed.device] = timed
    if all(timed.error for timed in candidates.values()):
        first = next(iter(candidates.values()))
        raise AnvilError(f"{first.label}: {first.error}")
    return Measurement(
        replace(request, precisions=precisions), list(candidates.values()), warnings=warnings
    )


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


def _candidate(index: int, chosen: Chosen, precision: str, device: Device) -> Timed:
    blank = Timed(index, chosen.method.name, precision, device.name, device.is_local, False, "")
    try:
        device = placement(device, precision, chosen.network)
    except AnvilError as error:
        return replace(blank, error=str(error))
    arithmetic = device.arithmetic(precision)
    return replace(
        blank,
        device=device.name,
        is_phone=device.is_phone and STAND_IN not in arithmetic.label,
        leaves_out=_left_out(chosen.method),
        error="" if arithmetic.is_timed else f"It cannot be timed. {arithmetic.explanation}",
    )


def _left_out(method: Method) -> str:
    """What a player does for each frame besides running the network."""
    stages = [
        "decoding",
        "motion vectors and prealignment" * method.uses_vectors,
        "shrinking and enlarging the frames" * bool(method.reduction),
        "the full-size warp" * bool(method.reduction and method.reduction.enlarges_flow),
        "pixel conversion, copies",
    ]
    return f"{', '.join(filter(None, stages))} and display"
