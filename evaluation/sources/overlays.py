"""A logo, subtitles and a ticker, drawn into frames so that their masks are known exactly.

The lettering is OpenCV's built-in one, so no font has to be installed.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from zlib import crc32

import cv2
import numpy as np

from anvil.errors import unknown_name
from anvil.images import Image
from evaluation.protocol.span import spread

OVERLAYS = "logo", "subtitles", "ticker"
LOGO, SUBTITLES, TICKER = OVERLAYS
LEAST_SIDE = 64

_LINES = (
    "Where did you leave the keys?",
    "On the table, by the window.",
    "They are not there now.",
    "Then look under the newspaper!",
)
_NEWS = "RAIN IN THE WEST BY EVENING  +++  TRAINS RUN ON TIME  +++  HOME SIDE WINS 3-1  +++  "
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_WHITE, _BLACK, _RED, _NAVY = (255, 255, 255), (0, 0, 0), (220, 40, 50), (15, 35, 110)
_SUBTITLE_ROW, _TICKER_ROWS = 0.72, (0.88, 0.97)
_FRAMES_TO_CROSS = 200
_BALANCED_LIMITS = 50


def overlay_words(texts: Iterable[str]) -> list[str]:
    """Each overlay once, by its checked name."""
    asked = [text.lower() for text in texts]
    if unknown := [name for name in asked if name not in OVERLAYS]:
        raise unknown_name("overlay", unknown[0], OVERLAYS)
    return [name for name in OVERLAYS if name in asked]


def changing_spans(count: int) -> list[int]:
    """Choose the half of `count` spans in which the subtitle changes, whatever a run's limit.

    With a regular pattern, some limit would take only changes, or none. So each small limit in turn
    has its undecided spans shared out to make up a half, and the rest are shared out by lot.
    """
    spans, changing, decided = list(range(count)), list[int](), set[int]()
    for limit in [*range(1, min(count, _BALANCED_LIMITS + 1)), count]:
        taken = set(spread(spans, limit))
        lacking = (limit + 1) // 2 - len(taken.intersection(changing))
        free = sorted(taken - decided, key=lambda span: crc32(str(span).encode()))
        changing += free[: max(lacking, 0)]
        decided |= taken
    return changing


class Overlays:
    """Some overlays for frames of one size. `changes` are the frames that bring a new subtitle."""

    def __init__(self, names: Sequence[str], size: tuple[int, int], changes: Sequence[int]) -> None:
        self._names, self._layers, self._changes = names, _layers(size), changes

    def burn(self, image: Image, frame: int) -> Image:
        layers, burnt = self._layers, image.copy()
        if LOGO in self._names:
            cv2.copyTo(*layers.logo, burnt)
        if SUBTITLES in self._names:
            cv2.copyTo(*layers.subtitles[self.line(frame)], burnt)
        if TICKER in self._names:
            columns = np.arange(image.shape[1]) + frame * layers.speed
            burnt[layers.band] = layers.news.take(columns, axis=1, mode="wrap")
        return burnt

    def line(self, frame: int) -> int:
        """Which subtitle the frame shows."""
        return bisect_right(self._changes, frame) % len(_LINES)

    def mask(self, first: int, last: int) -> Image:
        """The pixels that are covered in any frame of the span with these inputs."""
        layers = self._layers
        mask = np.zeros(layers.logo[1].shape, bool)
        if LOGO in self._names:
            mask |= layers.logo[1] > 0
        if SUBTITLES in self._names:
            for line in {self.line(frame) for frame in range(first, last + 1)}:
                mask |= layers.subtitles[line][1] > 0
        if TICKER in self._names:
            mask[layers.band] = True
        return mask


class _Layers:
    def __init__(self, size: tuple[int, int]) -> None:
        width, height = size
        self.logo = _logo(size)
        self.subtitles = [_subtitle(line, size) for line in _LINES]
        top, bottom = (round(share * height) for share in _TICKER_ROWS)
        self.band = slice(top, bottom)
        self.news = _painted(_lettering(_NEWS, bottom - top), _WHITE, _NAVY)
        self.speed = max(round(width / _FRAMES_TO_CROSS), 1)
        """In whole pixels for each frame, so that no frame of the ticker is blurred."""


_layers = lru_cache(maxsize=1)(_Layers)


def _logo(size: tuple[int, int]) -> tuple[Image, Image]:
    """A red disc with a white triangle, at the top right."""
    radius = min(size) // 12
    x, y = size[0] - 2 * radius, 2 * radius
    picture = np.full((*size[::-1], 3), _RED, np.uint8)
    corners = np.array([(-0.35, -0.55), (-0.35, 0.55), (0.6, 0)]) * radius + (x, y)
    cv2.fillPoly(picture, [corners.round().astype(np.int32)], _WHITE, cv2.LINE_AA)
    return picture, cv2.circle(np.zeros(size[::-1], np.uint8), (x, y), radius, (255,), cv2.FILLED)


def _subtitle(text: str, size: tuple[int, int]) -> tuple[Image, Image]:
    """White letters with a black outline, centred."""
    width, height = size
    letters = _lettering(text, max(min(height // 12, width // 15), 6))[:, :width]
    ink = np.zeros((height, width), np.uint8)
    top, left = round(_SUBTITLE_ROW * height), (width - letters.shape[1]) // 2
    ink[top : top + letters.shape[0], left : left + letters.shape[1]] = letters
    outline = 2 * max(len(letters) // 20, 1) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (outline, outline))
    return _painted(ink, _WHITE, _BLACK), cv2.dilate((ink > 64).astype(np.uint8), disc)


def _lettering(text: str, rows: int) -> Image:
    """How much of each pixel the text covers, from 0 to 255. It is drawn large, and then scaled."""
    (width, above), below = cv2.getTextSize(text, _FONT, 3, 6)
    margin = above // 5
    ink = np.zeros((above + below + 2 * margin, width + 2 * margin), np.uint8)
    cv2.putText(ink, text, (margin, margin + above), _FONT, 3, (255,), 6, cv2.LINE_AA)
    columns = round(ink.shape[1] * rows / ink.shape[0])
    return cv2.resize(ink, (columns, rows), interpolation=cv2.INTER_AREA)


def _painted(ink: Image, colour: tuple[int, ...], ground: tuple[int, ...]) -> Image:
    shades = np.linspace(ground, colour, 256).round().astype(np.uint8)
    return shades[ink]
