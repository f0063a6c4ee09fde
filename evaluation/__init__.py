"""Judges frames: sources, metrics, the runner, the workspace, statistics and exports."""

from typing import TYPE_CHECKING, Any

from anvil.errors import AnvilError

if TYPE_CHECKING:
    from evaluation.api import Run, evaluate

__all__ = ["AnvilError", "Run", "evaluate"]


def __getattr__(name: str) -> Any:
    # On first use, so that `anvil-eval --help` need not load pandas and ONNX Runtime.
    if name in __all__:
        from evaluation import api

        return getattr(api, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
