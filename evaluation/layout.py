"""Where things are: the files that ship with the product, and the user's workspace."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_data_path

_PACKAGE = Path(__file__).parent
APP_FOLDER = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
"""Holds app.py, pages/ and datasets/: the checkout, or the wheel's copy of them."""


def workspace_folder() -> Path:
    return Path(os.environ.get("ANVIL_EVAL_HOME") or user_data_path("anvil-eval")).expanduser()


@cache
def catalogue(name: str) -> dict[str, Any]:
    return tomllib.loads((APP_FOLDER / "datasets" / f"{name}.toml").read_text(encoding="utf-8"))
