"""Frames as arrays. Everywhere inside, an image is height x width x 3, RGB, uint8."""

import hashlib
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from anvil.errors import AnvilError

# OpenCV's signatures do not keep dtypes, so these aliases document them instead of enforcing them.
Image = NDArray[Any]
Floats = NDArray[Any]

MIN_SIDE = 11  # the SSIM window
MAX_PIXELS = 8192 * 4352  # 8K DCI, with room for codec padding


def check_size(width: int, height: int, origin: object) -> None:
    """Refuse frames too small to score or too large to hold."""
    if min(width, height) < MIN_SIDE:
        raise AnvilError(f"{origin}: {width}x{height} is below the smallest size, 11x11.")
    if width * height > MAX_PIXELS:
        raise AnvilError(f"{origin}: {width}x{height} is above the largest size, 8192x4352.")


def to_tensor(image: Image) -> Floats:
    """Convert the image to 1 x 3 x height x width, float32 in 0..1."""
    planes = np.stack(cv2.split(image))
    return np.divide(planes, np.float32(255), dtype=np.float32)[None]


def to_image(planes: Floats) -> Image:
    """Clamp 3 x height x width floats to 0..1 and round them, once, to 8 bits."""
    return cv2.merge([cv2.convertScaleAbs(np.maximum(plane, 0), alpha=255) for plane in planes])


def centre_crop(image: Image, size: tuple[int, int] | None) -> Image:
    """Cut out the central `size` (width, height). A side that is already smaller is kept."""
    if size is None:
        return image
    top = max(image.shape[0] - size[1], 0) // 2
    left = max(image.shape[1] - size[0], 0) // 2
    return np.ascontiguousarray(image[top : top + size[1], left : left + size[0]])


def pixel_digest(*images: Image) -> str:
    """Hash the images' pixels and shapes."""
    digest = hashlib.sha256()
    for image in images:
        digest.update(repr(image.shape).encode())
        digest.update(np.ascontiguousarray(image).reshape(-1).data)
    return digest.hexdigest()[:32]


def encode_png(image: Image) -> bytes:
    """Encode an RGB or grey image as a PNG file."""
    pixels = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    settings = cv2.IMWRITE_PNG_FILTER, cv2.IMWRITE_PNG_FILTER_UP  # as quick as usual, and smaller
    return cv2.imencode(".png", pixels, settings)[1].tobytes()


def decode_image(data: bytes) -> Image | None:
    """Return the RGB pixels of an image file, or None if it is not one."""
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if data else None


def thumbnail(image: Image, longest_side: int = 320) -> Image:
    factor = min(1.0, longest_side / max(image.shape))
    size = [max(round(side * factor), 1) for side in image.shape[1::-1]]
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
