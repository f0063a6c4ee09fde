"""The registry of devices. `--help` reads it, so a device's class is imported only on first use."""

import pkgutil
from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from anvil.errors import AnvilError, unknown_name
from anvil.models.networks import Network

Role = Literal["local", "simulator", "phone"]
"""A simulator's class takes the SoC, a phone's the serial and the SoC, and a local one nothing."""
DEVICE_KINDS: dict[str, tuple[Role, str]] = {
    "cpu": ("local", "anvil.devices.cpu:Cpu"),
    "cuda": ("local", "anvil.devices.cuda:Cuda"),
    "htp-sim": ("simulator", "anvil.devices.qualcomm.htp:HtpSimulator"),
    "htp": ("phone", "anvil.devices.qualcomm.phone:HtpPhone"),
    "apu-sim": ("simulator", "anvil.devices.mediatek.apu:ApuSimulator"),
    "apu": ("phone", "anvil.devices.mediatek.phone:ApuPhone"),
}
"""The class describes everything else. `auto` is the last local device that works."""

if TYPE_CHECKING:
    from anvil.devices.base import Device

    CPU: Device
else:

    def __getattr__(name: str) -> Any:
        if name != "CPU":
            raise AttributeError(name)
        return describe_device("cpu")


def device_name(text: str) -> str:
    """Return the name in lower case, except for a phone's serial."""
    kind, _, serial = text.strip().partition(":")
    return f"{kind.lower()}:{serial}" if serial else kind.lower()


def describe_device(name: str, soc: str | None = None) -> "Device":
    """Return the device of that name, even if it is absent. `soc` is for those that have one."""
    kind, _, serial = device_name(name).partition(":")
    role, path = DEVICE_KINDS.get(kind, (None, ""))
    if role is None or (serial and role != "phone"):
        raise unknown_name("device", name, ["auto", *DEVICE_KINDS])
    build, soc = pkgutil.resolve_name(path), (soc or "").strip().upper()
    if role == "local":
        return _only_one(build)
    return build(serial, soc) if role == "phone" else build(soc)


_only_one = cache(lambda build: build())


def devices_of(role: Role) -> list[Any]:
    """Return one device of each kind that has this role."""
    return [describe_device(name) for name, (its, _) in DEVICE_KINDS.items() if its == role]


def find_device(name: str, soc: str | None = None) -> "Device":
    """Return that device, or raise `AnvilError` if it does not work here."""
    if name == "auto":
        return next(device for device in devices_of("local")[::-1] if device.refusal() is None)
    device = describe_device(name, soc).located()
    if reason := device.refusal():
        raise AnvilError(f"The device {name} cannot be used: {reason}.")
    return device


def passed_over(names: Iterable[str]) -> list[str]:
    """If `auto` is among these names, return a notice for each device that is here but broken."""
    if "auto" not in map(device_name, names):
        return []
    return [
        f"{find_device('auto').name} is used, because {device.name} cannot be: {reason}."
        for device in devices_of("local")
        if device.is_present() and (reason := device.refusal())
    ]


def placement(device: "Device", precision: str, network: Network) -> "Device":
    """Return the device that will run it: a GPU hands INT8 and ONNX files to the CPU."""
    if reason := device.precision_refusal(precision) or device.network_refusal(network):
        raise AnvilError(f"{device.name} cannot run {network.name} in {precision}: {reason}.")
    return device if device.can_run(network, precision) else describe_device("cpu")
