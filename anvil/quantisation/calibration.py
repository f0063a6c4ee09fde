"""The frames from which INT8 ranges are taken. They are never frames that get scored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import starmap

import numpy as np

from anvil.images import Image
from anvil.motion.pair import Pair
from anvil.quantisation.schemes import Scheme
from anvil.video.scenes import random_pair

SCENES = 16
SLOWEST, FASTEST = 0.002, 0.06
"""Motion between a scene's two frames, as a share of the size class's width."""


@dataclass(frozen=True)
class Calibration:
    key: str
    """Changes whenever the frames would."""
    description: str
    count: int
    pairs: Callable[[], Iterator[Pair]]


@dataclass(frozen=True)
class SizeClass:
    name: str
    max_pixels: float
    width: int
    window: tuple[int, int]
    """The part of a scene that is rendered: ranges depend on scale and speed, not on area."""


SIZE_CLASSES = (
    SizeClass("up to 480p", 864 * 512, 854, (320, 192)),
    SizeClass("up to 1080p", 2048 * 1088, 1920, (576, 384)),
    SizeClass("above 1080p", np.inf, 3840, (1024, 640)),
)


def generated_calibration(size: tuple[int, int]) -> Calibration:
    """Return generated scenes, from small motion to large, for frames of this size."""
    size_class = next(item for item in SIZE_CLASSES if size[0] * size[1] <= item.max_pixels)
    description = f"{SCENES} generated scenes for frames {size_class.name}"
    return Calibration(description, description, SCENES, lambda: starmap(Pair, _scenes(size_class)))


def narrowed(calibration: Calibration, scheme: Scheme) -> Calibration:
    """Return the calibration with fewer frames, or only calm ones, if the scheme says so."""
    pool = max(calibration.count // 2, 1) if scheme.calm else calibration.count
    count = min(scheme.samples or pool, pool)
    if count == calibration.count:
        return calibration

    def pairs() -> Iterator[Pair]:
        calmest_first = np.argsort([_motion(pair) for pair in calibration.pairs()], kind="stable")
        chosen = calmest_first[((np.arange(count) + 0.5) * pool / count).astype(int)]
        return (pair for index, pair in enumerate(calibration.pairs()) if index in chosen)

    which = f"the calmest {count}" if scheme.calm else str(count)
    return Calibration(
        f"{which} of {calibration.key}", f"{which} of {calibration.description}", count, pairs
    )


def _motion(pair: Pair) -> float:
    """Measure a pair's motion. Without vectors, it was too fast for the encoder to follow."""
    moved = np.hypot(*pair.vectors[:, 4:6].T)
    return float(np.percentile(moved, 90)) if len(moved) else np.inf


@lru_cache(maxsize=1)  # the networks of a run share them
def _scenes(size_class: SizeClass) -> list[tuple[Image, Image]]:
    zoom = size_class.width / SIZE_CLASSES[0].width
    speeds = np.geomspace(SLOWEST, FASTEST, SCENES) * size_class.width
    return [random_pair(seed, size_class.window, zoom, speed) for seed, speed in enumerate(speeds)]
