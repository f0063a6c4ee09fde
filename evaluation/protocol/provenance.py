"""The software and the machine that a run was made with."""

import platform
from importlib.metadata import version

from anvil.system.distribution import release
from anvil.system.machine import processor, usable_cores
from evaluation.protocol import PROTOCOL_VERSION

_PACKAGES = (
    "torch",
    "ncnn",
    "onnxruntime",
    "av",
    "opencv-python-headless",
    "numpy",
    "lpips",
)


def provenance() -> dict[str, str]:
    return {
        "protocol": str(PROTOCOL_VERSION),
        "processor": f"{processor()}, {usable_cores()} cores",
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
        "anvil-eval": release(),
        **{package: version(package) for package in _PACKAGES},
    }
