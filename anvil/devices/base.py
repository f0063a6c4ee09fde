"""What every device offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from anvil.images import Floats

if TYPE_CHECKING:
    import onnx
    import torch

PRECISIONS = "fp32", "fp16", "int8"
Tensors = dict[str, Floats]


@dataclass(frozen=True)
class Program:
    """A network over 1 x 3 x H x W images, built only if the device has nothing cached."""

    key: str
    """Changes whenever the module would."""
    build: Callable[[], "torch.nn.Module | onnx.ModelProto"]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class Samples:
    """A calibration's frames as a program's inputs."""

    key: str
    count: int
    feeds: Callable[[], Iterator[Tensors]]


@dataclass(frozen=True)
class Arithmetic:
    """How a device computes in one precision."""

    label: str
    explanation: str
    is_timed: bool = True
    """False where the time taken here says nothing about real hardware."""
    is_calibrated: bool = False


class Engine(ABC):
    """A program that is ready to run on a device."""

    def __init__(self) -> None:
        self.details: dict[str, Any] = {}
        """What is recorded with the scores."""
        self.limits: dict[str, tuple[float, float]] = {}
        """The lowest and highest value that each output can take, if it is quantised."""

    @abstractmethod
    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        """The outputs in float32, and the milliseconds that the program alone took."""


class Device(ABC):
    name: str
    precisions: ClassVar[dict[str, Arithmetic]]
    takes_onnx: bool

    @abstractmethod
    def refusal(self) -> str | None:
        """Why this device cannot be used here, if it cannot."""

    @abstractmethod
    def runtime(self) -> str:
        """The hardware and software that scores and times depend on."""

    @abstractmethod
    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine: ...
