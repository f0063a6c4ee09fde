"""How a metric describes itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from anvil.devices.base import Device
from anvil.images import MIN_SIDE, Floats, Image

Scorer = Callable[[Image], Callable[[Image], float]]
"""Takes the truth, does once whatever depends on it alone, and returns what scores a made frame."""


@dataclass(frozen=True)
class Metric:
    column: str
    label: str
    unit: str
    higher_is_better: bool
    decimals: int
    description: str
    open: Callable[[Device], Scorer]
    fetch: Callable[[], object] | None = None
    """Downloads what `open` needs, or says why it cannot."""
    error_map: Callable[[Image, Image], Floats] | None = None
    """Per pixel of the truth and a made frame: 0 where they agree, and about 1 at worst."""
    min_side: int = MIN_SIDE

    @property
    def sign(self) -> int:
        """Turns a difference into a gain."""
        return 1 if self.higher_is_better else -1

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def on_any_device(score: Callable[[Image, Image], float]) -> Callable[[Device], Scorer]:
    """`Metric.open` for a plain function of the truth and a made frame."""
    return lambda _device: lambda truth: partial(score, truth)
