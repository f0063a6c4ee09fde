"""Peak signal-to-noise ratio, over RGB and over luma."""

import math

import cv2
import numpy as np

from anvil.images import Image
from evaluation.metrics.base import Metric, on_any_device

IDENTICAL_DB = 100.0
_LUMA_BT601 = np.array([[65.481, 128.553, 24.966]]) / 255


def psnr(truth: Image, made: Image) -> float:
    return decibels(cv2.norm(truth, made, cv2.NORM_L2SQR) / truth.size)


def luma_psnr(truth: Image, made: Image) -> float:
    error = cv2.transform(cv2.subtract(truth, made, dtype=cv2.CV_64F), _LUMA_BT601)
    return decibels(cv2.norm(error, cv2.NORM_L2SQR) / error.size)


def decibels(mean_squared_error: float) -> float:
    return 10 * math.log10(255**2 / mean_squared_error) if mean_squared_error else IDENTICAL_DB


PSNR = Metric(
    "psnr",
    "PSNR",
    "dB",
    higher_is_better=True,
    decimals=2,
    description="One mean squared error over R, G and B. Identical frames score 100.",
    open=on_any_device(psnr),
    is_default=True,
)
PSNR_Y = Metric(
    "psnr_y",
    "PSNR-Y",
    "dB",
    higher_is_better=True,
    decimals=2,
    description="PSNR of limited-range BT.601 luma, unrounded. Identical frames score 100.",
    open=on_any_device(luma_psnr),
)
