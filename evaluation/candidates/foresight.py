"""The candidates that a request will have, as far as that is known without running anything."""

from anvil.devices import CPU, describe_device, device_name, find_device
from anvil.methods import parse_method
from anvil.methods.user import method_reference
from anvil.models.networks import Network
from anvil.weights import AUTO as ANY_WEIGHTS
from evaluation.candidates.assignment import AUTO, Assignment, placed
from evaluation.candidates.kinds import for_each_input
from evaluation.candidates.resolve import is_built_in
from evaluation.candidates.weights import WeightsChoice, parse_weights
from evaluation.records.candidate import IMPORTED, TOOL, Candidate, Origin
from evaluation.records.request import Request


def foresee(request: Request) -> Assignment:
    """For a form, which may not run a user's code or read a network. `request` is `normalised`."""
    devices = [
        find_device(AUTO) if device_name(name) == AUTO else describe_device(name, request.soc)
        for name in request.devices
    ]
    assignment, weights = (
        Assignment(request, devices),
        parse_weights(request.weights, request.methods),
    )
    for word in request.methods:
        network, unplaced = _unplaced(word, weights)
        places = assignment.places(network) if network else [("fp32", CPU)]
        assignment.candidates += [placed(one, *place) for one in unplaced for place in places]
    for device, items in ((TOOL, request.tools), (IMPORTED, request.imports)):
        assignment.candidates += [Candidate(i.partition("=")[0], device=device) for i in items]
    assignment.candidates = for_each_input(assignment.candidates, request.compress)[0]
    return assignment


def _unplaced(word: str, weights: WeightsChoice) -> tuple[Network | None, list[Candidate]]:
    if is_built_in(word):
        method = parse_method(word)
        own = [path for _, path in weights.files_for(method)] or [weights.policy or ANY_WEIGHTS]
        origins = list(map(Origin, own)) if method.network else [Origin()]
        return method.network, [Candidate(method.name, origin=origin) for origin in origins]
    unread = Network(word, None, 1, "zeros", ("frame",))  # it counts as the slowest kind
    if reference := method_reference(word):
        own = [path for name, path in weights.files if name == reference.name] or [""]
        return unread, [Candidate(reference.name, origin=Origin(path)) for path in own]
    return unread, [Candidate(word, origin=Origin(word, graph=True))]
