"""Connections to the workspace's database.

Note [Journal]: SQLite's write-ahead log needs memory that all users of the database share, which
NFS and SMB cannot give, so there it corrupts the database. No test can tell whether a folder is
shared, since its server sees a local disk. So every workspace uses the rollback journal. A commit
then waits for the disk and for readers, which is why a run commits its rows in groups.
"""

import os
import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import tenacity
from filelock import FileLock

from anvil.errors import AnvilError
from anvil.system.cache import is_writable
from anvil.system.drafts import draft_in, process_folder
from evaluation.workspace.migrations import bring_up_to_date, check_format, is_up_to_date

DATABASE = "workspace.sqlite"
_PATIENCE_SECONDS = 600
"""Longer than the largest pack takes to be stored, during which nobody else can read."""
_BUSY_SECONDS, _PAUSE_SECONDS = 1, 0.15
T = TypeVar("T")


class Database:
    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / DATABASE
        self._local = threading.local()
        self.is_read_only = os.path.exists(self._path) and not (
            is_writable(folder) and os.access(self._path, os.W_OK)
        )
        try:
            check_format(folder)
            if self.is_read_only:
                self._prepare_to_read()
                return
            folder.mkdir(parents=True, exist_ok=True)
            with FileLock(folder / "workspace.lock"):
                _leave_the_log(self._connection)
                self._patiently(lambda: bring_up_to_date(self._connection, folder))
        except (OSError, ValueError, KeyError, TypeError, sqlite3.Error) as error:
            raise AnvilError(f"{folder}: cannot be opened as a workspace ({error}).") from error

    def check_writable(self) -> None:
        if self.is_read_only:
            raise AnvilError(
                f"The workspace {self._folder} is read-only, so its runs can only be viewed and "
                "exported. Copy it, or set another ANVIL_EVAL_HOME."
            )

    def query(self, sql: str, *values: Any) -> list[Any]:
        try:
            return self._patiently(lambda: self._connection.execute(sql, values).fetchall())
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_READONLY:
                self.check_writable()
            raise

    @contextmanager
    def transaction(self, writing: bool = True) -> Iterator[sqlite3.Connection]:
        """One atomic change, or one consistent view. Keep it short, since writers wait for it."""
        if writing:
            self.check_writable()
        if self._connection.in_transaction:  # it is then part of that one
            yield self._connection
            return
        with self._connection as connection:
            # Exclusive, so that it waits for readers here and not when it commits.
            self.query("BEGIN EXCLUSIVE" if writing else "BEGIN")
            yield connection

    def close(self) -> None:
        """This thread's connection. Windows and NFS cannot delete a file that is open."""
        if connection := vars(self._local).pop("connection", None):
            connection.close()

    def _patiently(self, work: Callable[[], T]) -> T:
        """SQLite's own waiting would be deaf to Ctrl-C, and would keep new readers out."""
        try:
            return work()  # nearly always, and tenacity costs more than most queries
        except sqlite3.OperationalError as error:
            if not _is_busy(error):
                raise
        try:
            return tenacity.Retrying(
                retry=tenacity.retry_if_exception(_is_busy),
                wait=tenacity.wait_fixed(_PAUSE_SECONDS),
                stop=tenacity.stop_after_delay(_PATIENCE_SECONDS),
            )(work)
        except tenacity.RetryError as error:
            raise AnvilError(f"{self._path}: another program keeps it locked.") from error

    def _prepare_to_read(self) -> None:
        """SQLite must write to finish a killed commit or to update an older database.

        Such a one is read from a private copy.
        """
        with suppress(sqlite3.OperationalError), closing(self._connect("ro")) as connection:
            if self._patiently(lambda: is_up_to_date(connection)):
                return
        copy = draft_in(process_folder())
        for ending in ("", "-wal", "-journal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{self._path}{ending}", f"{copy}{ending}")
        self._path = copy
        with closing(self._connect("rw")) as connection:
            _leave_the_log(connection)
            bring_up_to_date(connection, self._folder, is_copy=True)

    @property
    def _connection(self) -> sqlite3.Connection:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect("ro" if self.is_read_only else "rwc")
        connection: sqlite3.Connection = self._local.connection
        return connection

    def _connect(self, mode: str) -> sqlite3.Connection:
        # Not `as_uri`, which makes a host of a Windows share's server, and SQLite refuses that.
        address = f"file:{quote(os.fsencode(self._path), safe='')}?mode={mode}"
        connection = sqlite3.connect(address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
        connection.execute("PRAGMA foreign_keys = ON")
        return connection


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")


def _leave_the_log(connection: sqlite3.Connection) -> None:
    # See Note [Journal]. The log of an earlier release stays for as long as that has it open.
    try:
        connection.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.OperationalError as error:
        if not _is_busy(error):
            raise
