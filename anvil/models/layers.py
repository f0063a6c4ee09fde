"""Pieces that the flow networks share."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Model(nn.Module):
    def for_inference(self, form: str | None = None) -> "Model":
        """Prepare the network for a device, optionally in another form of the same function."""
        return self.eval().requires_grad_(False)


def conv_prelu(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.PReLU(outputs))


def deconv(inputs: int, outputs: int) -> nn.ConvTranspose2d:
    return nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)


def resize(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return functional.interpolate(x, scale_factor=factor, mode="bilinear", align_corners=False)


def scale(x: Tensor, factor: float) -> Tensor:
    """Multiply, leaving no operator in the graph (and so no INT8 rounding) for a factor of 1."""
    return x if factor == 1 else x * factor


def warp(image: Tensor, flow: Tensor) -> Tensor:
    """Sample `image` at each pixel's position plus `flow` (x, y), in pixels.

    Note [Sampling coordinates]: half precision cannot tell pixel 2,049 from 2,048, and 8 bits give
    only 256 positions. Coordinates therefore stay FP32 at every precision; the flow does not.
    """
    columns = torch.arange(flow.shape[3], device=flow.device, dtype=torch.float32)
    rows = torch.arange(flow.shape[2], device=flow.device, dtype=torch.float32)
    per_column, per_row = 2 / columns[-1], 2 / rows[-1]
    x = flow[:, 0:1].float() * per_column + (columns * per_column - 1)
    y = flow[:, 1:2].float() * per_row + (rows * per_row - 1)[:, None]
    grid = torch.cat([x, y], 1).permute(0, 2, 3, 1)
    sampled = functional.grid_sample(
        image.float(), grid, mode="bilinear", padding_mode="border", align_corners=True
    )
    return sampled.to(image.dtype)


def warp_pair(first: Tensor, last: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
    """Warp both inputs to the wanted frame's time with a four-channel flow."""
    return warp(first, flow[:, 0:2]), warp(last, flow[:, 2:4])


def mix(mask: Tensor, first: Tensor, last: Tensor) -> Tensor:
    return mask * first + (1 - mask) * last
