"""What a training inherits from the weights that it starts from."""

from anvil.models.networks import Network
from anvil.weights import STARTER, Weights, has_starter, starter_weights
from evaluation.candidates.lineage.record import Lineage, read_record

STARTER_TERMS = (
    "For evaluation only: it derives from starter weights, whose training footage was not cleared "
    "for commercial use."
)


def inherited(network: Network, weights: Weights) -> Lineage:
    if record := read_record(weights.path):
        return record.lineage
    if has_starter(network) and weights.sha256 == starter_weights(network).sha256:
        return Lineage(STARTER, [STARTER_TERMS], [], [])
    terms = f"The terms of the weights that it derives from apply ({weights.label})."
    return Lineage(weights.label, [terms], [], [])
