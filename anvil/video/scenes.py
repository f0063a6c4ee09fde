"""Generated footage: scikit-image's photographs moving in layers, exact at any instant."""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files

import cv2
import numpy as np

from anvil.images import Floats, Image, decode_image

PHOTOGRAPHS = (
    "astronaut.png",
    "coffee.png",
    "chelsea.png",
    "rocket.jpg",
    "motorcycle_left.png",
    "ihc.png",
    "grass.png",
    "brick.png",
)


@dataclass(frozen=True)
class Layer:
    photograph: str
    centre: tuple[float, float]
    """Where the photograph's middle lies at time 0, in the frame's pixels."""
    velocity: tuple[float, float]
    """Pixels per unit of time."""
    zoom: float
    spin: float = 0
    """Degrees per unit of time."""
    radii: tuple[int, int] | None = None
    """An ellipse cut from the photograph, in its own pixels. None covers the frame."""


def render(layers: list[Layer], size: tuple[int, int], time: float) -> Floats:
    """Draw the layers, back to front, as they are at `time`, in RGB floats from 0 to 255."""
    frame: Floats = np.zeros((size[1], size[0], 3), np.float32)
    for layer in layers:
        photograph = _photograph(layer.photograph)
        middle = photograph.shape[1] // 2, photograph.shape[0] // 2
        placement = cv2.getRotationMatrix2D(middle, layer.spin * time, layer.zoom)
        placement[:, 2] += np.add(layer.centre, np.multiply(layer.velocity, time)) - middle
        moved = cv2.warpAffine(
            photograph, placement, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT
        )
        if layer.radii:
            shape = np.zeros(photograph.shape[:2], np.float32)
            cv2.ellipse(shape, middle, layer.radii, 0, 0, 360, 1, cv2.FILLED)
            cover = cv2.warpAffine(shape, placement, size)
            moved = cv2.blendLinear(moved, frame, cover, 1 - cover)
        frame = moved
    return frame


def random_pair(seed: int, size: tuple[int, int], zoom: float, speed: float) -> tuple[Image, Image]:
    """Return two frames of a random scene whose fastest layer moves `speed` pixels."""
    random = np.random.default_rng(seed)

    def layer(index: int, pace: float, radii: tuple[int, int] | None) -> Layer:
        heading = random.uniform(0, 2 * np.pi)
        return Layer(
            PHOTOGRAPHS[(seed + 3 * index) % len(PHOTOGRAPHS)],
            (size[0] * random.uniform(0.2, 0.8), size[1] * random.uniform(0.2, 0.8)),
            (pace * np.cos(heading), pace * np.sin(heading)),
            zoom * random.uniform(0.8, 1.3),
            spin=random.uniform(-0.05, 0.05) * pace / zoom,
            radii=radii,
        )

    layers = [layer(0, speed * random.uniform(0.3, 1), None)]
    for index, pace in enumerate((speed * random.uniform(0, 1), speed), 1):
        across, down = random.uniform(0.15, 0.35, 2) * size[1] / zoom
        layers.append(layer(index, pace, (round(across), round(down))))

    # Footage has crushed blacks, burnt whites and grain; a calibration without them would clip it.
    contrast, brightness, grain = random.uniform((0.8, -40, 0), (1.5, 40, 3))

    def shot(time: float) -> Image:
        frame = (render(layers, size, time) - 128) * contrast + 128 + brightness
        return np.clip(random.normal(frame, grain), 0, 255).round().astype(np.uint8)

    return shot(-0.5), shot(0.5)


@cache
def _photograph(name: str) -> Floats:
    image = decode_image(files("skimage").joinpath("data", name).read_bytes())
    assert image is not None
    return image.astype(np.float32)
