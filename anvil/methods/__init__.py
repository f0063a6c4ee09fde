"""The ways to make a middle frame, under the names that users type: `NAME[:VARIANT]`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from anvil.errors import AnvilError, unknown_name
from anvil.images import Image
from anvil.methods.baselines import blend, blend_rounded_down, minterpolate
from anvil.methods.reduction import REDUCTIONS, Reduction
from anvil.models.networks import NETWORKS, Network
from anvil.motion.prealign import DEFAULT_PREALIGNMENT, PREALIGNMENTS
from anvil.motion.stream import Stream
from anvil.system.code import fingerprint

INPUT_CODE = "anvil.images", "anvil.methods", "anvil.motion", "anvil.video.filters"
"""The code that prepares a network's inputs, and all the code of the baselines."""
_NETWORK_CODE = "anvil.devices", "anvil.graphs", "anvil.quantisation", "anvil.video.scenes"


@dataclass(frozen=True)
class Method:
    name: str
    """With its variant, unless that is the default one."""
    network: Network | None = None
    blend: Callable[[Image, Image, float], Image] | None = None
    """What a baseline does in place of a network."""
    prealignment: str | None = None
    stream: Stream | None = None
    """Set if its vectors come from one stream of all the inputs, not from the pair alone."""
    reduction: Reduction | None = None
    form: str | None = None
    """Another graph for the same function: one of the network's `forms`."""
    is_adaptive: bool = False
    """Whether the network is skipped where the aligned frames agree."""
    makes_any_time: bool = False
    """Whether it can make a frame at any `t` from 0 to 1, and not only at the midpoint."""

    @property
    def uses_vectors(self) -> bool:
        return self.prealignment is not None and PREALIGNMENTS[self.prealignment] is not None

    @property
    def code(self) -> str:
        """The fingerprint of all the code behind this method's frames, on any device."""
        modules = [*self.network.modules, *_NETWORK_CODE] if self.network else []
        return fingerprint(*INPUT_CODE, *modules)

    def variants(self) -> dict[str, dict[str, Any]]:
        """What each variant changes."""
        changes: dict[str, dict[str, Any]] = {}
        if self.prealignment:
            changes |= {name: {"prealignment": name} for name in PREALIGNMENTS}
            changes["stream"] = _from_stream(Stream())
        if self.network:
            changes |= {name: {"form": name} for name in self.network.forms}
            if self.prealignment and "residual" in self.network.outputs:
                changes["adaptive"] = {"prealignment": "refined", "is_adaptive": True}
            if "flow" in self.network.outputs:
                changes |= {name: {"reduction": item} for name, item in REDUCTIONS.items()}
        return changes


def _from_stream(stream: Stream) -> dict[str, Any]:
    return {"stream": stream, "prealignment": "centre"}  # as the author's player paints them


_ALL = (
    Method("blend", blend=blend, makes_any_time=True),
    Method(
        "mv-blend", blend=blend_rounded_down, prealignment=DEFAULT_PREALIGNMENT, makes_any_time=True
    ),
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
    variants = method.variants()
    if not variants:
        raise AnvilError(f"The method {name} has no variants, so '{text}' is unknown.")
    if method.prealignment and (stream := Stream.named(variant)):
        variants[variant] = _from_stream(stream)
    if variant not in variants:
        raise unknown_name(f"variant of {name}", variant, variants)
    return replace(method, name=f"{name}:{variant}", **variants[variant])


def all_methods() -> list[Method]:
    """Every method, each followed by its other variants."""
    names = [f"{name}:{v}" for name, method in METHODS.items() for v in ("", *method.variants())]
    return list({method.name: method for method in map(parse_method, names)}.values())
