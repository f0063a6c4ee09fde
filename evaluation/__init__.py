"""Judges frames: sources, metrics, the runner, the workspace, statistics and exports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from anvil.errors import AnvilError

if TYPE_CHECKING:
    from evaluation.api import Run, evaluate
    from evaluation.conversion.convert import interpolate
    from evaluation.training.api import train

__all__ = ["AnvilError", "Run", "evaluate", "interpolate", "train"]
_MODULES = {
    "Run": "api",
    "evaluate": "api",
    "interpolate": "conversion.convert",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    # Import on first use, so that `anvil-eval --help` need not load pandas and ONNX Runtime.
    if name in _MODULES:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
