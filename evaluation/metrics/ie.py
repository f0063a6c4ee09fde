"""Interpolation error, in the two senses that benchmarks give to that name."""

import math

import cv2

from anvil.images import Image
from evaluation.metrics.base import Metric, on_any_device


def mean_absolute_error(truth: Image, made: Image) -> float:
    return cv2.norm(truth, made, cv2.NORM_L1) / truth.size


def root_mean_square_error(truth: Image, made: Image) -> float:
    return math.sqrt(cv2.norm(truth, made, cv2.NORM_L2SQR) / truth.size)


IE = Metric(
    "ie",
    "IE",
    "levels",
    higher_is_better=False,
    decimals=3,
    description="The mean absolute error over R, G and B, which papers call interpolation error.",
    open=on_any_device(mean_absolute_error),
)
IE_RMS = Metric(
    "ie_rms",
    "IE-RMS",
    "levels",
    higher_is_better=False,
    decimals=3,
    description="The root mean square error over R, G and B, as Middlebury defines its own IE.",
    open=on_any_device(root_mean_square_error),
)
