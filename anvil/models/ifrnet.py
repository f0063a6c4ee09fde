"""IFRNet (the base size): one pyramid that refines flow and intermediate features together."""

import torch
from torch import Tensor, nn

from anvil.models.layers import Model, conv_prelu, deconv, mix, resize, warp_pair

SIDE = 32


def _level(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(conv_prelu(inputs, outputs, 2), conv_prelu(outputs, outputs))


class Encoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.pyramid1 = _level(3, 32)
        self.pyramid2 = _level(32, 48)
        self.pyramid3 = _level(48, 72)
        self.pyramid4 = _level(72, 96)

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = []
        for level in (self.pyramid1, self.pyramid2, self.pyramid3, self.pyramid4):
            x = level(x)
            levels.append(x)
        return levels


class SideBlock(nn.Module):
    """A residual block in which two of the five convolutions see only the last channels."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.kept = width - SIDE
        self.conv1 = conv_prelu(width, width)
        self.conv2 = conv_prelu(SIDE, SIDE)
        self.conv3 = conv_prelu(width, width)
        self.conv4 = conv_prelu(SIDE, SIDE)
        self.conv5 = nn.Conv2d(width, width, 3, padding=1)
        self.prelu = nn.PReLU(width)

    def forward(self, x: Tensor) -> Tensor:
        inner = x
        for whole, side in ((self.conv1, self.conv2), (self.conv3, self.conv4)):
            inner = whole(inner)
            inner = torch.cat([inner[:, : self.kept], side(inner[:, self.kept :])], 1)
        return self.prelu(self.conv5(inner) + x)


class Decoder(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        layers = conv_prelu(inputs, width), SideBlock(width), deconv(width, outputs)
        self.convblock = nn.Sequential(*layers)

    def forward(self, *parts: Tensor) -> tuple[Tensor, Tensor]:
        """Return the four flow channels, and the remaining ones."""
        x = self.convblock(torch.cat(parts, 1))
        return x[:, :4], x[:, 4:]


class IFRNet(Model):
    def __init__(self) -> None:
        super().__init__()
        self.t = 0.5  # when the interpolated frame falls, from the first frame (0) to the last (1)
        self.encoder = Encoder()
        self.decoder4 = Decoder(193, 192, 76)
        self.decoder3 = Decoder(220, 216, 52)
        self.decoder2 = Decoder(148, 144, 36)
        self.decoder1 = Decoder(100, 96, 8)

    def forward(self, first: Tensor, last: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # Rows first: one running FP32 sum over millions of pixels would drift.
        mean = torch.cat([first, last], 1).mean(3, keepdim=True).mean((1, 2), keepdim=True)
        first, last = first - mean, last - mean
        levels = list(zip(self.encoder(first), self.encoder(last), strict=True))
        coarsest = levels.pop()
        flow, hidden = self.decoder4(*coarsest, torch.full_like(coarsest[0][:, :1], self.t))
        for decoder in (self.decoder3, self.decoder2, self.decoder1):
            step, hidden = decoder(hidden, *warp_pair(*levels.pop(), flow), flow)
            flow = step + resize(flow, 2) * 2
        mask = torch.sigmoid(hidden[:, :1])
        frame = mix(mask, *warp_pair(first, last, flow)) + mean + hidden[:, 1:]
        return frame.clamp(0, 1), flow, mask
