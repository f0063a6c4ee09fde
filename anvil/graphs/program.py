"""What a device is asked to run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from anvil.images import Floats

if TYPE_CHECKING:
    import onnx
    import torch

Tensors = dict[str, Floats]


def shape_of(inputs: Tensors) -> tuple[int, ...]:
    """Return the shape of a program's frames. A time input differs only in its channels."""
    return next(iter(inputs.values())).shape


@dataclass(frozen=True)
class Program:
    """A network over 1 x 3 x H x W images, built only if the device has nothing cached."""

    key: str
    """This must change whenever the network would, so it includes a fingerprint of the code."""
    build: Callable[[], "torch.nn.Module | onnx.ModelProto"]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    keeps_batch_norm: bool = False
    """Stops the exporter and the runtime from folding it on their own."""
    bytes_per_pixel: int = 0
    """Roughly the most that it holds on a CPU, if that is known."""
    is_foreign: bool = False
    """Whether it is a user's own graph. See Note [Checking a translation]."""
    traced_sides: tuple[int, int] = 128, 192
    """The height and width at which a torch module is exported."""


@dataclass(frozen=True)
class Samples:
    """A calibration's frames as a program's inputs."""

    key: str
    count: int
    feeds: Callable[[], Iterator[Tensors]]
