"""What a phone tells about itself."""

import re
from dataclasses import dataclass

from anvil.devices.android import adb
from anvil.devices.base import Readings

_SKIN = 3
"""Android's type of the sensor by which a phone throttles."""


@dataclass(frozen=True)
class Handset:
    serial: str
    identity: str
    """Unlike `serial`, this is the same by cable and by Wi-Fi."""
    model: str
    soc: str
    android: str
    build: str
    memory_gb: float | None
    is_real: bool
    """False for an emulator, and for the tests' stand-in, which declares itself one."""

    @property
    def title(self) -> str:
        title = f"{self.model}, Android {self.android}"
        return title if self.is_real else f"{title} (not a real phone)"


def identify(serial: str) -> Handset:
    _, text = adb.shell(serial, "getprop; cat /proc/meminfo", adb.QUICK_S)
    facts = dict(re.findall(r"(?m)^\[(.+?)\]: \[(.+)\]", text))
    memory_kb = _number(r"MemTotal:\s*(\d+)", text)
    soc = facts.get("ro.soc.model") or facts.get("ro.board.platform", "")
    return Handset(
        serial,
        facts.get("ro.serialno", serial),
        facts.get("ro.product.model", "An unnamed phone"),
        soc.upper(),
        facts.get("ro.build.version.release", "?"),
        facts.get("ro.build.version.incremental", "?"),
        memory_kb and memory_kb / 2**20,
        "1" not in (facts.get("ro.kernel.qemu"), facts.get("ro.boot.qemu")),
    )


def take_readings(serial: str) -> Readings:
    """Read the battery level and the temperature: the skin's, or else the battery's."""
    _, text = adb.shell(serial, "dumpsys battery; dumpsys thermalservice", adb.QUICK_S)
    # The block before this one is a cache, which goes stale.
    current = text.partition("Current temperatures from HAL")[2]
    skin = _number(rf"mValue=(-?[\d.]+), mType={_SKIN},", current)
    tenths = _number(r"(?m)^\s*temperature: (-?\d+)", text)
    level = _number(r"(?m)^\s*level: (\d+)", text)
    return Readings(skin or (tenths and tenths / 10), level)


def _number(pattern: str, text: str) -> float | None:
    found = re.search(pattern, text)
    return float(found[1]) if found else None
