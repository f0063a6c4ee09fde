"""The devices that are available here, and what to do about each that is not."""

from dataclasses import dataclass, field
from typing import ClassVar

from anvil.devices import devices_of
from anvil.devices.android import adb
from anvil.devices.android.handset import identify, take_readings
from anvil.devices.base import Device, Engine, Readings
from anvil.errors import AnvilError, one_line
from anvil.graphs.program import Program, Samples


@dataclass(frozen=True)
class Listing:
    name: str
    """The device's name, or the bare serial of a phone that no device supports."""
    device: Device
    refusal: str | None
    """Why it cannot be used, with the next step. None if it is ready."""
    hardware: str = ""
    soc: str = ""
    readings: Readings = field(default_factory=Readings)
    memory_gb: float | None = None


class _UnusablePhone(Device):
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
    return [*map(_listing, devices_of("local") + devices_of("simulator")), *_phones()]


def _listing(device: Device) -> Listing:
    refusal = device.refusal()
    return Listing(device.name, device, refusal, "" if refusal else device.runtime(), device.soc)


def _phones() -> list[Listing]:
    try:
        listings, trouble = [_phone(phone) for phone in adb.attached()], None
    except AnvilError as error:
        listings, trouble = [], one_line(error).removesuffix(".")
    for absent in devices_of("phone"):
        if not any(isinstance(listing.device, type(absent)) for listing in listings):
            first, *then = filter(None, [trouble or absent.absence(), absent.refusal()])
            listings.append(Listing(absent.name, absent, ". Also, ".join([first, *then])))
    return listings


def _phone(phone: adb.Attached) -> Listing:
    if phone.refusal:
        return _listing(_UnusablePhone(phone.serial, phone.refusal))
    try:
        handset, readings = identify(phone.serial), take_readings(phone.serial)
    except AnvilError as error:
        return _listing(_UnusablePhone(phone.serial, one_line(error).removesuffix(".")))
    device: Device = _UnusablePhone(phone.serial, "its SoC is neither a Snapdragon nor MediaTek's")
    for kind in devices_of("phone"):
        if kind.drives(handset.soc):
            device = type(kind)(handset.serial, handset.soc, handset)
    facts = handset.title, handset.soc, readings, handset.memory_gb
    return Listing(device.name, device, device.refusal(), *facts)
