"""Where a network runs."""

from anvil.devices.base import Device
from anvil.devices.cpu import Cpu
from anvil.devices.cuda import Cuda
from anvil.errors import AnvilError, unknown_name
from anvil.networks import Network
from anvil.precisions import family

CPU: Device = Cpu()
DEVICES: dict[str, Device] = {device.name: device for device in (Cuda(), CPU)}
"""In the order that `auto` tries them."""


def find_device(name: str, soc: str | None = None) -> Device:
    """The device of that name, once it is known to work here. `soc` is for those that have one."""
    if name == "auto":
        return next(device for device in DEVICES.values() if device.refusal() is None)
    if name not in DEVICES:
        raise unknown_name("device", name, ["auto", *DEVICES])
    if reason := DEVICES[name].refusal():
        raise AnvilError(f"The device {name} cannot be used: {reason}.")
    return DEVICES[name]


def placement(device: Device, precision: str, network: Network) -> Device:
    """Where it really runs: INT8 and ONNX files asked of a GPU run on the CPU."""
    can_run = family(precision) in device.precisions and (network.builder or device.takes_onnx)
    return device if can_run else CPU
