"""How a metric describes itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class ErrorMap:
    """Where in a frame a metric finds fault."""

    draw: Callable[[Sequence[Image], Sequence[Image], int], Floats]
    """Takes the true span and a method's, each with its two ends, and the place of a hidden frame
    in them. Returns a value for each pixel, which is 0 where all is well. A frame may have to be
    made when it is asked for."""
    legend: str
    full: float = 1
    """The highest value that is shown."""
    unit: str = ""
    gain: int = 2
    """How much the viewer amplifies it at first."""
    is_slow: bool = True
    """Whether the viewer should draw it only when it is wanted, and never ahead."""


def of_one_frame(
    draw: Callable[[Image, Image], Floats], legend: str, is_slow: bool = True
) -> ErrorMap:
    """The map of a metric that looks only at the truth and the interpolated frame."""
    return ErrorMap(lambda truths, made, at: draw(truths[at], made[at]), legend, is_slow=is_slow)


@dataclass(frozen=True, kw_only=True)
class Metric(MetricDescription):
    code: str = field(default=CODE)
    open: Opener
    fetch: Fetcher | None = None
    error_map: ErrorMap | None = None
    undefined: str = ""
    """Where its judge returns NaN, which leaves the value empty. It follows "It is undefined"."""
    min_side: int = MIN_SIDE
    family: str = ""
    """A name under which users may ask for whichever of several metrics can be had."""
    is_default: bool = False

    def measure(self, device: Device, file: Path | None = None) -> Measure:
        return self.open(device, file or (self.fetch() if self.fetch else None))


def frame_by_frame(score: Callable[[Image, Image], float]) -> Measure:
    """For a metric of single frames. `score` takes the truth and an interpolated frame."""
    return lambda span: lambda made: [score(*x) for x in zip(span.truths, made[1:-1], strict=True)]


def on_any_device(score: Callable[[Image, Image], float]) -> Opener:
    """`Metric.open` for a plain function of the truth and an interpolated frame."""
    return lambda _device, _file: frame_by_frame(score)
