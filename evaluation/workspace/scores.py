"""Triplets and their scores in the database."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from anvil.images import Floats
from evaluation.protocol.flags import Screening
from evaluation.workspace.database import Database
from evaluation.workspace.records import Score

MEASUREMENTS = "time_ms", "prepare_ms", "clipped"
_NOT_METRICS = "candidate", "triplet", "key", "error", *MEASUREMENTS


@dataclass(frozen=True)
class TripletRecord:
    id: int
    sequence: int
    frame: int
    pixels: str


class ScoreStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def metric_columns(self) -> list[str]:
        columns = [row[1] for row in self._database.query("PRAGMA table_info(scores)")]
        return [column for column in columns if column not in _NOT_METRICS]

    def add_columns(self, columns: Iterable[str]) -> None:
        with self._database.transaction() as connection:
            for column in sorted(set(columns) - set(self.metric_columns())):
                connection.execute(f"ALTER TABLE scores ADD COLUMN {column} REAL")

    def triplet(self, triplet_id: int) -> TripletRecord | None:
        return self._triplet("id = ?", triplet_id)

    def triplet_at(self, sequence: int, frame: int) -> TripletRecord | None:
        return self._triplet("sequence = ? AND frame = ?", sequence, frame)

    def twin(self, triplet: TripletRecord, candidate: int) -> TripletRecord | None:
        """The triplet with these pixels that the candidate scored, in whichever run that was."""
        scored = "EXISTS (SELECT 1 FROM scores WHERE candidate = ? AND triplet = triplets.id)"
        condition = f"pixels = ? AND {scored} ORDER BY id != ?, frame != ?"
        return self._triplet(condition, triplet.pixels, candidate, triplet.id, triplet.frame)

    def add_triplet(self, sequence: int, frame: int, pixels: str, seen: Screening) -> TripletRecord:
        sql = "INSERT INTO triplets VALUES (NULL, ?, ?, ?, ?, ?) RETURNING id"
        rows = self._database.query(sql, sequence, frame, pixels, " ".join(seen.flags), seen.motion)
        return TripletRecord(rows[0][0], sequence, frame, pixels)

    def finished(self, sequence: int, columns: Iterable[str]) -> set[tuple[int, int]]:
        """The (candidate, frame) pairs of a sequence that have all these metrics."""
        filled = "".join(f" AND {column} IS NOT NULL" for column in columns)
        sql = f"""SELECT candidate, frame FROM triplets JOIN scores ON triplet = triplets.id
                  WHERE sequence = ? AND error IS NULL {filled}"""
        return set(self._database.query(sql, sequence))

    def score(self, candidate: int, triplet: int) -> Score | None:
        return self._merged("candidate = ? AND triplet = ?", candidate, triplet)

    def reusable(self, key: str) -> Score | None:
        """All that any run has measured under this key."""
        return self._merged("key = ? AND error IS NULL", key)

    def put(self, candidate: int, triplet: int, score: Score) -> None:
        row: dict[str, Any] = {"candidate": candidate, "triplet": triplet} | score.values
        row |= {name: getattr(score, name) for name in ("key", "error", *MEASUREMENTS)}
        slots = ", ".join("?" * len(row))
        sql = f"INSERT OR REPLACE INTO scores ({', '.join(row)}) VALUES ({slots})"
        self._database.query(sql, *row.values())

    def triplet_rows(self, run_id: int) -> list[Any]:
        """Each triplet of a run: id, sequence, frame, pixels, flags and motion."""
        sql = "SELECT * FROM triplets WHERE sequence IN (SELECT id FROM sequences WHERE run = ?)"
        return self._database.query(sql, run_id)

    def table(self, candidate: int, names: list[str]) -> Floats:
        """A row per scored triplet: its id, then these columns (or `failed`), NaN where empty."""
        stored = {name: name for name in (*self.metric_columns(), *MEASUREMENTS)}
        stored["failed"] = "error IS NOT NULL"
        fields = ", ".join(stored.get(name, "NULL") for name in names)
        sql = f"SELECT triplet, {fields} FROM scores WHERE candidate = ?"
        rows = self._database.query(sql, candidate)
        return np.array(rows, dtype=float).reshape(len(rows), len(names) + 1)

    def _triplet(self, condition: str, *values: object) -> TripletRecord | None:
        sql = f"SELECT id, sequence, frame, pixels FROM triplets WHERE {condition} LIMIT 1"
        return next((TripletRecord(*row) for row in self._database.query(sql, *values)), None)

    def _merged(self, condition: str, *values: object) -> Score | None:
        columns = self.metric_columns()
        fields = ", ".join(f"max({name})" for name in ("key", "error", *MEASUREMENTS, *columns))
        key, error, time_ms, prepare_ms, clipped, *metrics = self._database.query(
            f"SELECT {fields} FROM scores WHERE {condition}", *values
        )[0]
        measured = {
            c: value for c, value in zip(columns, metrics, strict=True) if value is not None
        }
        return Score(key, measured, time_ms, prepare_ms, clipped, error) if key else None
