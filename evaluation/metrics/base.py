"""How a metric describes itself."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from anvil.devices.base import Device
from anvil.images import MIN_SIDE, Floats, Image
from anvil.system.code import fingerprint
from anvil.system.downloads import OnProgress
from evaluation.protocol.span import Span
from evaluation.records.metric import MetricDescription

Judge = Callable[[list[Image]], list[float]]
"""Takes a method's frames of a span, with the two inputs at its ends, and returns a value for each
hidden frame. So a temporal metric has all that it needs."""
Measure = Callable[[Span], Judge]
"""Takes the true span, and does once for all candidates whatever depends on that alone."""
Opener = Callable[[Device, Path | None], Measure]
"""Takes the device to compute on, and the file that the metric's `fetch` has returned."""

CODE = fingerprint(__package__)


class Fetcher(Protocol):
    def __call__(self, report: OnProgress | None = None) -> Path:
        """Download the file that a metric's `open` needs, or say why that cannot be done."""


@dataclass(frozen=True, kw_only=True)
class Metric(MetricDescription):
    code: str = field(default=CODE)
    open: Opener
    fetch: Fetcher | None = None
    error_map: Callable[[Image, Image], Floats] | None = None
    """Per pixel of the truth and a method's frame: 0 where they agree, and about 1 at worst."""
    min_side: int = MIN_SIDE
    family: str = ""
    """A name under which users may ask for whichever of several metrics can be had."""
    is_default: bool = False

    def measure(self, device: Device, file: Path | None = None) -> Measure:
        return self.open(device, file or (self.fetch() if self.fetch else None))


def frame_by_frame(against: Callable[[Image], Callable[[Image], float]]) -> Measure:
    """For a metric of single frames. `against` takes a truth, and returns what scores a frame."""

    def measure(span: Span) -> Judge:
        judges = list(map(against, span.truths))
        return lambda made: [judge(frame) for judge, frame in zip(judges, made[1:-1], strict=True)]

    return measure


def on_any_device(score: Callable[[Image, Image], float]) -> Opener:
    """`Metric.open` for a plain function of the truth and an interpolated frame."""
    return lambda _device, _file: frame_by_frame(lambda truth: partial(score, truth))
