"""What is here to run on, and the next step for what is not."""

from dataclasses import dataclass, field
from typing import ClassVar

from anvil.devices import DEVICES, PHONES, SIMULATORS
from anvil.devices.android import adb
from anvil.devices.android.handset import identify, take_readings
from anvil.devices.base import Device, Engine, Readings
from anvil.errors import AnvilError
from anvil.graphs.program import Program, Samples


@dataclass(frozen=True)
class Listing:
    name: str
    """As `--device` takes it, or the bare serial of a phone that no device drives."""
    device: Device
    refusal: str | None
    """Why it cannot be used, with the next step. None if it is ready."""
    hardware: str = ""
    soc: str = ""
    readings: Readings = field(default_factory=Readings)
    memory_gb: float | None = None


class _Undriven(Device):
    """A phone that has not said what it is, or that has an NPU of another make."""

    takes_onnx = False
    precisions: ClassVar = {}

    def __init__(self, serial: str, reason: str) -> None:
        self.name, self._reason = serial, reason

    def refusal(self) -> str:
        return self._reason

    def runtime(self) -> str:
        return ""

    def open(self, program: Program, precision: str, samples: Samples | None = None) -> Engine:
        raise AnvilError(f"{self.name} cannot be used: {self._reason}.")


def list_devices() -> list[Listing]:
    simulators = [simulator("") for simulator in SIMULATORS.values()]
    return [*map(_listing, [*reversed(DEVICES.values()), *simulators]), *_phones()]


def _listing(device: Device) -> Listing:
    refusal = device.refusal()
    return Listing(device.name, device, refusal, "" if refusal else device.runtime(), device.soc)


def _phones() -> list[Listing]:
    try:
        listings, trouble = [_phone(phone) for phone in adb.attached()], None
    except AnvilError as error:
        listings, trouble = [], str(error).removesuffix(".")
    for kind in PHONES.values():
        if not any(isinstance(listing.device, kind) for listing in listings):
            absent = kind()
            first, *then = filter(None, [trouble or absent.absence(), absent.refusal()])
            listings.append(Listing(absent.name, absent, ". Also, ".join([first, *then])))
    return listings


def _phone(phone: adb.Attached) -> Listing:
    if phone.refusal:
        return _listing(_Undriven(phone.serial, phone.refusal))
    try:
        handset, readings = identify(phone.serial), take_readings(phone.serial)
    except AnvilError as error:
        return _listing(_Undriven(phone.serial, str(error).removesuffix(".")))
    device: Device = _Undriven(phone.serial, "its SoC is neither a Snapdragon nor MediaTek's")
    for kind in PHONES.values():
        if kind.drives(handset.soc):
            device = kind(handset.serial, handset.soc, handset)
    facts = handset.title, handset.soc, readings, handset.memory_gb
    return Listing(device.name, device, device.refusal(), *facts)
