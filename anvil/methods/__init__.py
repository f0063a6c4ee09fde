"""The registry of methods, under the names that users type: `NAME[:VARIANT]`.

`--help` reads it, so importing it must not load NumPy, OpenCV or torch.
"""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from anvil.errors import AnvilError, unknown_name
from anvil.models.networks import CONCAT, UNFOLDED, HubCheckpoint, Network
from anvil.system.code import fingerprint

if TYPE_CHECKING:
    from anvil.images import Image
    from anvil.methods.reduction import Reduction
    from anvil.motion.stream import Stream

INPUT_CODE = (
    "anvil.images",
    "anvil.methods",
    "anvil.models.user",
    "anvil.motion",
    "anvil.video.filters",
)
"""The code that prepares a network's inputs, which includes all the code of the baselines."""
_NETWORK_CODE = "anvil.devices", "anvil.graphs", "anvil.quantisation", "anvil.video.scenes"


@dataclass(frozen=True)
class Method:
    name: str
    """The name includes the variant, unless that is the default one."""
    network: Network | None = None
    baseline: str | None = None
    """The `module:function` that makes a frame from `(first, last, t)` in place of a network."""
    colour: str | None = None
    """A mid-tone that reads on light and dark pages. Its variants get theirs by themselves."""
    is_default: bool = False
    """Whether a run includes it when no methods are named."""
    weighs_by_time: bool = False
    """Whether that function heeds `t`."""
    prealignment: str | None = None
    stream: "Stream | None" = None
    """Set if its vectors come from one stream of all the inputs, not from the pair alone."""
    reduction: "Reduction | None" = None
    form: str | None = None
    """Another graph for the same function: one of the network's `forms`."""
    is_adaptive: bool = False
    """Whether the network is skipped where the aligned frames agree."""
    is_for_midpoints: bool = False
    """Whether a graph that always takes `t` is only given 0.5, which narrows its INT8 ranges."""

    @property
    def blend(self) -> "Callable[[Image, Image, float], Image] | None":
        return pkgutil.resolve_name(self.baseline) if self.baseline else None

    @property
    def uses_vectors(self) -> bool:
        return self.prealignment not in (None, "none")

    @property
    def makes_any_time(self) -> bool:
        """Whether it makes a frame at any `t` in one step. See Note [Other times]."""
        if self.network:
            return (self.network.takes_time and not self.is_for_midpoints) or self.uses_vectors
        return self.weighs_by_time

    def for_any_time(self) -> "Method":
        """Return this method with the graph that takes `t`, if its network has one."""
        if not (self.network and self.network.can_take_time):
            return replace(self, is_for_midpoints=False)
        return replace(self, network=replace(self.network, takes_time=True))

    @property
    def code(self) -> str:
        """The fingerprint of all the code behind this method's frames, on any device."""
        if self.network:
            return fingerprint(*INPUT_CODE, *_NETWORK_CODE, *self.network.modules)
        return fingerprint(*INPUT_CODE, (self.baseline or __name__).partition(":")[0])

    def variants(self, asked: str = "") -> dict[str, dict[str, Any]]:
        """Return the fields that each variant changes. `asked` is added if it names a stream."""
        from anvil.methods.reduction import REDUCTIONS
        from anvil.motion.prealign import PREALIGNMENTS
        from anvil.motion.stream import Stream

        changes: dict[str, dict[str, Any]] = {}
        if self.prealignment:
            changes |= {name: {"prealignment": name} for name in PREALIGNMENTS}
            if self.baseline:  # it has no published form to follow in rounding down
                changes["refined"]["baseline"] = f"{_BASELINES}:blend"
            for name in filter(Stream.named, ["stream", asked]):  # centred, as the author's player
                changes[name] = {"stream": Stream.named(name), "prealignment": "centre"}
        if self.network:
            changes |= {name: {"form": name} for name in self.network.forms}
            if self.prealignment and "residual" in self.network.outputs:
                changes["adaptive"] = {"prealignment": "refined", "is_adaptive": True}
            if "flow" in self.network.outputs:
                changes |= {name: {"reduction": item} for name, item in REDUCTIONS.items()}
        return changes


