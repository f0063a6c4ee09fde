"""The folder that keeps jobs, scores and frames. Its format is described in docs/workspace.md."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from anvil.errors import AnvilError
from evaluation.layout import workspace_folder
from evaluation.records.candidate import Candidate
from evaluation.records.job import Progress
from evaluation.records.stored import from_json, to_json
from evaluation.sources.sequence import Sequence
from evaluation.workspace.database import Database
from evaluation.workspace.frames import FrameStore
from evaluation.workspace.jobs import JobStore
from evaluation.workspace.records import SCORES, Plan, RunRecord
from evaluation.workspace.scores import ScoreStore
from evaluation.workspace.votes import VoteStore

T = TypeVar("T")


class Workspace:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = (folder or workspace_folder()).absolute()
        self.database = Database(self.folder)
        self.jobs = JobStore(self.folder, self.database)
        self.scores = ScoreStore(self.database)
        self.votes = VoteStore(self.database)
        self.frames = FrameStore(self.folder, self.database.is_read_only)

    def add_run(self, plan: Plan, provenance: dict[str, str]) -> RunRecord:
        frames = sum(len(sequence.frames(plan.request.limit)) for sequence in plan.sequences)
        progress = Progress(0, frames * len(plan.candidates), SCORES)
        run = RunRecord(plan.request, plan.setup, provenance, progress=progress)
        with self.database.transaction() as connection:
            connection.execute("INSERT INTO runs VALUES (?)", (self.jobs.add(run).id,))
            for table, items in (("sequences", plan.sequences), ("candidates", plan.candidates)):
                rows = [(run.id, to_json(item)) for item in items]
                connection.executemany(f"INSERT INTO {table} VALUES (NULL, ?, ?)", rows)
        return run

    def runs(self) -> list[RunRecord]:
        """Newest first."""
        return self.jobs.all(RunRecord)

    def run(self, run_id: int | None = None) -> RunRecord:
        """That run, or the newest."""
        return self.jobs.get(RunRecord, run_id)

    def sequences(self, run_id: int) -> dict[int, Sequence]:
        sql = "SELECT id, sequence FROM sequences WHERE run = ? ORDER BY id"
        return {id: self._read(Sequence, text) for id, text in self.database.query(sql, run_id)}

    def footage_paths(self, run_id: int) -> list[str]:
        """The videos, archives and folders of frames that the run's sequences are read from."""
        # As bytes, because SQLite's text cannot hold a name that is not UTF-8.
        sql = """SELECT DISTINCT CAST(json_extract(sequence, '$.address.path') AS BLOB)
                 FROM sequences WHERE run = ?"""
        rows = self.database.query(sql, run_id)
        return [path.decode(errors="surrogatepass") for (path,) in rows if path]

    def sequence(self, sequence_id: int) -> tuple[Sequence, RunRecord]:
        text, run_id = self._row("sequence", sequence_id)
        return self._read(Sequence, text), self.run(run_id)

    def candidates(self, run_id: int) -> list[Candidate]:
        sql = "SELECT id, candidate FROM candidates WHERE run = ? ORDER BY id"
        rows = self.database.query(sql, run_id)
        return [replace(self._read(Candidate, text), id=id, run=run_id) for id, text in rows]

    def candidate(self, candidate_id: int) -> Candidate:
        text, run_id = self._row("candidate", candidate_id)
        return replace(self._read(Candidate, text), id=candidate_id, run=run_id)

    def save_candidate(self, candidate: Candidate) -> None:
        sql = "UPDATE candidates SET candidate = ? WHERE id = ?"
        self.database.query(sql, to_json(candidate), candidate.id)

    def upkeep(self) -> FileLock:
        """The lock that is held while runs come or go together with their frames."""
        self.database.check_writable()
        return FileLock(self.folder / "upkeep.lock")

    def _read(self, kind: type[T], text: str) -> T:
        try:
            return from_json(kind, text)
        except ValueError as error:
            noun = kind.__name__.lower()
            raise AnvilError(f"{self.folder}: the record of a {noun} is damaged.") from error

    def _row(self, noun: str, id: int) -> tuple[str, int]:
        for row in self.database.query(f"SELECT {noun}, run FROM {noun}s WHERE id = ?", id):
            return row
        raise AnvilError(f"The workspace {self.folder} has no {noun} {id}.")
