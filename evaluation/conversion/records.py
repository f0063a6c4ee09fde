"""A video conversion as a workspace stores it: what was asked, and what came of it."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath

from anvil.transcode.rates import Retiming, parse_retiming
from evaluation.records.job import Job
from evaluation.records.request import Request

DEFAULT_METHOD = "mv-blend:refined"
"""The best that has been measured. The figures are in docs/refined.md."""
DEFAULT_NETWORK = "anvil-s:refined"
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
    factor: str | None = None
    fps: str | None = None
    slow: str | None = None
    """These three are text, which holds a rate such as 60000/1001 exactly."""

    @property
    def for_network(self) -> list[str]:
        """The names of the given options that mean something only to a network."""
        names = [n for n in ("precision", "weights", "calibrate", "soc") if getattr(self, n)]
        return names if self.device.lower() in ("auto", "cpu") else [*names, "device"]

    def with_default_method(self) -> "Choices":
        """A choice that means something only to a network asks for one, and is never ignored."""
        return replace(self, method=DEFAULT_NETWORK if self.for_network else DEFAULT_METHOD)

    @property
    def retiming(self) -> Retiming:
        return parse_retiming(self.factor, self.fps, self.slow)

    @property
    def request(self) -> Request:
        """The same choices as a run has them. There is no footage to score."""
        precisions = [self.precision.lower()] if self.precision else []
        soc = (self.soc or "").strip().upper() or None
        chosen = [self.method], precisions, [self.device]
        return Request([], *chosen, weights=self.weights, calibrate=self.calibrate, soc=soc)


@dataclass
class Conversion(Job):
    """Its progress counts the new frames, which lie between two of the input's."""

    kind = noun = "video"
    is_resumable = True

    source: str
    choices: Choices
    output: str = ""
    """Empty for one that the app has started, which the workspace keeps."""
    overwrite: bool = False
    candidate: str = ""
    ways: dict[str, int] = field(default_factory=dict)
    """New frames by how they came about. Made: with the `stream`'s vectors, with those of our own
    `encode`, or with `none`. Repeated: at a `cut`, or because the network `failed`."""
    t_rules: dict[str, int] = field(default_factory=dict)
    """Made frames by how their time was reached. See Note [Other times]."""
    skipped: float | None = None
    """The share of the network's work that an adaptive method left out."""
    fps: float = 0.0
    """The input's. The mean, where it varies."""
    log: str = ""
    """The timing log's path. Empty where the network's time says nothing about hardware."""
    output_fps: float = 0.0
    input_frames: int = 0
    frames: int = 0
    """In the finished output."""
    held: int = 1
    """How often the last frame is shown again, so that the video keeps its length."""
    weights: str = ""
    basis: dict[str, str] = field(default_factory=dict)
    """Hashes of what its frames so far were made from."""
    is_written: bool = False

    def __post_init__(self) -> None:
        if self.fps and not self.output_fps:  # stored when every video was doubled
            self.input_frames = self.progress.total + 1
            self.output_fps, self.frames = 2 * self.fps, 2 * self.input_frames

    @property
    def is_finished(self) -> bool:
        return self.is_written or super().is_finished

    @property
    def subject(self) -> str:
        return PurePath(self.source).name

    @property
    def input_paths(self) -> list[str]:
        return [self.source, *self.choices.request.input_paths]

    def why_not_again(self) -> str | None:
        return None if self.source else "has lost its settings, so there is nothing"
