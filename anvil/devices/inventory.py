"""What is here to run on, and the next step for what is not."""

from dataclasses import dataclass, field

from anvil.devices import DEVICES
from anvil.devices.base import Device, Readings


@dataclass(frozen=True)
class Listing:
    name: str
    """As `--device` takes it."""
    device: Device
    refusal: str | None
    """Why it cannot be used, with the next step. None if it is ready."""
    hardware: str = ""
    readings: Readings = field(default_factory=Readings)


def list_devices() -> list[Listing]:
    listings = []
    for name, device in DEVICES.items():
        refusal = device.refusal()
        listings.append(Listing(name, device, refusal, "" if refusal else device.runtime()))
    return listings