def _anvil(name: str, colour: str, size: str, folder: str, sha256: str, seconds: int) -> Method:
    hub = "NihilDigit/anvil", "fa97e30f6aabe897bd4f6f82d971ad607f5d61fa"
    network = Network(
        name,
        f"anvil.models.anvil:{size}",
        pad_multiple=16,
        pad_fill="reflect",
        outputs=("residual",),
        watched="residual",
        official=HubCheckpoint((*hub, f"checkpoints/{folder}/best.pt"), sha256),
        forms=(UNFOLDED, CONCAT),
        bytes_per_pixel=450,
        simulated_s_per_megapixel=seconds,
    )
    return Method(name, network, colour=colour, is_default=True, prealignment="paper")


def _flow(name: str, builder: str, colour: str, is_default: bool, **facts: Any) -> Method:
    facts |= {"outputs": ("frame", "flow", "mask"), "watched": "flow", "warps": True}
    return Method(name, Network(name, builder, **facts), colour=colour, is_default=is_default)


_ANVIL_S = "D-unet-v3bs-nomv", "574297dcad27e601c813c3cab514a8d2b237eef30f40d9e4a6f600720808fefa"
_ANVIL_M = "D-unet-v3bm-nomv", "469851d37818e06e851409a46976fe4b26465179b94299a939dc7892bf67346a"
_RIFE_HUB = "hzwer/RIFE", "01fdc7e97404120c243c3ea7b427046e5dc7643e"
_RIFE4_SHA256 = "45c7f74156704769dc9f85cfcaf8552e1e926f9399dcfa3a553dee88fac6f53f"
_BASELINES = "anvil.methods.baselines"
_ALL = (
    Method("blend", None, f"{_BASELINES}:blend", "#8d96a3", is_default=True, weighs_by_time=True),
    Method("repeat", None, f"{_BASELINES}:repeat", "#c76b8e", weighs_by_time=True),
    Method(
        "mv-blend",
        baseline=f"{_BASELINES}:blend_rounded_down",
        colour="#b08a5b",
        is_default=True,
        weighs_by_time=True,
        prealignment="paper",
    ),
    Method("minterpolate", baseline=f"{_BASELINES}:minterpolate", colour="#8a9a3b"),
    _anvil("anvil-s", "#2f8fe0", "small", *_ANVIL_S, seconds=45),
    _anvil("anvil-m", "#7a6be6", "medium", *_ANVIL_M, seconds=85),
    _flow(
        "rife",
        "anvil.models.rife:RifeHDv3",
        colour="#ee7a2b",
        is_default=True,
        pad_multiple=32,
        pad_fill="zeros",
        # The known hash, fe854fc8…, is of the Google Drive release, and not of this one.
        official=HubCheckpoint((*_RIFE_HUB, "RIFEv3.6_HD_preview.zip"), member="flownet.pkl"),
        training_keys=("block_tea.",),
    ),
    _flow(
        "rife4",
        "anvil.models.rife4:Rife4",
        colour="#d9a514",
        is_default=False,
        pad_multiple=64,
        pad_fill="zeros",
        official=HubCheckpoint((*_RIFE_HUB, "RIFEv4.26_0921.zip"), _RIFE4_SHA256, "flownet.pkl"),
        training_keys=("teacher.", "caltime."),
        can_take_time=True,
    ),
    _flow(
        "ifrnet",
        "anvil.models.ifrnet:IFRNet",
        colour="#1fa583",
        is_default=True,
        pad_multiple=16,
        pad_fill="replicate",
        adds_residual=True,
        official=HubCheckpoint(
            ("pavlichenko/ifrnet_vimeo", "main", "IFRNet_Vimeo90K.pth"), label="mirror"
        ),
    ),
)
METHODS = {method.name: method for method in _ALL}
NETWORKS = {method.name: method.network for method in _ALL if method.network}
DEFAULT_METHODS = tuple(method.name for method in _ALL if method.is_default)


def parse_method(text: str) -> Method:
    name, _, variant = text.strip().lower().partition(":")
    if name not in METHODS:
        raise unknown_name("method", name, METHODS)
    method = METHODS[name]
    if not variant or variant == method.prealignment:
        return method
    if not (variants := method.variants(variant)):
        raise AnvilError(f"The method {name} has no variants, so '{text}' is unknown.")
    if variant not in variants:
        raise unknown_name(f"variant of {name}", variant, variants)
    return replace(method, name=f"{name}:{variant}", **variants[variant])


def all_methods() -> list[Method]:
    """Return every method, each followed by its variants."""
    names = [f"{name}:{v}" for name, method in METHODS.items() for v in ("", *method.variants())]
    return list({method.name: method for method in map(parse_method, names)}.values())
