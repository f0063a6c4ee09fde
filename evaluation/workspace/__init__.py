"""The folder that keeps runs, scores and frames. Its format is described in docs/workspace.md."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout, lock_descriptor

from anvil.errors import AnvilError
from evaluation.layout import workspace_folder
from evaluation.records.request import stored_request
from evaluation.sources.sequence import Sequence
from evaluation.workspace.database import Database
from evaluation.workspace.frames import FrameStore
from evaluation.workspace.records import Candidate, Plan, Progress, RunRecord, Setup, State
from evaluation.workspace.scores import ScoreStore
from evaluation.workspace.studies import StudyStore

STARTING_SECONDS = 30
"""How long a run counts as running before its worker has taken it."""
LONGEST_NAME = 60
_STARTING = "starting"
_LARGEST_ID = 2**63 - 1


class Workspace:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or workspace_folder()).absolute()
        self.database = Database(self.folder)
        self.scores = ScoreStore(self.database)
        self.studies = StudyStore(self.database)
        self.frames = FrameStore(self.folder, self.database.is_read_only)

    def add_run(self, plan: Plan, provenance: dict[str, str]) -> int:
        triplets = sum(len(sequence.frames(plan.request.limit)) for sequence in plan.sequences)
        progress = Progress(total=triplets * len(plan.candidates), activity="Starting")
        documents = *map(_json, (plan.request, plan.setup, progress)), json.dumps(provenance)
        with self.database.transaction() as connection:
            (run_id,) = connection.execute(
                "INSERT INTO runs VALUES (NULL, ?, ?, ?, 0, 0, ?, ?, ?, ?) RETURNING id",
                (time.time(), time.time(), _STARTING, *documents),
            ).fetchone()
            for table, items in (("sequences", plan.sequences), ("candidates", plan.candidates)):
                rows = [(run_id, _json(item)) for item in items]
                connection.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?)", rows)
        return int(run_id)

    def runs(self) -> list[RunRecord]:
        """Newest first."""
        return self._runs("ORDER BY id DESC")

    def run(self, run_id: int | None = None) -> RunRecord:
        """That run, or the newest."""
        if run_id is None:
            found = self._runs("ORDER BY id DESC LIMIT 1")
        else:
            found = self._runs("WHERE id = ?", run_id) if abs(run_id) <= _LARGEST_ID else []
        if not found:
            which = "no runs yet" if run_id is None else f"no run {run_id}"
            raise AnvilError(f"The workspace {self.folder} has {which}.")
        return found[0]

    def sequences(self, run_id: int) -> dict[int, Sequence]:
        sql = "SELECT id, sequence FROM sequences WHERE run = ? ORDER BY id"
        return {id: Sequence(**json.loads(text)) for id, text in self.database.query(sql, run_id)}

    def footage_paths(self, run_id: int) -> list[str]:
        """The videos, archives and folders of frames that the run's sequences are read from."""
        sql = (
            "SELECT DISTINCT json_extract(sequence, '$.address.path') FROM sequences WHERE run = ?"
        )
        return [path for (path,) in self.database.query(sql, run_id) if path]

    def sequence(self, sequence_id: int) -> tuple[Sequence, RunRecord]:
        sql = "SELECT sequence, run FROM sequences WHERE id = ?"
        text, run_id = self.database.query(sql, sequence_id)[0]
        return Sequence(**json.loads(text)), self.run(run_id)

    def candidates(self, run_id: int) -> list[Candidate]:
        sql = "SELECT id, candidate FROM candidates WHERE run = ? ORDER BY id"
        rows = self.database.query(sql, run_id)
        return [Candidate(**json.loads(text) | {"id": id, "run": run_id}) for id, text in rows]

    def candidate(self, candidate_id: int) -> Candidate:
        run_id = self.database.query("SELECT run FROM candidates WHERE id = ?", candidate_id)[0][0]
        return next(item for item in self.candidates(run_id) if item.id == candidate_id)

    def save_candidate(self, candidate: Candidate) -> None:
        sql = "UPDATE candidates SET candidate = ? WHERE id = ?"
        self.database.query(sql, _json(candidate), candidate.id)

    def save_run(self, run: RunRecord) -> None:
        sql = """UPDATE runs SET state = ?, setup = ?, progress = ?, revision = revision + 1
                 WHERE id = ?"""
        self.database.query(sql, run.state, _json(run.setup), _json(run.progress), run.id)

    def rename(self, run_id: int, name: str) -> None:
        """An empty name takes the name away."""
        name = " ".join(name.split())
        if len(name) > LONGEST_NAME or not name.isprintable():
            raise AnvilError(f"A run's name is at most {LONGEST_NAME} printable characters.")
        with self.database.transaction() as connection:
            self.run(run_id)
            connection.execute("INSERT OR REPLACE INTO run_names VALUES (?, ?)", (run_id, name))
            connection.execute("UPDATE runs SET revision = revision + 1 WHERE id = ?", (run_id,))

    def reopen(self, run_id: int) -> None:
        """Mark a stopped run as about to go on."""
        run = self.run(run_id)
        if run.state == "running":
            raise AnvilError(f"Run {run_id} is still running.")
        if run.is_unpacked:
            raise AnvilError(
                f"Run {run_id} came from a pack, which holds no footage to go on with."
            )
        sql = "UPDATE runs SET state = ?, started = ?, cancel = 0 WHERE id = ?"
        self.database.query(sql, _STARTING, time.time(), run_id)

    def cancel(self, run_id: int) -> None:
        """Ask the run's worker to stop after the frame that it is making."""
        self.database.query("UPDATE runs SET cancel = 1 WHERE id = ?", run_id)

    def is_cancelled(self, run_id: int) -> bool:
        return bool(self.database.query("SELECT cancel FROM runs WHERE id = ?", run_id)[0][0])

    @contextmanager
    def claim(self, run_id: int | str) -> Iterator[None]:
        """Be the only worker of a run or a study. The lock is freed however the process ends."""
        try:
            held = self._lock(run_id).acquire(timeout=2)  # a reader may be testing it
        except Timeout as error:
            raise AnvilError(f"Run {run_id} is still running.") from error
        with held:
            yield

    def is_claimed(self, run_id: int | str) -> bool:
        if self.database.is_read_only:
            return _is_locked(self._lock_path(run_id))
        try:
            with self._lock(run_id).acquire(timeout=0.05, poll_interval=0.01):
                return False
        except Timeout:
            return True

    def upkeep(self) -> FileLock:
        """Held while runs come or go together with their frames."""
        self.database.check_writable()
        return FileLock(self.folder / "upkeep.lock")

    def _lock(self, run_id: int | str) -> FileLock:
        self.database.check_writable()
        return FileLock(self._lock_path(run_id))

    def _lock_path(self, run_id: int | str) -> Path:
        return self.folder / "workers" / f"{run_id}.lock"

    def _runs(self, clause: str, *values: object) -> list[RunRecord]:
        ids = self.database.query(f"SELECT id FROM runs {clause}", *values)
        records = []
        for (run_id,) in ids:
            with suppress(IndexError):  # another process has just deleted it
                records.append(self._record(run_id))
        return records

    def _record(self, run_id: int) -> RunRecord:
        state = self._state(run_id)  # first, so that an ended run never shows earlier progress
        sql = """SELECT created, revision, name, pack_sha256, request, setup, progress, provenance
                 FROM runs LEFT JOIN run_names ON run_names.run = id
                 LEFT JOIN unpacked_runs ON unpacked_runs.run = id WHERE id = ?"""
        created, revision, name, pack, *documents = self.database.query(sql, run_id)[0]
        request, setup, progress, provenance = map(json.loads, documents)
        parts = stored_request(request), Setup(**setup), Progress(**progress), provenance
        return RunRecord(run_id, created, state, revision, *parts, name or "", bool(pack))

    def _state(self, run_id: int) -> State:
        sql = "SELECT state, started FROM runs WHERE id = ?"
        state, started = self.database.query(sql, run_id)[0]
        if state == _STARTING:
            return "running" if time.time() - started < STARTING_SECONDS else "interrupted"
        if state == "running":
            if self.is_claimed(run_id):
                return "running"
            state = self.database.query(sql, run_id)[0][0]  # it may have just ended
        stored: State = "interrupted" if state == "running" else state
        return stored


def _is_locked(path: Path) -> bool:
    """For a lock that cannot be opened for writing, as `FileLock` would."""
    with suppress(OSError), path.open("rb") as file:
        return not lock_descriptor(file.fileno(), blocking=False)
    return False


def _json(record: Any) -> str:
    return json.dumps(asdict(record))
