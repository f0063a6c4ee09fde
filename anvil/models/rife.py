"""RIFE HDv3 (release 3.6): three coarse-to-fine stages, each run in both directions."""

import torch
from torch import Tensor, nn

from anvil.models.layers import Model, conv_prelu, deconv, mix, resize, scale, warp_pair

WIDTH = 90


def _two_convs() -> nn.Sequential:
    return nn.Sequential(conv_prelu(WIDTH, WIDTH), conv_prelu(WIDTH, WIDTH))


def _head(outputs: int) -> nn.Sequential:
    half = WIDTH // 2
    return nn.Sequential(deconv(WIDTH, half), nn.PReLU(half), deconv(half, outputs))


def _swap(flow: Tensor) -> Tensor:
    return torch.cat([flow[:, 2:4], flow[:, 0:2]], 1)


class Stage(nn.Module):
    def __init__(self, shrink: int) -> None:
        super().__init__()
        self.shrink = shrink
        self.conv0 = nn.Sequential(conv_prelu(11, WIDTH // 2, 2), conv_prelu(WIDTH // 2, WIDTH, 2))
        self.convblock0 = _two_convs()
        self.convblock1 = _two_convs()
        self.convblock2 = _two_convs()
        self.convblock3 = _two_convs()
        self.conv1 = _head(4)
        self.conv2 = _head(1)

    def forward(
        self, first: Tensor, last: Tensor, logit: Tensor, flow: Tensor
    ) -> tuple[Tensor, Tensor]:
        factor = 1 / self.shrink
        small = [resize(part, factor) for part in (first, last, logit)]
        x = self.conv0(torch.cat([*small, scale(resize(flow, factor), factor)], 1))
        for group in (self.convblock0, self.convblock1, self.convblock2, self.convblock3):
            x = group(x) + x
        flow_step = scale(resize(self.conv1(x), self.shrink), self.shrink)
        return flow_step, resize(self.conv2(x), self.shrink)


class RifeHDv3(Model):
    def __init__(self) -> None:
        super().__init__()
        self.block0 = Stage(4)
        self.block1 = Stage(2)
        self.block2 = Stage(1)

    def forward(self, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logit = torch.zeros_like(first[:, :1])
        flow = logit.repeat(1, 4, 1, 1)
        warped = first, last
        for stage in (self.block0, self.block1, self.block2):
            flow_ahead, logit_ahead = stage(warped[0], warped[1], logit, flow)
            flow_back, logit_back = stage(warped[1], warped[0], -logit, _swap(flow))
            flow = flow + (flow_ahead + _swap(flow_back)) * 0.5
            logit = logit + (logit_ahead - logit_back) * 0.5
            warped = warp_pair(first, last, flow)
        mask = torch.sigmoid(logit)
        return mix(mask, *warped), flow, mask
