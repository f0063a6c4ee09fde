"""Knowing footage again by its content, whatever it is called by then."""

from collections.abc import Iterable

import cv2
import numpy as np

from anvil.images import Image
from anvil.system.cache import digest_of
from anvil.video.clip import Clip
from evaluation.candidates.lineage.record import Footage

MOST_BITS_APART = 32
"""Of 256. Unrelated pictures differ in about half of them."""
_SIDE, _KEPT = 32, 16
_FLAT_LEVELS = 2


def clip_identity(clip: Clip) -> str:
    """Shared by every copy of the same file or files."""
    last = clip.info.frame_count - 1
    return digest_of([clip.identity(index) for index in (0, last // 2, last)])


def fingerprints(images: Iterable[Image]) -> list[str]:
    """The signs of each picture's lowest frequencies, which outlast scaling and compression.

    A flat picture has none: every clip may fade to black.
    """
    found = []
    for image in images:
        grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)
        small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
        if small.std() > _FLAT_LEVELS:
            found.append(np.packbits(cv2.dct(small)[:_KEPT, :_KEPT] > 0).tobytes().hex())
    return found


class Known:
    def __init__(self, footage: list[Footage]) -> None:
        self._identities = {one.identity for one in footage}
        self._words = _words("".join(text for one in footage for text in one.fingerprints)).T.copy()

    def holds(self, footage: Footage) -> bool:
        return footage.identity in self._identities or any(map(self._has, footage.fingerprints))

    def _has(self, fingerprint: str) -> bool:
        different = np.bitwise_count(self._words ^ _words(fingerprint).T)
        return bool((different.sum(0, dtype=np.uint16) <= MOST_BITS_APART).any())


def _words(text: str) -> Image:
    return np.frombuffer(bytes.fromhex(text), np.uint64).reshape(-1, _KEPT**2 // 64)
