"""PSNR-DIV (Daly, Ramsook and Kokaram): the PSNR of luma where the method's motion is irregular."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from anvil.errors import AnvilError
from anvil.images import Floats, Image
from evaluation.metrics.base import ErrorMap, Judge, Metric
from evaluation.metrics.farneback import farneback
from evaluation.metrics.psnr import decibels
from evaluation.protocol.span import Span

_THRESHOLD = 0.01
_ROUNDING_NOISE = 1e-6
"""The flow between flat frames diverges by less than this."""
_LUMA_BT709 = np.outer([0.2126, 0.7152, 0.0722], np.arange(256))
_UNDEFINED = "where a made frame equals the next one, or nothing in it moves"


def _divergent(made: Sequence[Image], at: int) -> Image | None:
    """Return 255 for the pixels that count, or None if nothing moves."""
    now, after = (cv2.cvtColor(made[i], cv2.COLOR_RGB2GRAY) for i in (at, at + 1))
    # Between equal frames OpenCV still finds some flow at two borders, and only they would count.
    if np.array_equal(now, after):
        return None
    across, down = cv2.split(farneback(now, after, cv2.OPTFLOW_FARNEBACK_GAUSSIAN))
    # The true divergence has these axes the other way round. The published code has them so.
    divergence = np.abs(np.gradient(across, axis=0) + np.gradient(down, axis=1))
    if (most := divergence.max()) < _ROUNDING_NOISE:
        return None
    return (divergence / most > _THRESHOLD).astype(np.uint8) * 255


def _luma(image: Image) -> Image:
    """It is truncated, so the terms are added in the published order, and in double precision."""
    red, green, blue = map(cv2.LUT, cv2.split(image), _LUMA_BT709)
    return cv2.add(cv2.add(red, green), blue).astype(np.uint8)


def _measure(span: Span) -> Judge:
    def value(made: list[Image], at: int) -> float:
        if (mask := _divergent(made, at)) is None:
            return math.nan
        error = cv2.norm(_luma(span.truths[at - 1]), _luma(made[at]), cv2.NORM_L2SQR, mask)
        return decibels(error / cv2.countNonZero(mask))

    return lambda made: [value(made, at) for at in range(1, len(made) - 1)]


def _map(truths: Sequence[Image], made: Sequence[Image], at: int) -> Floats:
    if (mask := _divergent(made, at)) is None:
        raise AnvilError(f"PSNR-DIV is undefined {_UNDEFINED}.")
    return cv2.absdiff(_luma(truths[at]), _luma(made[at])) & mask


PSNR_DIV = Metric(
    "psnr_div",
    "PSNR-DIV",
    "dB",
    higher_is_better=True,
    decimals=2,
    description="PSNR of luma over the pixels where the motion to the next frame diverges.",
    open=lambda _device, _file: _measure,
    error_map=ErrorMap(_map, "The error of luma, in the pixels that count.", 255, "levels", 4),
    undefined=_UNDEFINED,
)
