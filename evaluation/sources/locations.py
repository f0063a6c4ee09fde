"""Where a published dataset is taken from: its home, a mirror, or a copy that the user has."""

import json
from pathlib import Path

from anvil.errors import AnvilError
from anvil.system.drafts import write_whole
from evaluation.layout import catalogue, workspace_folder
from evaluation.records.stored import from_json


def location(dataset: str) -> str:
    """A URL, or the path of a local copy."""
    return _chosen().get(dataset) or str(catalogue(dataset)["url"])


def set_location(dataset: str, place: str) -> None:
    """Remember `place` for this workspace. `default` forgets it."""
    if place == "default":
        place = ""
    elif not is_url(place):
        path = Path(place).expanduser()
        if not path.exists():
            raise AnvilError(f"{path}: no such file or folder.")
        place = str(path.resolve())
    _file().parent.mkdir(parents=True, exist_ok=True)
    write_whole(_file(), json.dumps(_chosen() | {dataset: place}, indent=2).encode())


def is_url(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def file_url(place: str, filename: str) -> str:
    return place if place.endswith(filename) else f"{place.rstrip('/')}/{filename}"


def _chosen() -> dict[str, str]:
    try:
        return from_json(dict[str, str], _file().read_bytes()) if _file().exists() else {}
    except ValueError as error:
        raise AnvilError(f"{_file()}: damaged. Delete it, and set the locations again.") from error


def _file() -> Path:
    return workspace_folder() / "locations.json"
