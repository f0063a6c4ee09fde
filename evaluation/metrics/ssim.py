"""Structural similarity.

Note [SSIM variants]: `ssim` is scikit-image's, as ANVIL's author calls it: per channel, sample
covariance, a 5-pixel border dropped. `ssim_3d` is the one in RIFE's and IFRNet's papers: its window
also runs across the channels, with population covariance and replicated borders. It reads higher.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np

from anvil.images import Floats, Image
from evaluation.metrics.base import Metric, Opener, frame_by_frame, of_one_frame

RADIUS = 5
_Blur = Callable[[Floats], Floats]
_C1, _C2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
_SAMPLE_COVARIANCE = 121 / 120
_WINDOW = cv2.getGaussianKernel(2 * RADIUS + 1, 1.5, cv2.CV_32F)
_STRIP_PIXELS = 220_000  # small enough for a strip's temporaries to stay in the CPU's cache
_ACROSS_CHANNELS = np.array(
    [
        np.bincount(np.clip(np.arange(-RADIUS, RADIUS + 1) + channel, 0, 2), _WINDOW[:, 0])
        for channel in range(3)
    ]
)


def ssim(truth: Image, made: Image, threads: int = 1) -> float:
    return _mean(truth, made, _blur, _SAMPLE_COVARIANCE, threads)


def ssim_3d(truth: Image, made: Image, threads: int = 1) -> float:
    return _mean(_padded(truth), _padded(made), _blur_3d, 1, threads)


def dissimilarity_map(truth: Image, made: Image) -> Floats:
    """1 - SSIM at each pixel. The border, which the score drops, is filled from padded frames."""
    strips = [_local(*x, _blur, _SAMPLE_COVARIANCE) for x in _strips(_padded(truth), _padded(made))]
    return 1 - cv2.transform(np.concatenate(strips), np.full((1, 3), 1 / 3))


def _mean(truth: Image, made: Image, blur: _Blur, covariance_scale: float, threads: int) -> float:
    def total(strip: tuple[Image, Image]) -> float:
        return sum(cv2.sumElems(_local(*strip, blur, covariance_scale)))

    with ThreadPoolExecutor(threads) as pool:
        totals = pool.map(total, _strips(truth, made))
    return sum(totals) / truth[RADIUS:-RADIUS, RADIUS:-RADIUS].size


def _strips(truth: Image, made: Image) -> Iterator[tuple[Image, Image]]:
    rows = max(_STRIP_PIXELS // truth.shape[1], 32)
    for top in range(0, len(truth) - 2 * RADIUS, rows):
        yield truth[top : top + rows + 2 * RADIUS], made[top : top + rows + 2 * RADIUS]


def _local(x: Image, y: Image, blur: _Blur, covariance_scale: float) -> Floats:
    """The SSIM at each pixel, less the border.

    In terms of s = x + y and d = x - y it needs four blurs, not five, and is accurate in float32.
    """
    squared_means, variances, inner = [], [], slice(RADIUS, -RADIUS)
    for combine in (cv2.add, cv2.subtract):
        values = combine(x, y, dtype=cv2.CV_32F)
        # Centring keeps flat, bright frames from losing their variance to rounding.
        centre = round(float(values[::4, ::16].mean()))
        values -= centre
        mean, variance = blur(values)[inner], blur(np.square(values, out=values))[inner]
        variance -= np.square(mean, out=values[inner])
        mean += centre
        variances.append(variance)
        squared_means.append(np.square(mean, out=mean))
    local = _ratio(squared_means[0], squared_means[1], 2 * _C1)
    local *= _ratio(variances[0], variances[1], 2 * _C2 / covariance_scale)
    return local[:, inner]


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


def _threaded(score: Callable[[Image, Image, int], float]) -> Opener:
    return lambda device, _file: frame_by_frame(
        lambda truth, made: score(truth, made, device.threads)
    )


SSIM = Metric(
    "ssim",
    "SSIM",
    "",
    higher_is_better=True,
    decimals=4,
    description="scikit-image's SSIM per RGB channel, with a Gaussian window, as in ANVIL's paper.",
    open=_threaded(ssim),
    is_default=True,
    error_map=of_one_frame(dissimilarity_map, "1 − SSIM around each pixel.", is_slow=False),
)
SSIM_3D = Metric(
    "ssim_3d",
    "SSIM-3D",
    "",
    higher_is_better=True,
    decimals=4,
    description="The SSIM of RIFE's and IFRNet's papers, whose window also spans the channels.",
    open=_threaded(ssim_3d),
)
