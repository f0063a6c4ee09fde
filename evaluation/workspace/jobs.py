"""The one store for every kind of job. `evaluation.jobs` is what carries them out."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock, Timeout

from anvil.errors import AnvilError
from evaluation.records.job import Job, State
from evaluation.records.stored import from_json, to_json
from evaluation.workspace.database import Database
from evaluation.workspace.locks import WORKERS, is_locked

J = TypeVar("J", bound=Job)

STARTING_SECONDS = 30
"""How long a job counts as running before a worker has claimed it."""
LONGEST_NAME = 60
_STARTING = "starting"
_LARGEST_ID = 2**63 - 1
_IN_COLUMNS = {"id", "state", "revision", "name"}
_SELECT = "SELECT id, state, started, cancel, revision, name, record FROM jobs WHERE kind = ?"


class JobStore:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database

    def add(self, job: J, least_id: int = 1) -> J:
        """Store a job that a worker is about to claim, and give it its number."""
        sql = """INSERT INTO job_numbers VALUES (?, ?)
                 ON CONFLICT DO UPDATE SET last = max(last + 1, excluded.last) RETURNING last"""
        with self._database.transaction() as connection:
            ((job.id,),) = connection.execute(sql, (job.kind, least_id)).fetchall()
            row = job.kind, job.id, time.time(), _STARTING, to_json(job, exclude=_IN_COLUMNS)
            connection.execute("INSERT INTO jobs VALUES (?, ?, ?, ?, 0, 0, '', ?)", row)
        return job

    def save(self, job: Job) -> None:
        record = to_json(job, exclude=_IN_COLUMNS)
        self._update(job, "state = ?, record = ?", job.state, record)

    def get(self, kind: type[J], id: int | None = None) -> J:
        """That job, or the newest of its kind."""
        if id is None:
            rows = self._database.query(f"{_SELECT} ORDER BY id DESC LIMIT 1", kind.kind)
        else:
            rows = self._rows(kind, id) if abs(id) <= _LARGEST_ID else []
        if not rows:
            which = "yet" if id is None else id
            raise AnvilError(f"The workspace {self._folder} has no {kind.noun} {which}.")
        return self._job(kind, rows[0])

    def all(self, kind: type[J]) -> list[J]:
        """Newest first. A damaged record hides no other job, and `get` says what is wrong."""
        found = []
        for row in self._database.query(f"{_SELECT} ORDER BY id DESC", kind.kind):
            with suppress(AnvilError):
                found.append(self._job(kind, row))
        return found

    def rename(self, job: Job, name: str) -> None:
        """An empty name takes the name away."""
        job.name = " ".join(name.split())
        if len(job.name) > LONGEST_NAME or not job.name.isprintable():
            raise AnvilError(f"A {job.noun}'s name is at most {LONGEST_NAME} printable characters.")
        self._update(job, "name = ?", job.name)

    def cancel(self, job: Job) -> None:
        """Ask its worker to stop. Until that has, its state is `cancelling`."""
        self._update(job, "cancel = 1")

    def is_cancelled(self, job: Job) -> bool:
        sql = "SELECT 1 FROM jobs WHERE kind = ? AND id = ? AND cancel"
        return bool(self._database.query(sql, job.kind, job.id))

    def reopen(self, job: Job) -> None:
        """Mark a job that has ended as about to go on."""
        with self._database.transaction():
            self.check_ended(job, "")
            self._update(job, "state = ?, started = ?, cancel = 0", _STARTING, time.time())

    def remove(self, job: Job) -> None:
        with self._database.transaction() as connection:
            self.check_ended(job)
            connection.execute("DELETE FROM jobs WHERE kind = ? AND id = ?", (job.kind, job.id))
        self.path(job, "log").unlink(missing_ok=True)

    def check_ended(self, job: Job, advice: str = " Cancel it first.") -> None:
        if self.get(type(job), job.id).is_active:
            raise AnvilError(f"{job.label} is still running.{advice}")

    @contextmanager
    def claim(self, job: Job) -> Iterator[None]:
        """Be the job's only worker."""
        self._database.check_writable()
        try:
            held = FileLock(self.path(job, "lock")).acquire(timeout=2)  # a reader may be testing it
        except Timeout as error:
            raise AnvilError(f"{job.label} is still running.") from error
        with held:
            yield

    def has_company(self, job: Job) -> bool:
        """Whether any other job of the workspace is being worked on."""
        others = set((self._folder / WORKERS).glob("*.lock")) - {self.path(job, "lock")}
        return any(map(is_locked, others))

    def path(self, job: Job, suffix: str) -> Path:
        """Its worker's `lock` or `log`."""
        return self._folder / WORKERS / f"{job.kind}-{job.id}.{suffix}"

    def _rows(self, kind: type[Job], id: int) -> list[Any]:
        return self._database.query(f"{_SELECT} AND id = ?", kind.kind, id)

    def _update(self, job: Job, changes: str, *values: object) -> None:
        sql = f"UPDATE jobs SET {changes}, revision = revision + 1 WHERE kind = ? AND id = ?"
        self._database.query(sql, *values, job.kind, job.id)

    def _job(self, kind: type[J], row: Any) -> J:
        id, stored, started, is_cancelled, revision, name, record = row
        try:
            job = replace(from_json(kind, record), id=id, revision=revision, name=name)
        except ValueError as error:
            raise AnvilError(
                f"{self._folder}: the record of {kind.noun} {id} is damaged."
            ) from error
        alive: State = "cancelling" if is_cancelled else "running"
        if stored == _STARTING:
            job.state = alive if time.time() - started < STARTING_SECONDS else "interrupted"
        elif stored != "running":
            job.state = stored
        elif is_locked(self.path(job, "lock")):
            job.state = alive
        elif self._rows(kind, id) == [row]:
            job.state = "interrupted"
        else:  # it has ended since the row was read
            return self.get(kind, id)
        return job
