"""From a wish to the candidates that will be timed. Bad input is refused here."""

from dataclasses import replace
from itertools import product

from anvil.devices import CPU, find_device, placement
from anvil.errors import AnvilError
from anvil.methods import Method
from anvil.precisions import parse_scheme
from evaluation.fit.networks import check_frame_size, choose_networks
from evaluation.fit.records import Measurement, Timed, Wish
from evaluation.timing import DEFAULT_BUDGET_MS
from evaluation.timing.budget import check_budget

MAX_RUNS = 100_000
MAX_MINUTES = 24 * 60


def plan_measurement(wish: Wish) -> Measurement:
    _check_numbers(wish)
    networks = choose_networks(wish.methods, wish.weights)
    if not wish.precisions or not wish.devices:
        raise AnvilError("Choose at least one precision and one device.")
    precisions = [name.lower() for name in wish.precisions]
    for precision in precisions:
        parse_scheme(precision)
    devices = [find_device(name) for name in wish.devices]

    candidates, warnings = {}, []
    for (index, chosen), precision, asked in product(enumerate(networks), precisions, devices):
        method, device = chosen.method, placement(asked, precision, chosen.network)
        if device is not asked:
            warnings.append(f"{method.name} {precision} runs on {device.name}, not {asked.name}.")
        left_out = _left_out(method)
        timed = Timed(index, method.name, precision, device.name, device.is_phone, left_out)
        if not (arithmetic := device.arithmetic(precision)).is_timed:
            timed.error = f"It cannot be timed. {arithmetic.explanation}"
        candidates[index, precision, device.name] = timed
    if all(timed.error for timed in candidates.values()):
        first = next(iter(candidates.values()))
        raise AnvilError(f"{first.label}: {first.error}")
    return Measurement(
        replace(wish, precisions=precisions), list(candidates.values()), warnings=warnings
    )


def profile_wish(methods: list[str], weights: list[str], size: tuple[int, int]) -> Wish:
    return Wish("profile", methods, ["fp32"], [CPU.name], size, DEFAULT_BUDGET_MS, weights)


def _check_numbers(wish: Wish) -> None:
    check_frame_size(wish.size)
    check_budget(wish.budget_ms)
    for name, value, least in (("runs", wish.runs, 1), ("warm-up runs", wish.warm_up, 0)):
        if value is not None and not least <= value <= MAX_RUNS:
            raise AnvilError(
                f"The number of {name} is {value}; it must be {least} to {MAX_RUNS:,}."
            )
    if wish.kind == "sustained" and not 0 < wish.seconds <= 60 * MAX_MINUTES:
        raise AnvilError(f"A sustained test must last over 0 minutes, and {MAX_MINUTES:,} at most.")
    if wish.kind == "sustained" and wish.runs:
        raise AnvilError("Give a number of runs or a number of minutes, not both.")


def _left_out(method: Method) -> str:
    """What a player does for each frame besides running the network."""
    stages = [
        "decoding",
        "motion vectors and prealignment" * bool(method.prealignment),
        "shrinking and enlarging the frames" * bool(method.reduction),
        "the full-size warp" * bool(method.reduction and method.reduction.enlarges_flow),
        "pixel conversion, copies",
    ]
    return f"{', '.join(filter(None, stages))} and display"
