"""The workspace's folder, its format version, and connections to its database."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from anvil.cache import write_whole
from anvil.errors import AnvilError

FORMAT_VERSION = 1


class Database:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "workspace.sqlite"
        self._local = threading.local()
        # The version has a file of its own, because SQLite cannot be read without touching it.
        marker = folder / "workspace.json"
        try:
            version = json.loads(marker.read_bytes())["format"] if marker.exists() else None
            if version is not None and version > FORMAT_VERSION:
                raise AnvilError(
                    f"{folder}: this workspace has format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade anvil-eval, or set another ANVIL_EVAL_HOME."
                )
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "workspace.lock"):
                self._connection.execute("PRAGMA journal_mode = WAL")
                self._connection.executescript(Path(__file__).with_name("schema.sql").read_text())
                if version is None:
                    write_whole(marker, json.dumps({"format": FORMAT_VERSION}).encode())
        except (OSError, ValueError, KeyError, TypeError, sqlite3.Error) as error:
            raise AnvilError(f"{folder}: cannot be opened as a workspace ({error}).") from error

    def query(self, sql: str, *values: Any) -> list[Any]:
        return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[sqlite3.Connection]:
        """One atomic change, or one consistent view while a worker goes on writing."""
        if self._connection.in_transaction:  # it is then part of that one
            yield self._connection
            return
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            yield connection

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = sqlite3.connect(self._path, timeout=30, isolation_level=None)
            self._local.connection.execute("PRAGMA synchronous = NORMAL")
            self._local.connection.execute("PRAGMA foreign_keys = ON")
        connection: sqlite3.Connection = self._local.connection
        return connection
