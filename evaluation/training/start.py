"""The weights that a training starts from, and what it inherits with them."""

from anvil.errors import AnvilError
from anvil.methods import NETWORKS
from anvil.models.networks import Network
from anvil.weights import STARTER, Weights, has_starter, starter_weights, user_weights
from anvil.weights.choosing import OnDownload, choose_weights
from evaluation.candidates.lineage.record import Lineage, read_record
from evaluation.runs.plan import WEIGHT_POLICIES
from evaluation.sources import absolute

STARTER_TERMS = (
    "For evaluation only: it derives from starter weights, whose training footage was not cleared "
    "for commercial use."
)


def starting_weights(
    network: Network, choice: str, notices: list[str], report: OnDownload
) -> Weights:
    """`choice` is auto, official, starter or a path."""
    policy = choice.strip().lower()
    if policy == STARTER:
        return starter_weights(network)
    if policy not in WEIGHT_POLICIES:
        return user_weights(network, absolute(choice), NETWORKS.values())
    chosen = choose_weights([network], policy, report)
    if reason := chosen.failures.get(network.name):
        raise AnvilError(f"The official weights of {network.name} cannot be had: {reason}.")
    notices += chosen.notices
    return chosen.weights[network.name]


def inherited(network: Network, weights: Weights) -> Lineage:
    if record := read_record(weights.path):
        return record.lineage
    if has_starter(network) and weights.sha256 == starter_weights(network).sha256:
        return Lineage(STARTER, [STARTER_TERMS], [], [])
    terms = f"The terms of the weights that it derives from apply ({weights.label})."
    return Lineage(weights.label, [terms], [], [])
