"""LPIPS in torch. Only 8-bit frames go to the device, and only one number comes back."""

from collections.abc import Callable

import torch
from torch import Tensor

from anvil.devices.torch_engine import alone_on
from anvil.images import Image
from evaluation.metrics.base import Measure, frame_by_frame


def lpips_scorer(embedding: torch.nn.Module, device_name: str) -> Measure:
    device = torch.device(device_name)
    embedding = embedding.to(device)

    def embed(image: Image) -> tuple[Tensor, ...]:
        return embedding(torch.tensor(image, device=device).permute(2, 0, 1)[None].float() / 255)

    def against(truth: Image) -> Callable[[Image], float]:
        with alone_on(device):
            reference = embed(truth)

        def score(made: Image) -> float:
            with alone_on(device):
                layers = zip(reference, embed(made), strict=True)
                return float(sum((a - b).square().sum(1).mean() for a, b in layers))

        return score

    return frame_by_frame(against)
