"""What the viewer can show of a frame, as lossless files.

Error views are grey images, which the viewer amplifies and colours.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import cv2
import numpy as np

from anvil.errors import AnvilError
from anvil.images import Image, thumbnail
from anvil.methods import parse_method
from anvil.system.cache import digest_of
from evaluation.frames.intermediates import INTERMEDIATES
from evaluation.frames.remake import Frames, Subject, decoded
from evaluation.frames.stretches import Track
from evaluation.metrics import METRICS
from evaluation.metrics.base import ErrorMap
from evaluation.records.candidate import Candidate

PICTURE, THUMBNAIL, ERROR = "picture", "thumbnail", "error"


def offered_intermediates(candidate: Candidate) -> list[str]:
    if candidate.is_given or candidate.origin.graph or candidate.is_unpacked:
        return []
    if candidate.origin.module:
        return []
    method = parse_method(candidate.method)
    return [name for name, view in INTERMEDIATES.items() if view.is_offered(method)]


def error_map_of(column: str) -> ErrorMap | None:
    return METRICS[column].error_map if column in METRICS else None


def view_key(frames: Frames, triplet: int, subject: Subject, view: str, against: Subject) -> str:
    key = frames.key(triplet, subject)
    # It begins with the frame's key, so that it is sized and deleted with the frame.
    return key if view == PICTURE else f"{key}-{digest_of(view, frames.key(triplet, against))}"


def is_cheap(frames: Frames, triplet: int, subject: Subject, view: str, against: Subject) -> bool:
    """Return whether the view can be drawn without running a network or finding flow."""
    is_slow = view in INTERMEDIATES or bool((drawn := error_map_of(view)) and drawn.is_slow)
    made = [frames.key(triplet, one) for one in (subject, against) if isinstance(one, int)]
    return not is_slow and all(map(frames.workspace.frames.has, made))


def view_png(
    frames: Frames, triplet: int, subject: Subject, view: str, against: Subject = "truth"
) -> bytes:
    """Return a view as a cached PNG file. An error view compares `subject` with `against`."""
    if view == PICTURE:
        return frames.png(triplet, subject)
    key, store = view_key(frames, triplet, subject, view, against), frames.workspace.frames
    return store.png(key) or store.put(key, _draw(frames, triplet, subject, view, against))


def _draw(frames: Frames, triplet: int, subject: Subject, view: str, against: Subject) -> Image:
    if view == THUMBNAIL:
        return thumbnail(frames.image(triplet, subject))
    if view == ERROR:
        return absolute_error(frames.image(triplet, against), frames.image(triplet, subject))
    if error_map := error_map_of(view):
        truths, made = _SpanFrames(frames, triplet, against), _SpanFrames(frames, triplet, subject)
        values = error_map.draw(truths, made, made.at)
        return cv2.convertScaleAbs(np.maximum(values, 0), alpha=255 / error_map.full)
    candidate = frames.workspace.candidate(subject) if isinstance(subject, int) else None
    if candidate and view in offered_intermediates(candidate):
        return INTERMEDIATES[view].draw(frames.remake(triplet, candidate.id))
    raise AnvilError("There is no such view of this frame.")


class _SpanFrames(Sequence[Image]):
    """The span of a scored frame, with its ends. Only the frames that are asked for are read."""

    def __init__(self, frames: Frames, triplet: int, subject: Subject) -> None:
        self._track, self._scored = Track(frames, triplet, subject), frames.image(triplet, subject)
        self.at = self._track.span.index(frames.triplet(triplet).frame)

    def __len__(self) -> int:
        return len(self._track.span)

    def __getitem__(self, place: Any) -> Any:
        if place == self.at:
            return self._scored
        (data,) = self._track.pngs([self._track.span[place]])
        return decoded(data)


def absolute_error(first: Image, second: Image) -> Image:
    """Return each pixel's error in 8-bit levels, in the channel that differs most."""
    return reduce(cv2.max, cv2.split(cv2.absdiff(first, second)))


def worst_region(
    truth: Image, made: list[Image], side: int, spread: bool = False
) -> tuple[int, int]:
    """Return the centre of the square where errors are largest or, with `spread`, differ most."""
    height, width = truth.shape[:2]
    window = min(side, width), min(side, height)
    squares = (np.square(absolute_error(truth, x), dtype=np.float32) for x in made or [truth])
    errors = [cv2.blur(square, window) for square in squares]
    badness = (
        reduce(cv2.max, errors) - reduce(cv2.min, errors) if spread else reduce(cv2.add, errors)
    )
    left, top = window[0] // 2, window[1] // 2
    inside = badness[top : top + height - window[1] + 1, left : left + width - window[0] + 1]
    x, y = cv2.minMaxLoc(inside)[3]
    return x + left, y + top
