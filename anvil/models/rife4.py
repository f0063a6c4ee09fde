"""RIFE 4.25 and 4.26: five stages over the frames and their learned features."""

import torch
from torch import Tensor, nn
from torch.nn.functional import leaky_relu

from anvil.models.layers import Model, deconv, mix, resize, scale, warp_pair

SLOPE = 0.2


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.cnn0 = nn.Conv2d(3, 16, 3, 2, 1)
        self.cnn1 = nn.Conv2d(16, 16, 3, 1, 1)
        self.cnn2 = nn.Conv2d(16, 16, 3, 1, 1)
        self.cnn3 = deconv(16, 4)

    def forward(self, x: Tensor) -> Tensor:
        for conv in (self.cnn0, self.cnn1, self.cnn2):
            x = leaky_relu(conv(x), SLOPE)
        return self.cnn3(x)


class GatedConv(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(width, width, 3, 1, 1)
        self.beta = nn.Parameter(torch.ones(1, width, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(self.conv(x) * self.beta + x, SLOPE)


def _halve(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.LeakyReLU(SLOPE))


class Stage(nn.Module):
    def __init__(self, inputs: int, width: int, shrink: int) -> None:
        super().__init__()
        self.shrink = shrink
        self.conv0 = nn.Sequential(_halve(inputs, width // 2), _halve(width // 2, width))
        self.convblock = nn.Sequential(*(GatedConv(width) for _ in range(8)))
        self.lastconv = nn.Sequential(deconv(width, 52), nn.PixelShuffle(2))

    def forward(self, parts: list[Tensor], flow: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        factor = 1 / self.shrink
        small = [resize(part, factor) for part in parts]
        if flow is not None:
            small.append(scale(resize(flow, factor), factor))
        x = self.lastconv(self.convblock(self.conv0(torch.cat(small, 1))))
        x = resize(x, self.shrink)
        return scale(x[:, 0:4], self.shrink), x[:, 4:5], x[:, 5:13]


class Rife4(Model):
    def __init__(self) -> None:
        super().__init__()
        self.block0 = Stage(15, 192, 16)
        self.block1 = Stage(28, 128, 8)
        self.block2 = Stage(28, 96, 4)
        self.block3 = Stage(28, 64, 2)
        self.block4 = Stage(28, 32, 1)
        self.encode = Encoder()

    def forward(
        self, first: Tensor, last: Tensor, time: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        if time is None:
            time = torch.full_like(first[:, :1], 0.5)
        encoded = self.encode(first), self.encode(last)
        flow, logit, features = self.block0([first, last, *encoded, time], None)
        for stage in (self.block1, self.block2, self.block3, self.block4):
            warped = *warp_pair(first, last, flow), *warp_pair(*encoded, flow)
            step, logit, features = stage([*warped, time, logit, features], flow)
            flow = flow + step
        mask = torch.sigmoid(logit)
        return mix(mask, *warp_pair(first, last, flow)), flow, mask
