"""The list of devices on the Devices page."""

from anvil.devices.inventory import list_devices
from evaluation.ui import blocks


def show() -> None:
    lines = [f"{item.name}: {item.refusal or item.hardware}" for item in list_devices()]
    blocks.say("inventory", lines)
