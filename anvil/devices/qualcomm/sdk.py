"""The user's QAIRT SDK, which has all that runs on the phone."""

import os
import re
from pathlib import Path

from anvil.devices.qualcomm.htp import qairt_version

RUNNER, VIEWER = "qnn-net-run", "qnn-profile-viewer"


def sdk_root() -> Path | None:
    """The SDK's own envsetup.sh sets both."""
    named = os.environ.get("QAIRT_SDK_ROOT") or os.environ.get("QNN_SDK_ROOT")
    return Path(named).expanduser().absolute() if named else None


def sdk_version(root: Path) -> str | None:
    notes = root / "sdk.yaml"
    text = notes.read_text(errors="replace") if notes.is_file() else ""
    found = re.search(r"(?m)^version:\s*\W?(\d+\.\d+\.\d+)", text)
    return found[1] if found else None


def phone_files(root: Path, architecture: int) -> list[Path]:
    libraries = "libQnnHtp.so", f"libQnnHtpV{architecture}Stub.so", "libQnnSystem.so"
    return [
        *(root / "bin/aarch64-android" / name for name in (RUNNER, VIEWER)),
        *(root / "lib/aarch64-android" / name for name in libraries),
        root / f"lib/hexagon-v{architecture}/unsigned/libQnnHtpV{architecture}Skel.so",
    ]


def sdk_refusal(architecture: int | None) -> str | None:
    root, needed = sdk_root(), qairt_version()
    advice = f"Unpack Qualcomm's QAIRT SDK {needed} or newer, and set QAIRT_SDK_ROOT to its folder"
    if root is None:
        return f"there is no SDK. {advice}"
    version = sdk_version(root)
    if version is None:
        return f"{root} is no SDK, having no sdk.yaml with a version. {advice}"
    if [*map(int, version.split("."))] < [*map(int, needed.split("."))]:
        return f"the SDK is too old: {version} cannot load what {needed} compiles. {advice}"
    files = phone_files(root, architecture) if architecture else []
    missing = [file for file in files if not file.is_file()]
    return f"the SDK lacks {missing[0]}. {advice}" if missing else None
