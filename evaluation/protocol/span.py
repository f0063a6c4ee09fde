"""The unit of work: two input frames, and the frames between them that are hidden and rebuilt.

Note [Frame numbering]: frames are counted from 0 in display order, and a score is named by its
hidden frame. At factor 2 the spans are the triplets (0, 1, 2), (2, 3, 4), and so on, so the hidden
frames are the odd ones. At factor N every Nth frame is an input, and all others are hidden.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from anvil.images import Image, pixel_digest
from anvil.motion.pair import Pair

T = TypeVar("T")


@dataclass(frozen=True)
class Span:
    start: int
    """The number of its first input frame."""
    pair: Pair
    truths: list[Image]
    """The hidden frames, in order."""

    @property
    def hidden(self) -> range:
        """The numbers of the hidden frames."""
        return range(self.start + 1, self.start + 1 + len(self.truths))

    @property
    def times(self) -> list[float]:
        """When each hidden frame is shown, with the first input at 0 and the last at 1."""
        return [(frame - self.start) / (len(self.truths) + 1) for frame in self.hidden]

    @cached_property
    def pixels(self) -> list[str]:
        """For each hidden frame, a hash of it together with the two inputs."""
        return [pixel_digest(*self.triplet(frame)) for frame in self.hidden]

    def triplet(self, frame: int) -> tuple[Image, Image, Image]:
        """That hidden frame between the two inputs."""
        return self.pair.first, self.truths[self.hidden.index(frame)], self.pair.last

    def with_ends(self, between: list[Image]) -> list[Image]:
        """The whole span as a viewer gets it, with these frames in place of the hidden ones."""
        return [self.pair.first, *between, self.pair.last]


def spread(items: list[T], count: int) -> list[T]:
    """Up to `count` of them, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round()
    return [items[int(place)] for place in places]
