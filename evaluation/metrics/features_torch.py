"""Features on a torch device. Only 8-bit frames go there, and only sums come back."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor

from anvil.devices.torch_engine import alone_on
from anvil.graphs.program import Program
from anvil.images import Image


def on_device(
    program: Program, device_name: str
) -> tuple[Callable[[Image], list[Tensor]], Callable[[], AbstractContextManager[None]]]:
    """Return what embeds a frame, and what must be held meanwhile."""
    device, module = torch.device(device_name), program.build()
    assert isinstance(module, torch.nn.Module)
    module.to(device)

    def embed(image: Image) -> list[Tensor]:
        pixels = torch.tensor(image, device=device).permute(2, 0, 1)[None].float() / 255
        return [layer[0] for layer in module(pixels)]

    return embed, partial(alone_on, device)
