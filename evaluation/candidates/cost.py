"""A network's parameters and operations, which are recorded with its candidate.

Built-in networks are looked up. Any other graph is counted from its shapes, as `audit` does. A
user's torch code is run once under torch's own counter, since it may have no graph.
"""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from math import prod
from pathlib import Path

from anvil.errors import AnvilError
from anvil.graphs.audit import fixed_graph
from anvil.graphs.cost import count_parameters, total_flops
from anvil.graphs.export import export_key
from anvil.methods import Method, parse_method
from anvil.methods.interpolator import network_program
from anvil.models.networks import Network
from anvil.system.cache import cached_as, digest_of
from anvil.system.code import fingerprint
from evaluation.candidates.export import network_size
from evaluation.candidates.weights import method_of, network_of, weights_of
from evaluation.layout import catalogue
from evaluation.records.candidate import Candidate
from evaluation.records.request import Size, size_text

Cost = tuple[int | None, int | None]
"""The parameters, and the operations of one pass. A multiply-add is two."""


def record_cost(candidate: Candidate, sizes: Iterable[Size]) -> bool:
    """Add what the candidate lacks for frames of these sizes, and return whether it changed."""
    before = candidate.parameters, dict(candidate.flops)
    for size in sizes if candidate.has_network else ():
        if size_text(size) not in candidate.flops:
            parameters, flops = listed_cost(candidate, size)
            if not (parameters and flops):
                with suppress(Exception):  # whatever is wrong, scoring meets it too and says so
                    counted, flops = _counted(candidate, method_of(candidate), size)
                    parameters = parameters or counted
            candidate.parameters = parameters or candidate.parameters
            candidate.flops |= {size_text(size): flops} if flops else {}
    return before != (candidate.parameters, candidate.flops)


def listed_cost(candidate: Candidate, size: Size) -> Cost:
    """What is known of a built-in network without its weights, and without running anything."""
    method = built_in_method(candidate)
    if not (method and method.network and method.network.name in catalogue("costs")):
        return None, None
    listed = catalogue("costs")[method.network.name]
    if method.form or method.network.takes_time:  # another graph than the listed one
        return listed["parameters"], None
    return listed["parameters"], round(listed["flops_per_pixel"] * prod(network_size(method, size)))


def built_in_method(candidate: Candidate) -> Method | None:
    """Its method, if that is ours. It reads no file, so it also serves a candidate from a pack."""
    if candidate.is_given or candidate.origin.graph or candidate.origin.module:
        return None
    try:
        method = parse_method(candidate.method)
    except AnvilError:
        return None
    return method.for_any_time() if candidate.makes_any_time else method


def _counted(candidate: Candidate, method: Method, size: Size) -> Cost:
    network, padded = network_of(method), network_size(method, size)
    weights = weights_of(candidate, network)
    program = network_program(network, weights, method.form)

    def from_graph() -> Cost:
        graph = fixed_graph(program, padded)
        return count_parameters(graph), total_flops(graph)

    count = partial(_from_code, network, weights.path, padded) if network.user else from_graph
    key = digest_of("cost", fingerprint(__name__), export_key(program), padded)
    return cached_as(tuple[int | None, int | None], "indexes", key, count)


def _from_code(network: Network, checkpoint: Path, size: Size) -> Cost:
    from torch.utils.flop_counter import FlopCounterMode

    from anvil.methods.user.loading import call, hard_inputs, loaded_module

    assert network.user
    loaded = loaded_module(network.user, checkpoint)
    weights = {weight for module in loaded.modules for weight in module.parameters()}
    device = next((weight.device.type for weight in weights), "cpu")
    inputs = hard_inputs((1, 3, *size[::-1]), network.takes_time)
    with FlopCounterMode(display=False) as counter:
        call(loaded.adapter, inputs, device, network.user.reference.title)
    # Code that works outside torch shows neither, which is not the same as having none.
    return sum(weight.numel() for weight in weights) or None, counter.get_total_flops() or None
