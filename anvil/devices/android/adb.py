"""Running `adb`. Its exit status is unreliable, so its output is always checked too."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from uuid import uuid4

from anvil.devices.isolation import last_lines
from anvil.errors import AnvilError
from anvil.messages import option

QUICK_S = 20
_NEXT_STEPS = {
    "unauthorized": "is unauthorised. Unlock it and accept the USB debugging prompt",
    "authorizing": "is still authorising. Unlock it and accept the USB debugging prompt",
    "connecting": "is still connecting. Try again in a moment",
    "offline": "is offline. Plug it in again, or run: adb reconnect offline",
    "no permissions": "may not be used by this account. Install Android's udev rules, and plug "
    "it in again",
}
_LOST = r"device .*not found|device offline|no devices|unauthorized|closed|protocol fault|EOF"


@dataclass(frozen=True)
class Attached:
    serial: str
    state: str

    @property
    def refusal(self) -> str | None:
        if self.state == "device":
            return None
        step = _NEXT_STEPS.get(self.state, f"is in {self.state} mode. Start Android on it")
        return f"the phone {self.serial} {step}"


def time_limit_s() -> float:
    """Return how many seconds one transfer, or one run on the phone, may take."""
    text = os.environ.get("ANVIL_EVAL_PHONE_TIMEOUT") or "300"
    if not re.fullmatch(r"[1-9]\d{0,5}", text):
        raise AnvilError(f"ANVIL_EVAL_PHONE_TIMEOUT is '{text}', not a whole number of seconds.")
    return int(text)


def executable() -> str | None:
    return shutil.which(os.environ.get("ANVIL_EVAL_ADB") or "adb")


def attached() -> list[Attached]:
    status, text = _adb("devices", timeout_s=QUICK_S)
    _, header, listed = text.partition("List of devices attached")
    if status or not header:
        server = os.environ.get("ADB_SERVER_SOCKET", "this machine")
        raise AnvilError(f"The adb server on {server} cannot be reached. {last_lines(text)}")
    return [Attached(*row) for row in re.findall(r"(?m)^([^\t\n]+)\t(no permissions|\w+)", listed)]


def is_address(serial: str) -> bool:
    return bool(re.fullmatch(r"[\w\[][\w.:\[\]-]*:\d{1,5}", serial))


def connect(address: str) -> None:
    if not is_address(address):
        raise AnvilError(f"'{address}' is not a phone's address, such as 192.168.1.20:5555.")
    _, text = _adb("connect", address, timeout_s=QUICK_S)
    if not re.search(r"(?m)^(already )?connected to", text):
        raise AnvilError(
            f"adb cannot connect to {address}. Turn on wireless debugging there, and pair it once "
            f"with adb pair. {last_lines(text)}"
        )


def shell(serial: str, script: str, timeout_s: float) -> tuple[int, str]:
    """Run a script, built with `command`, and return its status and all its output."""
    marker = f"__END_{uuid4().hex}"
    wrapped = f"( {script} ) 2>&1; printf '\\n{marker}:%d\\n' $?"
    _, text = _adb("-s", serial, "shell", wrapped, timeout_s=timeout_s)
    output, has_ended, status = text.rpartition(f"\n{marker}:")
    if not (has_ended and status.strip().isdigit()):
        raise _lost(serial)
    return int(status), output


def command(*words: object) -> str:
    return shlex.join(map(str, words))


def transfer(serial: str, direction: str, *paths: object) -> None:
    """Copy files to or from the phone. `direction` is `push` or `pull`."""
    status, text = _adb("-s", serial, direction, *map(str, paths), timeout_s=time_limit_s())
    if direction == "push":
        refuse_if_full(serial, text)
    if status and re.search(_LOST, text):
        raise _lost(serial)
    if status:
        raise AnvilError(f"adb {direction} failed on the phone {serial}. {last_lines(text)}")


def refuse_if_full(serial: str, output: str) -> None:
    if "No space left on device" in output:
        raise full(serial)


def full(serial: str) -> AnvilError:
    advice = f"Free some, or use {option('crop')}"
    return AnvilError(f"The storage of the phone {serial} is full. {advice}.")


def _lost(serial: str) -> AnvilError:
    return AnvilError(f"The connection to the phone {serial} was lost. Connect it again.")


def _adb(*arguments: str, timeout_s: float) -> tuple[int, str]:
    program = executable()
    if program is None:
        raise AnvilError(
            "adb is not installed. Install Android's platform tools, and put adb on the PATH or "
            "name it in ANVIL_EVAL_ADB."
        )
    try:
        done = subprocess.run(
            [program, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=timeout_s,
            encoding="utf-8",
            errors="replace",
        )
    except subprocess.TimeoutExpired as error:
        who = f"The phone {arguments[1]}" if arguments[0] == "-s" else "adb"
        raise AnvilError(f"{who} gave no answer in {timeout_s:.0f} s. Reconnect it.") from error
    except OSError as error:
        raise AnvilError(f"{program} cannot be started ({error.strerror}).") from error
    return done.returncode, done.stdout
