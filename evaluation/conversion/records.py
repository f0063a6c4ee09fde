"""What is asked of a doubling, and what came of it."""

from dataclasses import dataclass, field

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


@dataclass
class Doubled:
    """So far, while the work goes on."""

    candidate: str = ""
    gaps: int = 0
    """Between the input's frames: one fewer than those."""
    done: int = 0
    ways: dict[str, int] = field(default_factory=dict)
    """Gaps by how they were filled. Made: with the `stream`'s vectors, with those of our own
    `encode`, or with `none`. Repeated: at a `cut`, or because the network `failed`."""
    skipped: float | None = None
    """The share of the network's work that an adaptive method left out."""
    fps: float = 0.0
    """The input's. The mean, where it varies."""
    seconds_left: float | None = None
    activity: str = ""
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    log: str = ""
    """The timing log's path. Empty where the network's time says nothing about hardware."""

    @property
    def frames(self) -> int:
        """In the finished output."""
        return 2 * (self.gaps + 1)
