"""Where a network's weights come from: the hub, this package, or the user's file."""

from anvil.weights.files import (
    AUTO,
    OFFICIAL,
    STARTER,
    Weights,
    has_starter,
    starter_weights,
    user_weights,
)
from anvil.weights.official import can_be_had, official_weights

__all__ = [
    "AUTO",
    "OFFICIAL",
    "STARTER",
    "Weights",
    "can_be_had",
    "has_starter",
    "official_weights",
    "starter_weights",
    "user_weights",
]
