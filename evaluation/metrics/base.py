"""How a metric describes itself."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol

from anvil.devices.base import Device
from anvil.images import MIN_SIDE, Floats, Image
from anvil.system.downloads import OnProgress

Scorer = Callable[[Image], Callable[[Image], float]]
"""Takes the truth, does once whatever depends on it alone, and returns what scores a made frame."""
Opener = Callable[[Device, Path | None], Scorer]


class Fetcher(Protocol):
    def __call__(self, report: OnProgress | None = None) -> Path:
        """Download the file that a metric's `open` needs, or say why that cannot be done."""


@dataclass(frozen=True)
class Metric:
    column: str
    label: str
    unit: str
    higher_is_better: bool
    decimals: int
    description: str
    open: Opener
    fetch: Fetcher | None = None
    error_map: Callable[[Image, Image], Floats] | None = None
    """Per pixel of the truth and a made frame: 0 where they agree, and about 1 at worst."""
    min_side: int = MIN_SIDE

    def scorer(self, device: Device, file: Path | None = None) -> Scorer:
        return self.open(device, file or (self.fetch() if self.fetch else None))

    @property
    def sign(self) -> int:
        """Turns a difference into a gain."""
        return 1 if self.higher_is_better else -1

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


def on_any_device(score: Callable[[Image, Image], float]) -> Opener:
    """`Metric.open` for a plain function of the truth and a made frame."""
    return lambda _device, _file: lambda truth: partial(score, truth)
