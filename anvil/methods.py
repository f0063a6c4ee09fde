"""The ways to make a middle frame, under the names that users type: `NAME[:VARIANT]`."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np

from anvil.errors import AnvilError, unknown_name
from anvil.images import Image
from anvil.minterpolate import minterpolate
from anvil.motion.prealign import DEFAULT_PREALIGNMENT, PREALIGNMENTS
from anvil.networks import NETWORKS, Network


@dataclass(frozen=True)
class Method:
    name: str
    """With its variant, unless that is the default one."""
    network: Network | None = None
    blend: Callable[[Image, Image], Image] | None = None
    """What a baseline does in place of a network."""
    prealignment: str | None = None

    @property
    def variants(self) -> list[str]:
        return list(PREALIGNMENTS) if self.prealignment else []


# The two baselines round differently because the published ones do.
def _mean_half_to_even(first: Image, last: Image) -> Image:
    return cv2.addWeighted(first, 0.5, last, 0.5, 0)


def _mean_rounded_down(first: Image, last: Image) -> Image:
    return (np.add(first, last, dtype=np.uint16) >> 1).astype(np.uint8)


_ALL = (
    Method("blend", blend=_mean_half_to_even),
    Method("mv-blend", blend=_mean_rounded_down, prealignment=DEFAULT_PREALIGNMENT),
    Method("minterpolate", blend=minterpolate),
    Method("anvil-s", NETWORKS["anvil-s"], prealignment=DEFAULT_PREALIGNMENT),
    Method("anvil-m", NETWORKS["anvil-m"], prealignment=DEFAULT_PREALIGNMENT),
    Method("rife", NETWORKS["rife"]),
    Method("rife4", NETWORKS["rife4"]),
    Method("ifrnet", NETWORKS["ifrnet"]),
)
METHODS = {method.name: method for method in _ALL}


def parse_method(text: str) -> Method:
    name, _, variant = text.strip().lower().partition(":")
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    method = METHODS[name]
    if not variant or variant == method.prealignment:
        return method
    if not method.variants:
        raise AnvilError(f"The method {name} has no variants, so '{text}' is unknown.")
    if variant not in method.variants:
        raise unknown_name(f"variant of {name}", variant, method.variants)
    return replace(method, name=f"{name}:{variant}", prealignment=variant)


def all_methods() -> list[Method]:
    """Every method, each followed by its other variants."""
    return [
        parse_method(f"{method.name}:{variant}")
        for method in METHODS.values()
        for variant in method.variants or [""]
    ]
