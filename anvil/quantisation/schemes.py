"""Precisions as users name them: `fp32`, `fp16`, `int8`, `w8a16`, and schemes of the last two."""

import re
from dataclasses import dataclass, replace

from anvil.errors import AnvilError, unknown_name
from anvil.graphs import OPERATOR_GROUPS

ACTIVATION_BITS = {"int8": 8, "w8a16": 16}
"""The precisions that compute in integers. They are calibrated, and their kernels have 8 bits."""
PRECISIONS = "fp32", "fp16", *ACTIVATION_BITS
_GROUP = f"(?:{'|'.join(OPERATOR_GROUPS)})"


@dataclass(frozen=True)
class Scheme:
    """How a precision departs from plain INT8, which quantises everything to 8 bits."""

    bits: int = 8
    """Of each activation."""
    operators: frozenset[str] | None = None
    """Quantise only these operator types; the rest stay FP32."""
    network: str | None = None
    """The network whose layers the numbers below mean."""
    only: frozenset[int] | None = None
    """Quantise only these layers; the rest stay FP32."""
    keep: frozenset[int] = frozenset()
    """Keep these layers in FP16."""
    minmax: bool = False
    samples: int | None = None
    calm: bool = False
    """Calibrate on the half of the frames that move least."""

    @property
    def is_wide(self) -> bool:
        return self.bits > 8

    @property
    def label(self) -> str:
        return f"W8A{self.bits}"

    @property
    def is_partial(self) -> bool:
        return self.operators is not None or self.only is not None or bool(self.keep)


def family(precision: str) -> str:
    return precision.partition(":")[0]


def is_quantised(precision: str) -> bool:
    return family(precision) in ACTIVATION_BITS


def parse_scheme(precision: str) -> Scheme:
    name, _, text = precision.partition(":")
    if name not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    plain = Scheme(ACTIVATION_BITS.get(name, 8))
    if name == precision:
        return plain
    if is_quantised(name):
        if text in ("minmax", "calm"):
            return replace(plain, minmax=text == "minmax", calm=text == "calm")
        if match := re.fullmatch(r"([1-9]\d?)-samples", text):
            return replace(plain, samples=int(match[1]))
        if re.fullmatch(f"only(-{_GROUP})+", text):
            groups = (OPERATOR_GROUPS[group] for group in text.split("-")[1:])
            return replace(plain, operators=frozenset().union(*groups))
        if match := re.fullmatch(r"(.+)-(only|keep)((?:-\d{1,4})+)", text):
            numbers = frozenset(map(int, match[3].split("-")[1:]))
            if match[2] == "only":
                return replace(plain, network=match[1], only=numbers)
            return replace(plain, network=match[1], keep=numbers)
    raise AnvilError(
        f"Unknown precision '{precision}'. Schemes of INT8 look like int8:minmax, int8:calm, "
        "int8:4-samples, int8:only-conv-add, int8:rife-only-7 and int8:rife-keep-3-17. "
        "Those of W8A16 begin with w8a16 instead."
    )


def layer_precision(network: str, how: str, numbers: list[int], plain: str = "int8") -> str:
    """Name the scheme that quantises `only` those layers, or will `keep` them in FP16."""
    return "-".join([f"{plain}:{network.lower()}", how, *map(str, sorted(numbers))])
