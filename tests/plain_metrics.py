"""Metrics as their papers compute them, for the tests and the benchmarks to compare with."""

from importlib.metadata import distribution
from unittest import mock

import cv2
import numpy as np

from anvil.motion.pair import Pair
from evaluation.protocol.span import Span


def span_of(frames):
    return Span(0, Pair(frames[0], frames[-1]), list(frames[1:-1]))


def _flow(first, second, flags=0):
    greys = (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in (first, second))
    return cv2.calcOpticalFlowFarneback(*greys, None, 0.5, 3, 15, 3, 5, 1.2, flags)


def plain_tof(truths, made, at):
    true, found = (_flow(np.float32(x[at - 1]), np.float32(x[at])) for x in (truths, made))
    return np.sqrt(np.square(true - found).sum(2)).mean()


def plain_psnr_div(truths, made, at):
    flow = _flow(made[at], made[at + 1], cv2.OPTFLOW_FARNEBACK_GAUSSIAN)
    divergence = np.abs(np.gradient(flow[..., 0], axis=0) + np.gradient(flow[..., 1], axis=1))
    true, found = (
        np.floor(0.2126 * x[..., 0] + 0.7152 * x[..., 1] + 0.0722 * x[..., 2])
        for x in (truths[at], made[at])
    )
    error = np.square(true - found)[divergence / divergence.max() > 0.01].mean()
    return 10 * np.log10(255**2 / error)


def authors_dists(vgg_path, double=False):
    """The `dists-pytorch` package as a function of two frames, with VGG's weights from a file."""
    import torch
    import torchvision
    from DISTS_pytorch import DISTS

    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    state = torch.load(vgg_path)
    features.load_state_dict({key.removeprefix("features."): x for key, x in state.items()})
    with mock.patch("torchvision.models.vgg16", return_value=mock.Mock(features=features)):
        model = DISTS(load_weights=False)  # it looks in sys.prefix, which is not always right
    learnt = torch.load(distribution("dists-pytorch").locate_file("DISTS_pytorch/weights.pt"))
    model.alpha.data, model.beta.data = learnt["alpha"], learnt["beta"]
    model.to(precision := torch.float64 if double else torch.float32)

    def score(truth, made):
        planes = (np.ascontiguousarray(x.transpose(2, 0, 1)) for x in (truth, made))
        with torch.no_grad():
            return model(*(torch.tensor(x[None], dtype=precision) / 255 for x in planes)).item()

    return score
