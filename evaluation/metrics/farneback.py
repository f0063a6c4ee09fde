"""Farnebäck's dense flow, with the settings that both tOF and PSNR-DIV were published with."""

import cv2

from anvil.images import Floats, Image


def farneback(source: Image, target: Image, flags: int = 0) -> Floats:
    """Return the motion of each pixel of one grey frame into another, as height x width x 2."""
    return cv2.calcOpticalFlowFarneback(source, target, None, 0.5, 3, 15, 3, 5, 1.2, flags)  # type: ignore[call-overload]
