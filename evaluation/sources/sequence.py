"""Sequences and their triplets.

Note [Triplet numbering]: a triplet is named by its hidden frame, counted from 0 in display order.
A sequence yields (0, 1, 2), (2, 3, 4), ..., so the hidden frames are the odd ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np

from anvil.errors import AnvilError
from anvil.images import Image, centre_crop, pixel_digest
from anvil.motion.pair import Pair
from anvil.motion.stream import Stream, StreamVectors, stream_vectors
from anvil.video.clip import Clip
from evaluation.sources.clips import Address, open_clip

T = TypeVar("T")


@dataclass(frozen=True)
class Triplet:
    frame: int
    pair: Pair
    truth: Image

    @cached_property
    def pixels(self) -> str:
        return pixel_digest(self.pair.first, self.truth, self.pair.last)


@dataclass(frozen=True)
class Sequence:
    dataset: str
    name: str
    address: Address
    width: int
    height: int
    """Before any crop."""
    available: int
    first_frame: int = 1
    fps: float | None = None
    scene: str = ""
    notes: list[str] = field(default_factory=list)
    benchmark: str = ""
    """The published set that this belongs to. There every triplet counts, flagged or not."""

    def size(self, crop: tuple[int, int] | None) -> tuple[int, int]:
        width, height = crop or (self.width, self.height)
        return min(width, self.width), min(height, self.height)

    def frames(self, limit: int | None = None) -> list[int]:
        """The hidden frames: all, or `limit` of them spread evenly from the first to the last."""
        hidden = [self.first_frame + 2 * step for step in range(self.available)]
        return spread(hidden, limit or self.available)

    def open(self) -> Clip:
        clip = open_clip(self.address)
        info = clip.info
        too_short = info.frame_count < self.first_frame + 2 * self.available
        if too_short or (info.width, info.height) != (self.width, self.height):
            raise self.changed()
        return clip

    def triplets(
        self, frames: list[int], crop: tuple[int, int] | None = None, clip: Clip | None = None
    ) -> Iterator[Triplet]:
        """The triplets around these hidden frames, in order. Three frames are held at a time."""
        indices = frames_around(frames)
        wanted = set(frames)
        held: list[Image] = []
        for index, image in zip(indices, (clip or self.open()).read(indices), strict=True):
            held = [*held[-2:], centre_crop(image, crop)]
            if index - 1 in wanted:
                yield Triplet(index - 1, Pair(held[0], held[2]), held[1])

    def stream_vectors(
        self, stream: Stream, crop: tuple[int, int] | None
    ) -> Iterator[tuple[int, StreamVectors]]:
        """For each hidden frame, the vectors that a stream of all the input frames has for it."""
        hidden = self.frames()
        inputs = self.open().read([hidden[0] - 1, *(frame + 1 for frame in hidden)])
        coded = stream_vectors((centre_crop(image, crop) for image in inputs), stream)
        next(coded)  # nothing comes before the first
        yield from zip(hidden, coded, strict=True)

    def changed(self) -> AnvilError:
        where = self.address.get("path", self.name)
        return AnvilError(f"{where}: the footage has changed since this run read it.")


def spread(items: list[T], count: int) -> list[T]:
    """Up to `count` of them, evenly spaced from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(count, len(items))).round()
    return [items[int(place)] for place in places]


def frames_around(frames: list[int]) -> list[int]:
    return sorted({frame + step for frame in frames for step in (-1, 0, 1)})


def describe(dataset: str, name: str, address: Address, benchmark: str = "") -> Sequence:
    """Open the footage, to learn what it holds."""
    info = open_clip(address).info
    if info.frame_count < 3:
        count = "one frame" if info.frame_count == 1 else "two frames"
        raise AnvilError(f"{address.get('path', name)}: has only {count}; a triplet needs three.")
    return Sequence(
        dataset,
        name,
        address,
        info.width,
        info.height,
        available=(info.frame_count - 1) // 2,
        fps=info.fps,
        notes=info.notes,
        benchmark=benchmark,
    )


@dataclass
class Found:
    """What one or more sources turned out to hold."""

    sequences: list[Sequence] = field(default_factory=list)
    missing: dict[str, int] = field(default_factory=dict)
    """By dataset, the triplets that belong to it but are not there."""
    notices: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Unreadable files in a folder whose other files can be scored."""

    def include(self, other: "Found") -> None:
        self.sequences += other.sequences
        self.missing |= other.missing
        self.notices += other.notices
        self.problems += other.problems
