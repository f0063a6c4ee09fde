"""The same small part of the truth and of some candidates' frames."""

from collections.abc import Sequence

from anvil.images import Image
from evaluation.frames.remake import Frames, Subject
from evaluation.frames.views import worst_region

SIDE = 96


def crop_around(image: Image, x: int, y: int) -> Image:
    left, top = max(x - SIDE // 2, 0), max(y - SIDE // 2, 0)
    return image[top : top + SIDE, left : left + SIDE].copy()


def telling_crops(frames: Frames, triplet: int, subjects: Sequence[Subject]) -> list[Image]:
    """Crop the truth and then each subject, where their errors differ most."""
    truth, made = frames.image(triplet, "truth"), [frames.image(triplet, s) for s in subjects]
    x, y = worst_region(truth, made, SIDE, spread=len(made) > 1)
    return [crop_around(image, x, y) for image in (truth, *made)]
