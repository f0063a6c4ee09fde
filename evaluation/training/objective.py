"""The loss function, and the scoring of held-out footage."""

from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor, nn

from anvil.errors import AnvilError, one_line
from anvil.images import Image, to_image, to_tensor
from anvil.messages import option
from anvil.models.networks import Network
from anvil.weights.loading import read_state
from evaluation.candidates.lineage.record import Validation
from evaluation.metrics import lpips
from evaluation.metrics.psnr import psnr
from evaluation.training.examples import Example

_FLOOR = 1e-3
"""A quarter of a level. Without it, a patch that is already right would outweigh all others."""
_BACKBONES = (lpips.LPIPS_ALEX, "alex", read_state), (lpips.LPIPS_VGG, "vgg", lpips.read_vgg)


class Perceptual(nn.Module):
    """LPIPS with gradients. As in a run, it uses AlexNet, or VGG if AlexNet is unavailable."""

    def __init__(self, only: str = "") -> None:
        from evaluation.metrics.lpips_embedding import Embedding  # it loads torchvision

        super().__init__()
        reasons = []
        for metric, name, read in _BACKBONES:
            if metric.fetch and only in ("", metric.label):
                try:
                    self.embed = Embedding(name, read(Path(str(metric.fetch()))))
                    self.label = metric.label
                    return
                except AnvilError as error:
                    reasons.append(one_line(error))
        raise AnvilError(f"{option('perceptual')} needs an LPIPS backbone. {' '.join(reasons)}")

    def forward(self, made: Tensor, truth: Tensor) -> Tensor:
        layers = zip(self.embed(made), self.embed(truth), strict=True)
        return torch.stack([(a - b).square().sum(1).mean((1, 2)) for a, b in layers]).sum(0)


class Objective:
    def __init__(
        self, network: Network, model: nn.Module, perceptual: Perceptual | None, weight: float
    ) -> None:
        self._network, self._model = network, model
        self._perceptual, self._weight = perceptual, weight
        self._device = next(model.parameters()).device

    def loss(self, first: Tensor, last: Tensor, truth: Tensor) -> Tensor:
        """Average the log of each patch's error, so that easy patches count, as in mean PSNR."""
        made = self._frame(first, last)
        error = (made - truth).flatten(1)
        absolute, squared = error.abs().mean(1) + _FLOOR, error.square().mean(1) + _FLOOR**2
        loss = absolute.log() / 2 + squared.log() / 4
        if self._perceptual:
            loss = loss + self._weight * (self._perceptual(made, truth) + _FLOOR).log()
        return loss.mean()

    @torch.no_grad()
    def validate(self, examples: list[Example], step: int) -> Validation | None:
        """Score frames padded, cropped and rounded as in a run. Return None if any holds NaN."""
        decibels, distances = [], []
        for first, last, truth in examples:
            padded = self._frame(*(self._tensor(self._network.pad(x)) for x in (first, last)))
            if not padded.isfinite().all():
                return None
            made = to_image(padded[0, :, : truth.shape[0], : truth.shape[1]].cpu().numpy())
            decibels.append(psnr(truth, made))
            if self._perceptual:
                distances.append(self._perceptual(self._tensor(made), self._tensor(truth)).item())
        return Validation(step, fmean(decibels), fmean(distances) if distances else None)

    def _frame(self, first: Tensor, last: Tensor) -> Tensor:
        outputs = dict(zip(self._network.outputs, self._model(first, last), strict=True))
        return outputs["frame"] if "frame" in outputs else (first + last) / 2 + outputs["residual"]

    def _tensor(self, image: Image) -> Tensor:
        return torch.from_numpy(to_tensor(image)).to(self._device)
