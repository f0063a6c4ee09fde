"""Which weights each network gets. Every command that takes `--weights` comes here."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rich.filesize import decimal

from anvil.errors import AnvilError, unknown_name
from anvil.messages import Notice, option
from anvil.methods import METHODS, Method, parse_method
from anvil.methods.onnx_file import graph_method
from anvil.methods.user import user_method
from anvil.models.networks import Network
from anvil.system.cancellation import POLL_SECONDS, in_background
from anvil.weights import (
    AUTO,
    OFFICIAL,
    STARTER,
    Weights,
    has_starter,
    official_weights,
    starter_weights,
)
from anvil.weights.choosing import choose_weights
from evaluation.candidates.user import user_names
from evaluation.records.candidate import Candidate
from evaluation.records.request import path_after_name
from evaluation.sources import absolute

WEIGHT_POLICIES = AUTO, OFFICIAL, STARTER


@dataclass(frozen=True)
class WeightsChoice:
    policy: str | None
    """What the networks without a file of their own get, if the user has said."""
    files: list[tuple[str, str]]
    """A method's name and an absolute path. Several files for one method are several candidates."""

    @property
    def words(self) -> list[str]:
        """The same as options that mean one thing from any folder."""
        return [*filter(None, [self.policy]), *map("=".join, self.files)]

    def files_for(self, method: Method) -> list[tuple[str, str]]:
        """A file for a network serves all its variants, and one for a variant only that one."""
        names = {method.name, method.network.name} if method.network else set()
        return [(name, path) for name, path in self.files if name in names]


def parse_weights(items: Iterable[str], methods: Iterable[str] = ()) -> WeightsChoice:
    """Each item is `auto`, `official`, `starter` or `METHOD=PATH`.

    METHOD is a built-in method, or the name of the user's own code among `methods`.
    """
    policies, files, own = set(), [], user_names(methods)
    for item in items:
        if item.strip().lower() in WEIGHT_POLICIES:
            policies.add(item.strip().lower())
        else:
            meant = " or ".join(f"{name}={item}" for name in own if item and "=" not in item)
            hint = f" Did you mean {meant}?" if meant else ""
            name, path = named_path(item, "weights/own", "auto, official, starter or METHOD", hint)
            if own and name not in own and name.lower().partition(":")[0] not in METHODS:
                raise unknown_name("method", name, [*own, *METHODS])
            files.append((name if name in own else parse_method(name).name, path))
    if len(policies) > 1:
        raise AnvilError(
            f"{option('weights')} is both {' and '.join(sorted(policies))}; choose one."
        )
    return WeightsChoice(next(iter(policies), None), list(dict.fromkeys(files)))


def named_path(text: str, option_name: str, form: str, hint: str = "") -> tuple[str, str]:
    """The name and the absolute path in `NAME=PATH`."""
    name, path = text.partition("=")[0], path_after_name(text)
    if not (name.strip() and path):
        raise AnvilError(f"{option(option_name)} takes {form}=PATH, not '{text}'.{hint}")
    return name.strip(), str(absolute(path))


def method_of(candidate: Candidate) -> Method:
    origin = candidate.origin
    if origin.module:
        method = replace(user_method(origin.module), is_for_midpoints=True)
    elif origin.graph and origin.weights:
        method = replace(graph_method(Path(origin.weights)), is_for_midpoints=True)
    else:
        method = parse_method(candidate.method)
    return method.for_any_time() if candidate.makes_any_time else method


def network_of(method: Method) -> Network:
    if method.network is None:
        names = ", ".join(name for name, other in METHODS.items() if other.network)
        raise AnvilError(f"{method.name} has no network. Choose from: {names}.")
    return method.network


def weights_of(candidate: Candidate, network: Network) -> Weights:
    """Those that were settled for it. Official ones are fetched again if they have gone."""
    if (path := Path(candidate.origin.weights or "")).is_absolute():
        return Weights(candidate.weights, path, candidate.weights_sha256)
    if network.user:  # its code holds them, so there is no file
        return Weights(candidate.weights, Path(os.devnull), candidate.weights_sha256)
    weights = (starter_weights if candidate.weights == STARTER else official_weights)(network)
    if weights.sha256 != candidate.weights_sha256:
        raise AnvilError(f"The {weights.label} weights are no longer those that this run used.")
    return weights


def settled_policy(candidates: Iterable[Candidate]) -> str | None:
    """What `auto` has come to for these candidates, `official` or `starter`, if it is settled."""
    labels = {
        candidate.weights
        for candidate in candidates
        if candidate.weights and candidate.origin.weights == AUTO
        if (network := method_of(candidate).network) and has_starter(network)
    }
    if not labels:
        return None
    return STARTER if STARTER in labels else OFFICIAL


class PendingWeights:
    """Finds weights for the candidates that lack them, in the background, downloading if needed."""

    def __init__(self, candidates: list[Candidate]) -> None:
        self.activity = "Getting the weights"
        """What is on its way, and how much of it has come."""
        unsettled = [c for c in candidates if c.has_network and not c.weights]
        networks = filter(None, (method_of(candidate).network for candidate in unsettled))
        asked = next((candidate.origin.weights for candidate in unsettled), None)
        policy = settled_policy(candidates) or asked or AUTO
        self.choice = in_background(partial(choose_weights, list(networks), policy, self.report))

    def report(self, what: str, done: int, total: int) -> None:
        amount = f", {decimal(done)} of {decimal(total)}" if total else ""
        self.activity = f"Waiting for a download: {what}{amount}"

    def wait(self, report: Callable[[str], None]) -> None:
        while not wait([self.choice], POLL_SECONDS).done:
            report(self.activity)

    def settle(self, candidate: Candidate) -> list[Notice]:
        """Record in the candidate which weights it got. This waits until the choice is made."""
        if candidate.weights or not (
            candidate.has_network and (network := method_of(candidate).network)
        ):
            return []
        choice = self.choice.result()
        if reason := choice.failures.get(network.name):
            raise AnvilError(f"The official weights of {network.name} cannot be had: {reason}.")
        weights = choice.weights[network.name]
        candidate.weights, candidate.weights_sha256 = weights.label, weights.sha256
        return [Notice(text) for text in choice.notices]


def settle_weights(candidate: Candidate, report: Callable[[str], None]) -> list[Notice]:
    """For a job that has one candidate, and nothing to do until it has its weights."""
    pending = PendingWeights([candidate])
    pending.wait(report)
    return pending.settle(candidate)


def for_any_time(candidate: Candidate) -> Candidate:
    """The candidate for a job that asks it for other times than the midpoint."""
    return replace(candidate, makes_any_time=method_of(candidate).for_any_time().makes_any_time)
