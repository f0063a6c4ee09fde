"""The software and the machine that a run was made with."""

import platform
from functools import cache
from importlib.metadata import version

from anvil.system.code import fingerprint
from anvil.system.distribution import release
from anvil.system.machine import processor, usable_cores
from evaluation.protocol import PROTOCOL_VERSION

_version = cache(version)  # each look takes milliseconds
_PACKAGES = (
    "torch",
    "numba",
    "onnxruntime",
    "av",
    "opencv-python-headless",
    "numpy",
    "lpips",
)


def code_hash() -> str:
    """A short hash of all our code that makes or scores frames."""
    return fingerprint("anvil", "evaluation.metrics")[:12]


def machine() -> str:
    return f"{processor()}, {usable_cores()} cores"


def provenance() -> dict[str, str]:
    return {
        "protocol": str(PROTOCOL_VERSION),
        "processor": machine(),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "anvil-eval": release(),
        "code": code_hash(),
        **{package: _version(package) for package in _PACKAGES},
    }
