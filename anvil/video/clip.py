"""What every kind of footage offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from anvil.images import Image


@dataclass(frozen=True)
class ClipInfo:
    frame_count: int
    """This is counted from the content, and never taken from a header."""
    width: int
    height: int
    """The width and height are as displayed, after rotation."""
    fps: float | None = None
    notes: list[str] = field(default_factory=list)
    """What was assumed or changed in decoding."""
    ticks: list[int] | None = None
    """Each frame's time, in any unit, where frames can be unevenly spaced. Pulldown is undone."""
    tick_error: int = 0
    """By how much rounding may make equal steps differ."""
    interlaced: bool = False
    """Whether every frame that is flagged interlaced is rebuilt from one field."""
    transparent: bool = False
    """Whether a video's alpha is in use."""


class Clip(ABC):
    info: ClipInfo

    @abstractmethod
    def read(self, indices: Sequence[int]) -> Iterator[Image]:
        """Yield the frames with these rising numbers, counted from 0 in display order."""

    @abstractmethod
    def identity(self, index: int) -> str:
        """Return a name for that frame which is the same in any copy of the footage."""

    def bytes_to_fetch(self, indices: Sequence[int]) -> int:
        """Return how many bytes reading these frames would download."""
        return 0
