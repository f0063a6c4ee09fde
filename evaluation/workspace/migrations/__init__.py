"""Bringing a workspace to this release's format.

Note [Migrations]: the format is written in two places. `workspace.json` tells an older release to
keep out without its touching the database, so it is raised first. The database's `user_version` is
raised in the same transaction as all other changes. So a migration that is killed has changed
nothing, and the next start does it again. Files are only read, and are removed after the commit.
"""

import json
import sqlite3
from collections.abc import Callable
from pathlib import Path

from anvil.errors import AnvilError
from anvil.system.drafts import remove, write_whole
from evaluation.workspace.locks import WORKERS, is_locked
from evaluation.workspace.migrations import format_2, format_3

MARKER = "workspace.json"
_SCHEMA = Path(__file__).parents[1] / "schema.sql"

MIGRATIONS: dict[int, Callable[[sqlite3.Connection, Path], list[Path]]] = {
    2: format_2.migrate,
    3: format_3.migrate,
}
"""By the format that each leads to. It returns the files whose content is now in the database."""
FORMAT_VERSION = max(MIGRATIONS)


def check_format(folder: Path) -> None:
    if (version := _marked(folder)) > FORMAT_VERSION:
        raise AnvilError(
            f"{folder}: this workspace has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade anvil-eval, or set another ANVIL_EVAL_HOME."
        )


def is_up_to_date(connection: sqlite3.Connection) -> bool:
    return _version(connection) == FORMAT_VERSION


def bring_up_to_date(connection: sqlite3.Connection, folder: Path, is_copy: bool = False) -> None:
    """Create or migrate the database. For a private copy of it, the folder is left as it is."""
    marked = FORMAT_VERSION if is_copy else _marked(folder)
    if marked != FORMAT_VERSION:
        if any(map(is_locked, (folder / WORKERS).glob("*.lock"))):
            raise AnvilError(
                f"{folder}: an earlier release is still running a job here, so the workspace "
                "cannot be upgraded yet. Wait for that job, or stop it."
            )
        _mark(folder, FORMAT_VERSION)
    try:
        absorbed = [] if is_up_to_date(connection) else _migrate(connection, folder)
    except Exception:
        if 0 < marked < FORMAT_VERSION:  # so that the earlier release can still open it
            _mark(folder, marked)
        raise
    for path in [] if is_copy else absorbed:
        remove(path)


def _migrate(connection: sqlite3.Connection, folder: Path) -> list[Path]:
    absorbed = []
    with connection:
        connection.execute("BEGIN EXCLUSIVE")
        if version := _version(connection):
            for later in range(version + 1, FORMAT_VERSION + 1):
                absorbed += MIGRATIONS[later](connection, folder)
        else:
            for statement in _SCHEMA.read_text(encoding="utf-8").split(";\n"):
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    return absorbed


def _mark(folder: Path, version: int) -> None:
    write_whole(folder / MARKER, json.dumps({"format": version}).encode())


def _marked(folder: Path) -> int:
    marker = folder / MARKER
    return json.loads(marker.read_bytes())["format"] if marker.exists() else 0


def _version(connection: sqlite3.Connection) -> int:
    """0 for an empty database. Format 1 did not yet write its number there."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    tables = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'scores'").fetchall()
    return version or len(tables)
