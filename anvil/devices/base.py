"""What every device offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Final, Literal

from anvil.errors import AnvilError
from anvil.graphs.program import Program, Samples, Tensors
from anvil.models.networks import Network
from anvil.quantisation.schemes import family, parse_scheme

Qualifier = Literal["", "emulated", "simulated", "stand-in"]
NATIVE: Final = "native"
SIMULATED: Final = "simulated"
STAND_IN: Final = "stand-in"


@dataclass(frozen=True)
class Arithmetic:
    """How a device computes in one precision."""

    label: str
    explanation: str
    is_timed: bool = True
    """False where the time taken here says nothing about real hardware."""
    is_calibrated: bool = False
    qualifier: Qualifier = ""
    """The word that must be shown with its scores if no real hardware computed them."""

    @property
    def is_native(self) -> bool:
        """Whether it is this machine's own floating point, which needs no explanation."""
        return self.label == NATIVE


_MIXED = Arithmetic(
    "W8A8 + emulated FP16",
    "A mixed precision is INT8 with some layers in emulated FP16. It has scores but no time.",
    is_timed=False,
    is_calibrated=True,
    qualifier="emulated",
)
_PARTLY_QUANTISED = Arithmetic(
    "partly W8A8",
    "An int8:only scheme quantises some layers and leaves the rest in FP32. It has no time.",
    is_timed=False,
    is_calibrated=True,
)


@dataclass(frozen=True)
class Readings:
    """A phone's state. A value is None if the device does not report it."""

    temperature_c: float | None = None
    battery_percent: float | None = None


class Engine(ABC):
    """A program that is ready to run on a device. Several threads may call it at once."""

    def __init__(self) -> None:
        self.details: dict[str, Any] = {}
        """What is recorded with the scores."""
        self.limits: dict[str, tuple[float, float]] = {}
        """The lowest and highest value that each output can take, if it is quantised."""

    @abstractmethod
    def run(self, inputs: Tensors) -> tuple[Tensors, float]:
        """Return the outputs in float32, and the milliseconds that the program alone took."""

    def run_batch(self, batch: list[Tensors]) -> Iterator[tuple[Tensors, float]]:
        """Yield the results in order, including those that were finished before a fault."""
        return map(self.run, batch)

    def time(self, inputs: Tensors, count: int) -> list[float]:
        """Return the milliseconds of each of `count` runs, back to back."""
        return [self.run(inputs)[1] for _ in range(count)]


class Device(ABC):
    name: str
    precisions: ClassVar[dict[str, Arithmetic]]
    takes_onnx: bool
    is_phone = False
    """Only a phone's time can say whether a network fits a phone."""
    is_local = True
    """False for an NPU or its simulator, whose scores are compared with this machine's FP32."""
    torch_name = ""
    """What torch calls it, if torch can compute there."""
    threads = 1
    """How many of this machine's threads each caller uses."""
    soc = ""
    socs: tuple[str, ...] = ()
    """The SoCs that it can simulate."""
    file_format, suffix = "ONNX file", ".onnx"
    """What a network is exported as."""

    def located(self) -> "Device":
        """Find the connected hardware that the name stands for, or raise `AnvilError`."""
        return self

    def is_present(self) -> bool:
        """Whether this machine seems to have one, usable or not."""
        return True

    def precision_refusal(self, precision: str) -> str | None:
        """Say why this device cannot run that precision, or return None if it can."""
        return None

    def network_refusal(self, network: Network) -> str | None:
        return None

    def can_run(self, network: Network, precision: str) -> bool:
        return family(precision) in self.precisions and bool(network.builder or self.takes_onnx)

    def expected_seconds(self, network: Network, pixels: int) -> float:
        """Estimate the wait for so many pixels. It is 0 unless it deserves a warning."""
        return 0

    def arithmetic(self, precision: str) -> Arithmetic:
        scheme = parse_scheme(precision)
        if family(precision) not in self.precisions:
            raise AnvilError(f"{self.name} has no {family(precision).upper()} arithmetic.")
        plain = self.precisions[family(precision)]
        if scheme.is_partial and scheme.is_wide:
            rest = "+ FP16" if scheme.keep else "in part"
            return replace(plain, label=f"{plain.label} {rest}", is_timed=False)
        if scheme.is_partial:
            return _MIXED if scheme.keep else _PARTLY_QUANTISED
        return plain

    def batch_size(self, size: tuple[int, int]) -> int:
        """Return how many frames of this size are best given to an engine at once."""
        return 1

    def shared_by(self, workers: int) -> "Device":
        """Return this device, set up for so many threads that each run their own networks."""
        return self

    def held(self) -> AbstractContextManager[object]:
        """Reserve the device for this process, and leave it clean at the end."""
        return nullcontext()

    def readings(self) -> Readings:
        return Readings()

    @abstractmethod
    def refusal(self) -> str | None:
        """Say why this device cannot be used here, or return None if it can."""

    @abstractmethod
    def runtime(self) -> str:
        """Name the hardware and software that scores and times depend on."""

    @abstractmethod
    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine: ...
