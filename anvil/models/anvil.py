"""ANVIL: a plain U-Net that predicts a residual over the mean of two prealigned frames."""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from anvil.models.layers import Model
from anvil.models.networks import CONCAT, UNFOLDED


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.bn1: nn.BatchNorm2d | nn.Identity = nn.BatchNorm2d(width)
        self.conv2 = nn.Conv2d(width, width, 3, padding=1)
        self.bn2: nn.BatchNorm2d | nn.Identity = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        inner = torch.relu(self.bn1(self.conv1(x)))
        return torch.relu(self.bn2(self.conv2(inner)) + x)

    def fold_batch_norm(self) -> None:
        if isinstance(self.bn1, nn.BatchNorm2d) and isinstance(self.bn2, nn.BatchNorm2d):
            self.conv1, self.bn1 = fuse_conv_bn_eval(self.conv1, self.bn1), nn.Identity()
            self.conv2, self.bn2 = fuse_conv_bn_eval(self.conv2, self.bn2), nn.Identity()


def _blocks(width: int, count: int) -> nn.Sequential:
    return nn.Sequential(*(Block(width) for _ in range(count)))


def _conv_relu(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU())


class Anvil(Model):
    def __init__(self, widths: tuple[int, ...], depths: tuple[int, ...], bottleneck: int) -> None:
        super().__init__()
        steps = list(zip(widths, (*widths[1:], widths[-1]), strict=True))
        self.intro = _conv_relu(6, widths[0])
        self.encoders = nn.ModuleList(map(_blocks, widths, depths))
        self.downs = nn.ModuleList(_conv_relu(fine, coarse, 2) for fine, coarse in steps)
        self.bottleneck = _blocks(widths[-1], bottleneck)
        self.ups = nn.ModuleList(
            nn.ConvTranspose2d(coarse, fine, 2, 2) for fine, coarse in reversed(steps)
        )
        self.decoders = nn.ModuleList(_blocks(width, 1) for width in reversed(widths))
        self.out_conv = nn.Conv2d(widths[0], 3, 1)
        self.joins: nn.ModuleList | None = None

    def forward(self, first: Tensor, last: Tensor) -> tuple[Tensor]:
        x = self.intro(torch.cat([first, last], 1))
        skips = []
        for encoder, down in zip(self.encoders, self.downs, strict=True):
            skips.append(encoder(x))
            x = down(skips[-1])
        x = self.bottleneck(x)
        for level, (up, decoder) in enumerate(zip(self.ups, self.decoders, strict=True)):
            x, skip = up(x), skips.pop()
            x = decoder(self.joins[level](torch.cat([x, skip], 1)) if self.joins else x + skip)
        return (self.out_conv(x),)

    def for_inference(self, form: str | None = None) -> Model:
        self.eval()
        if form != UNFOLDED:
            for block in [module for module in self.modules() if isinstance(module, Block)]:
                block.fold_batch_norm()
        if form == CONCAT:
            widths = [up.out_channels for up in self.ups if isinstance(up, nn.ConvTranspose2d)]
            self.joins = nn.ModuleList(map(_adding_join, widths))
        return super().for_inference()


def _adding_join(width: int) -> nn.Conv2d:
    """Return a 1x1 convolution that adds its input's halves, at a concatenated skip's cost."""
    join = nn.Conv2d(2 * width, width, 1, bias=False)
    join.weight.data = torch.eye(width).repeat(1, 2)[..., None, None]
    return join


def small() -> Anvil:
    return Anvil((16, 32, 64, 64), (1, 1, 1, 2), 4)


def medium() -> Anvil:
    return Anvil((16, 32, 96, 96), (1, 1, 2, 2), 8)
