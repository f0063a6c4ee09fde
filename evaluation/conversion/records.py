"""A video conversion as a workspace stores it: what was asked, and what came of it."""

from dataclasses import dataclass, field
from pathlib import PurePath

from evaluation.records.job import Job
from evaluation.records.request import Request

DEFAULT_METHOD = "anvil-s:refined"
DEFAULT_CRF = 16.0


@dataclass(frozen=True)
class Choices:
    method: str = DEFAULT_METHOD
    precision: str | None = None
    """By default FP32, or INT8 on an NPU."""
    device: str = "auto"
    weights: list[str] = field(default_factory=list)
    calibrate: str | None = None
    crf: float = DEFAULT_CRF
    soc: str | None = None

    @property
    def request(self) -> Request:
        """The same choices as a run has them. There is no footage to score."""
        precisions = [self.precision.lower()] if self.precision else []
        soc = (self.soc or "").strip().upper() or None
        chosen = [self.method], precisions, [self.device]
        return Request([], *chosen, weights=self.weights, calibrate=self.calibrate, soc=soc)


@dataclass
class Conversion(Job):
    """Its progress counts the gaps between the input's frames, each of which gets a new frame."""

    kind = noun = "video"

    source: str
    choices: Choices
    output: str = ""
    """Empty for one that the app has started, which the workspace keeps."""
    overwrite: bool = False
    candidate: str = ""
    ways: dict[str, int] = field(default_factory=dict)
    """Gaps by how they were filled. Made: with the `stream`'s vectors, with those of our own
    `encode`, or with `none`. Repeated: at a `cut`, or because the network `failed`."""
    skipped: float | None = None
    """The share of the network's work that an adaptive method left out."""
    fps: float = 0.0
    """The input's. The mean, where it varies."""
    log: str = ""
    """The timing log's path. Empty where the network's time says nothing about hardware."""

    @property
    def subject(self) -> str:
        return PurePath(self.source).name

    @property
    def input_paths(self) -> list[str]:
        return [self.source, *self.choices.request.input_paths]

    def why_not_again(self) -> str | None:
        return None if self.source else "has lost its settings, so there is nothing"

    @property
    def frames(self) -> int:
        """In the finished output."""
        return 2 * (self.progress.total + 1)
