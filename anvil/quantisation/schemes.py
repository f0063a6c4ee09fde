"""Precisions as users name them: `fp32`, `fp16`, `int8`, and `int8:SCHEME`."""

import re
from dataclasses import dataclass

from anvil.errors import AnvilError, unknown_name
from anvil.graphs import OPERATOR_GROUPS

PRECISIONS = "fp32", "fp16", "int8"
_GROUP = f"(?:{'|'.join(OPERATOR_GROUPS)})"


@dataclass(frozen=True)
class Scheme:
    """How an INT8 precision departs from the plain one, which quantises everything."""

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
    def is_partial(self) -> bool:
        return self.operators is not None or self.only is not None or bool(self.keep)


def family(precision: str) -> str:
    return precision.partition(":")[0]


def parse_scheme(precision: str) -> Scheme:
    name, _, text = precision.partition(":")
    if name not in PRECISIONS:
        raise unknown_name("precision", precision, PRECISIONS)
    if name == precision:
        return Scheme()
    if name == "int8":
        if text in ("minmax", "calm"):
            return Scheme(minmax=text == "minmax", calm=text == "calm")
        if match := re.fullmatch(r"([1-9]\d?)-samples", text):
            return Scheme(samples=int(match[1]))
        if re.fullmatch(f"only(-{_GROUP})+", text):
            groups = (OPERATOR_GROUPS[group] for group in text.split("-")[1:])
            return Scheme(operators=frozenset().union(*groups))
        if match := re.fullmatch(r"(.+)-(only|keep)((?:-\d{1,4})+)", text):
            numbers = frozenset(map(int, match[3].split("-")[1:]))
            if match[2] == "only":
                return Scheme(network=match[1], only=numbers)
            return Scheme(network=match[1], keep=numbers)
    raise AnvilError(
        f"Unknown precision '{precision}'. Schemes of INT8 look like int8:minmax, int8:calm, "
        "int8:4-samples, int8:only-conv-add, int8:rife-only-7 and int8:rife-keep-3-17."
    )


def layer_precision(network: str, how: str, numbers: list[int]) -> str:
    """Name the scheme that quantises `only` those layers, or will `keep` them in FP16."""
    return "-".join([f"int8:{network.lower()}", how, *map(str, sorted(numbers))])
