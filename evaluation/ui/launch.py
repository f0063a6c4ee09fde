"""`anvil-eval app`."""

import runpy
import tomllib
from typing import Any

from evaluation.layout import APP_FOLDER
from evaluation.workspace import Workspace


def launch(port: int | None, open_browser: bool) -> None:
    Workspace()  # an unusable workspace is one line here, not a broken page
    # Streamlit looks for settings beside the launched script, which here is the console command.
    settings = _dotted(tomllib.loads((APP_FOLDER / ".streamlit" / "config.toml").read_text()))
    if port:
        settings["server.port"] = port
    if not open_browser:
        settings["server.headless"] = True
    runpy.run_path(str(APP_FOLDER / "app.py"))["app"].run(config=settings)


def _dotted(table: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in table.items():
        key = prefix + name
        flat |= _dotted(value, f"{key}.") if isinstance(value, dict) else {key: value}
    return flat
