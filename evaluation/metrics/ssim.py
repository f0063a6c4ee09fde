"""Structural similarity.

Note [SSIM variants]: `ssim` is scikit-image's, as ANVIL's author calls it: per channel, sample
covariance, a 5-pixel border dropped. `ssim_3d` is the one in RIFE's and IFRNet's papers: its window
also runs across the channels, with population covariance and replicated borders. It reads higher.
"""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from anvil.images import Floats, Image
from evaluation.metrics.base import Metric, on_any_device

RADIUS = 5
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_SAMPLE_COVARIANCE = 121 / 120
_WINDOW = cv2.getGaussianKernel(2 * RADIUS + 1, 1.5, cv2.CV_32F)
_STRIP_PIXELS = 48_000  # small enough for a strip's temporaries to stay in the CPU's cache
_ACROSS_CHANNELS = np.array(
    [
        np.bincount(np.clip(np.arange(-RADIUS, RADIUS + 1) + channel, 0, 2), _WINDOW[:, 0])
        for channel in range(3)
    ]
)


def ssim(truth: Image, made: Image) -> float:
    return _mean(_strips(truth, made, _blur, _SAMPLE_COVARIANCE))


def ssim_3d(truth: Image, made: Image) -> float:
    return _mean(_strips(_padded(truth), _padded(made), _blur_3d, 1))


def dissimilarity_map(truth: Image, made: Image) -> Floats:
    """1 - SSIM at each pixel. The border, which the score drops, is filled from padded frames."""
    strips = _strips(_padded(truth), _padded(made), _blur, _SAMPLE_COVARIANCE)
    return 1 - cv2.transform(np.concatenate(list(strips)), np.full((1, 3), 1 / 3))


def _strips(
    truth: Image, made: Image, blur: Callable[[Floats], Floats], covariance_scale: float
) -> Iterator[Floats]:
    """The local SSIM, less the border, some rows at a time.

    In terms of s = x + y and d = x - y it needs four blurs, not five, and is accurate in float32.
    """
    rows = max(_STRIP_PIXELS // truth.shape[1], 32)
    for top in range(0, len(truth) - 2 * RADIUS, rows):
        x, y = (image[top : top + rows + 2 * RADIUS] for image in (truth, made))
        squared_means, variances = [], []
        for combine in (cv2.add, cv2.subtract):
            values = combine(x, y, dtype=cv2.CV_32F)
            # Centring keeps flat, bright frames from losing their variance to rounding.
            centre = round(float(values[::4, ::16].mean()))
            values -= centre
            mean, variance = blur(values), blur(np.square(values, out=values))
            variance -= np.square(mean, out=values)
            mean += centre
            variances.append(variance)
            squared_means.append(np.square(mean, out=mean))
        local = _ratio(squared_means[0], squared_means[1], 2 * _C1)
        local *= _ratio(variances[0], variances[1], 2 * _C2 / covariance_scale)
        yield local[RADIUS:-RADIUS, RADIUS:-RADIUS]


def _ratio(of_sum: Floats, of_difference: Floats, constant: float) -> Floats:
    of_sum += constant
    ratio: Floats = of_sum - of_difference
    of_sum += of_difference
    ratio /= of_sum
    return ratio


def _blur(values: Floats) -> Floats:
    return cv2.sepFilter2D(values, -1, _WINDOW, _WINDOW)


def _blur_3d(values: Floats) -> Floats:
    return cv2.transform(_blur(values), _ACROSS_CHANNELS)


def _padded(image: Image) -> Image:
    return cv2.copyMakeBorder(image, RADIUS, RADIUS, RADIUS, RADIUS, cv2.BORDER_REPLICATE)


def _mean(strips: Iterator[Floats]) -> float:
    sums, sizes = zip(*((sum(cv2.sumElems(strip)), strip.size) for strip in strips), strict=True)
    return float(sum(sums) / sum(sizes))


SSIM = Metric(
    "ssim",
    "SSIM",
    "",
    higher_is_better=True,
    decimals=4,
    description="scikit-image's SSIM per RGB channel, with a Gaussian window, as in ANVIL's paper.",
    open=on_any_device(ssim),
    error_map=dissimilarity_map,
)
SSIM_3D = Metric(
    "ssim_3d",
    "SSIM-3D",
    "",
    higher_is_better=True,
    decimals=4,
    description="The SSIM of RIFE's and IFRNet's papers, whose window also spans the channels.",
    open=on_any_device(ssim_3d),
)
