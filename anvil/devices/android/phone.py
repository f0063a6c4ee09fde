"""An NPU in a phone that adb reaches."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from threading import Lock
from typing import ClassVar, Self

import numpy as np

from anvil.devices.android import adb
from anvil.devices.android.handset import Handset, identify, take_readings
from anvil.devices.android.phone_folder import PhoneFolder, folder_on
from anvil.devices.base import STAND_IN, Arithmetic, Readings
from anvil.devices.cpu import Cpu
from anvil.devices.deployable import Deployable
from anvil.devices.npu import Npu, NpuEngine, Raw, Size, encoded
from anvil.errors import AnvilError
from anvil.graphs.program import Program, Samples, Tensors, shape_of
from anvil.images import Floats

_BATCH_PIXELS, _LARGEST_BATCH = 9_000_000, 16
_CHECKED_AT_MOST = 8


class Phone(Npu):
    is_phone = True
    kind: ClassVar[str]
    """The device's name without the serial."""
    maker: ClassVar[str]
    soc_prefix: ClassVar[str]
    timing: ClassVar[str]
    """What the times that it reports include."""

    def __init__(self, serial: str = "", soc: str = "", handset: Handset | None = None) -> None:
        """Until `located` has found the phone, this can only describe itself and compile."""
        self.name = f"{self.kind}:{serial}" if serial else self.kind
        self.serial, self.soc, self._handset = serial, soc, handset

    @classmethod
    def drives(cls, soc: str) -> bool:
        return soc.startswith(cls.soc_prefix)

    def located(self) -> Self:
        handset = self._chosen()
        if not self.drives(handset.soc):
            soc = handset.soc or "an unnamed SoC"
            raise AnvilError(f"The phone {handset.serial} has {soc}, which is no {self.maker}.")
        if self.drives(self.soc) and self.soc != handset.soc:
            raise AnvilError(f"The phone {handset.serial} has {handset.soc}, not {self.soc}.")
        return type(self)(handset.serial, handset.soc, handset)

    def _chosen(self) -> Handset:
        phones = adb.attached()
        if adb.is_address(self.serial) and adb.Attached(self.serial, "device") not in phones:
            adb.connect(self.serial)
            phones = adb.attached()
        phones = [phone for phone in phones if self.serial in ("", phone.serial)]
        ready = [identify(phone.serial) for phone in phones if phone.refusal is None]
        ours = [handset for handset in ready if self.drives(handset.soc)]
        if len(ours) > 1:
            names = ", ".join(f"{self.kind}:{handset.serial}" for handset in ours)
            raise AnvilError(f"Several {self.maker} phones are connected. Choose from: {names}.")
        if not ours and (waiting := [phone.refusal for phone in phones if phone.refusal]):
            raise AnvilError(f"The device {self.name} cannot be used: {waiting[0]}.")
        if not ready:
            raise AnvilError(f"The device {self.name} cannot be used: {self.absence()}.")
        return (ours or ready)[0]

    def absence(self) -> str:
        which = f"the phone {self.serial} is not" if self.serial else f"no {self.maker} phone is"
        return f"{which} connected. Turn on USB debugging and plug it in, or use adb connect"

    @property
    def handset(self) -> Handset:
        if self._handset is None:
            raise AnvilError(f"The device {self.name} cannot be used: {self.absence()}.")
        return self._handset

    @property
    def folder(self) -> PhoneFolder:
        return folder_on(self.handset)

    def refusal(self) -> str | None:
        return self.compiler_refusal() or self.missing_tools()

    def hardware(self) -> str:
        return f"{self.handset.title}, {self.soc}, build {self.handset.build}"

    def arithmetic(self, precision: str) -> Arithmetic:
        plain = super().arithmetic(precision)
        if self._handset is None or self._handset.is_real:
            return plain
        return replace(plain, label=f"{plain.label} on a {STAND_IN}", qualifier=STAND_IN)

    def batch_size(self, size: Size) -> int:
        return min(max(_BATCH_PIXELS // (size[0] * size[1]), 1), _LARGEST_BATCH)

    def held(self) -> AbstractContextManager[object]:
        return self.folder.held()

    def readings(self) -> Readings:
        return take_readings(self.serial)

    def engine(self, program: Program, precision: str, samples: Samples | None) -> NpuEngine:
        return _PhoneEngine(self, program, precision, samples)

    @abstractmethod
    def missing_tools(self) -> str | None:
        """Say which vendor tools the user has yet to install, and how, or return None."""

    @abstractmethod
    def measure(self, file: Deployable, inputs: Raw, count: int) -> list[float]:
        """Return the milliseconds of each of `count` runs on the same inputs."""


class _PhoneEngine(NpuEngine):
    def __init__(
        self, phone: Phone, program: Program, precision: str, samples: Samples | None
    ) -> None:
        super().__init__(phone, program, precision, samples)
        self._phone = phone
        self._checks_left: dict[tuple[int, ...], int] = {}
        self._checking = Lock()
        self.details["timed"] = phone.timing

    def run_batch(self, batch: list[Tensors]) -> Iterator[tuple[Tensors, float]]:
        for (outputs, time_ms), inputs in zip(super().run_batch(batch), batch, strict=True):
            shape = shape_of(inputs)
            with self._checking:
                if left := self._checks_left.get(shape, _CHECKED_AT_MOST):
                    self._checks_left[shape] = 0 if self._verify(inputs, outputs) else left - 1
            yield outputs, time_ms

    def time(self, inputs: Tensors, count: int) -> list[float]:
        file = self._file_for(inputs)
        return self._phone.measure(file, encoded(file, inputs), count)

    def _verify(self, inputs: Tensors, outputs: Tensors) -> bool:
        """Raise if the outputs differ from the CPU's, as they would with a wrong layout.

        Return False if this frame proves nothing, being so flat that any layout would pass.
        """
        program, precision, samples = self._job
        name = program.outputs[0]
        exact = Cpu().open(program, "fp32").run(inputs)[0][name]
        rounded = Cpu().open(program, precision, samples).run(inputs)[0][name]
        signal = _rms(exact - exact.mean((2, 3), keepdims=True))
        allowed = 3 * _rms(rounded - exact) + signal / 4 + 1 / 510
        error = _rms(outputs[name] - exact)
        if not error <= allowed and np.isfinite(allowed):
            raise AnvilError(
                f"The output of {self._phone.name} does not match the local graph's: it is "
                f"{255 * error:.1f} levels of 255 away, and rounding explains {255 * allowed:.1f}."
                " Its layout or its arithmetic is wrong, so it is not scored."
            )
        return allowed < signal


def _rms(values: Floats) -> float:
    return float(np.sqrt(np.square(values, dtype=np.float64).mean()))
