"""DISTS (Ding et al.), on the whole frame at its own size.

For each channel of each layer, the paper takes a similarity of the means and one of the structure.
With d as the difference of the two frames' features, 1 minus those are mean(d)² over the sum of the
squared means, and var(d) over the sum of the variances. That form loses no digits on frames that
are nearly alike.
"""

from dataclasses import replace
from functools import cache, partial
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from anvil.devices import CPU
from anvil.devices.base import Device
from anvil.errors import AnvilError
from anvil.images import Floats, Image
from evaluation.metrics.base import Measure, Metric, of_one_frame
from evaluation.metrics.features import VGG_STRIDES, Comparison, Embedder, Layer
from evaluation.metrics.lpips import VGG, Backbone, open_backbone

if TYPE_CHECKING:
    import torch

_CONSTANT = 1e-6
_PACKAGE, _WEIGHTS = "dists-pytorch", "DISTS_pytorch/weights.pt"


@cache
def _learnt_weights() -> Floats:
    """For every channel, the weight of its mean and of its structure. Together they add up to 1."""
    from anvil.weights.loading import read_state

    try:
        state = read_state(Path(str(distribution(_PACKAGE).locate_file(_WEIGHTS))))
    except PackageNotFoundError as error:
        reason = f"DISTS needs its authors' weights. Install the package {_PACKAGE}."
        raise AnvilError(reason) from error
    weights = np.array([state[name].detach().numpy().ravel() for name in ("alpha", "beta")], float)
    return weights / weights.sum()


def _features(state: "dict[str, torch.Tensor]") -> "torch.nn.Module":
    from evaluation.metrics.dists_features import Features

    return Features(state)


def _embedder(backbone: Backbone, device: Device, path: Path | None) -> Embedder:
    layered = replace(backbone, strides=(1, *VGG_STRIDES))  # the image itself is the first layer
    return open_backbone(layered, path or backbone.fetch(), device, "dists", _features)


def _moments(truth: Layer, made: Layer) -> Floats:
    """For each channel: the count of pixels, and the sums of x, y, x², y² and (x - y)².

    They are in double precision, since the variance of a flat frame is what is left of x².
    """
    pixels = truth.shape[1] * truth.shape[2]
    if isinstance(truth, np.ndarray):
        return np.array([(pixels, *_sums(x, y)) for x, y in zip(truth, made, strict=True)])
    import torch

    spreads = [torch.var_mean(x, (1, 2), correction=0) for x in (truth, made, truth - made)]
    variances, means = (
        torch.stack(x, 1).cpu().double().numpy() for x in zip(*spreads, strict=True)
    )
    return pixels * np.column_stack([np.ones(len(truth)), means[:, :2], variances + means**2])


def _sums(x: Floats, y: Floats) -> tuple[float, ...]:
    squares = cv2.norm(x, cv2.NORM_L2SQR), cv2.norm(y, cv2.NORM_L2SQR)
    return cv2.sumElems(x)[0], cv2.sumElems(y)[0], *squares, cv2.norm(x, y, cv2.NORM_L2SQR)


def _terms(totals: list[Floats]) -> tuple[Floats, Floats]:
    """For every channel of every layer: its part of the score, and its mean of d²."""
    moments, (of_mean, of_structure) = np.concatenate(totals), _learnt_weights()
    x, y, xx, yy, dd = (moments[:, 1:] / moments[:, :1]).T
    means = (x - y) ** 2 / (x**2 + y**2 + _CONSTANT)
    structure = np.maximum(dd - (x - y) ** 2, 0) / (xx - x**2 + yy - y**2 + _CONSTANT)
    return of_mean * means + of_structure * structure, dd


def _open(backbone: Backbone, device: Device, path: Path | None) -> Measure:
    return _embedder(backbone, device, path).measure(_moments, lambda x: _terms(x)[0].sum())


def _share_map(backbone: Backbone, truth: Image, made: Image) -> Floats:
    """Each channel's part is dealt out to the pixels by their d², so the mean is the score."""
    comparison = Comparison(_embedder(backbone, CPU, None), truth, made)
    totals = comparison.totals(_moments)
    (parts, squares), starts = _terms(totals), np.cumsum([0, *map(len, totals)])
    gains = parts / np.maximum(squares, np.finfo(np.float32).tiny)

    def draw(layer: int, xs: Floats, ys: Floats) -> Floats:
        channels = zip(gains[starts[layer] : starts[layer + 1]].tolist(), xs, ys, strict=True)
        return np.asarray(sum(gain * np.square(x - y) for gain, x, y in channels))

    return comparison.picture(draw)


def dists_metric(backbone: Backbone) -> Metric:
    return Metric(
        "dists",
        "DISTS",
        "",
        higher_is_better=False,
        decimals=4,
        description="Distance in structure and texture on VGG16 features, without any resizing.",
        open=partial(_open, backbone),
        fetch=backbone.fetch,
        error_map=of_one_frame(partial(_share_map, backbone), "Each pixel's part in DISTS."),
        min_side=16,
    )


DISTS = dists_metric(VGG)
