"""Where a network runs."""

from collections.abc import Callable, Iterable

from anvil.devices.android.phone import Phone
from anvil.devices.base import Device
from anvil.devices.cpu import Cpu
from anvil.devices.cuda import Cuda
from anvil.devices.mediatek.apu import ApuSimulator
from anvil.devices.mediatek.phone import ApuPhone
from anvil.devices.qualcomm.htp import HtpSimulator
from anvil.devices.qualcomm.phone import HtpPhone
from anvil.errors import AnvilError, unknown_name
from anvil.models.networks import Network
from anvil.quantisation.schemes import family

CPU: Device = Cpu()
DEVICES: dict[str, Device] = {device.name: device for device in (Cuda(), CPU)}
"""This machine's own, in the order that `auto` tries them."""
SIMULATORS: dict[str, Callable[[str], Device]] = {
    HtpSimulator.name: HtpSimulator,
    ApuSimulator.name: ApuSimulator,
}
"""Each takes the SoC."""
PHONES: dict[str, type[Phone]] = {HtpPhone.kind: HtpPhone, ApuPhone.kind: ApuPhone}


def device_name(text: str) -> str:
    """In lower case, but for a phone's serial."""
    kind, _, serial = text.strip().partition(":")
    return f"{kind.lower()}:{serial}" if serial else kind.lower()


def describe_device(name: str, soc: str | None = None) -> Device:
    """The device of that name, whether or not it is here. `soc` is for those that have one."""
    kind, _, serial = device_name(name).partition(":")
    soc = (soc or "").strip().upper()
    if kind in PHONES:
        return PHONES[kind](serial, soc)
    if kind in SIMULATORS and not serial:
        return SIMULATORS[kind](soc)
    if kind in DEVICES and not serial:
        return DEVICES[kind]
    raise unknown_name("device", name, ["auto", *DEVICES, *SIMULATORS, *PHONES])


def find_device(name: str, soc: str | None = None) -> Device:
    """That device, once it is known to work here."""
    if name == "auto":
        return next(device for device in DEVICES.values() if device.refusal() is None)
    device = describe_device(name, soc).located()
    if reason := device.refusal():
        raise AnvilError(f"The device {name} cannot be used: {reason}.")
    return device


def passed_over(names: Iterable[str]) -> list[str]:
    """If `auto` is among these names: a notice for each device that is here, but does not work."""
    if "auto" not in map(device_name, names):
        return []
    return [
        f"{find_device('auto').name} is used, because {device.name} cannot be: {reason}."
        for device in DEVICES.values()
        if device.is_present() and (reason := device.refusal())
    ]


def placement(device: Device, precision: str, network: Network) -> Device:
    """Where it really runs: INT8 and ONNX files asked of a GPU run on the CPU.

    What an NPU cannot run is refused instead.
    """
    if reason := device.precision_refusal(precision) or device.network_refusal(network):
        raise AnvilError(f"{device.name} cannot run {network.name} in {precision}: {reason}.")
    can_run = family(precision) in device.precisions and (network.builder or device.takes_onnx)
    return device if can_run else CPU
