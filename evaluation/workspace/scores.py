"""Hidden frames, their scores and their metrics' values in the database."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from anvil.images import Floats
from evaluation.protocol.flags import Screening
from evaluation.records.metric import MetricDescription
from evaluation.records.stored import from_json, to_json
from evaluation.workspace.database import Database
from evaluation.workspace.records import Score

MEASUREMENTS = "time_ms", "prepare_ms", "clipped"

MetricIds = Mapping[str, int]
"""For each column, the row of the `metrics` table that its values belong to."""


@dataclass(frozen=True)
class TripletRecord:
    """A hidden frame, which is a triplet together with the two inputs of its span."""

    id: int
    sequence: int
    frame: int
    pixels: str


class ScoreStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def describe(self, metrics: Iterable[MetricDescription]) -> dict[str, int]:
        """Store these descriptions, unless they are there, and return their `MetricIds`."""
        sql = "INSERT INTO metrics VALUES (NULL, ?) ON CONFLICT DO UPDATE SET id = id RETURNING id"
        texts = {metric.column: to_json(metric, MetricDescription) for metric in metrics}
        return {column: self._database.query(sql, text)[0][0] for column, text in texts.items()}

    def descriptions(self) -> dict[int, MetricDescription]:
        rows = self._database.query("SELECT id, description FROM metrics")
        return {id: from_json(MetricDescription, text) for id, text in rows}

    def metrics_of(self, run_id: int) -> list[MetricDescription]:
        """Those in which the run has any value."""
        sql = """SELECT DISTINCT metric FROM metric_values
                 WHERE candidate IN (SELECT id FROM candidates WHERE run = ?) ORDER BY metric"""
        ids, stored = self._database.query(sql, run_id), self.descriptions()
        return [stored[id] for (id,) in ids]

    def triplet(self, triplet_id: int) -> TripletRecord | None:
        return self._triplet("id = ?", triplet_id)

    def triplet_at(self, sequence: int, frame: int) -> TripletRecord | None:
        return self._triplet("sequence = ? AND frame = ?", sequence, frame)

    def first_frames(self, sequence: int) -> list[int]:
        """The earliest hidden frame that has been read of it, if any has."""
        sql = "SELECT frame FROM triplets WHERE sequence = ? ORDER BY frame LIMIT 1"
        return [frame for (frame,) in self._database.query(sql, sequence)]

    def twin(self, triplet: TripletRecord, candidate: int) -> TripletRecord | None:
        """The triplet with these pixels that the candidate scored, in whichever run that was."""
        scored = "EXISTS (SELECT 1 FROM scores WHERE candidate = ? AND triplet = triplets.id)"
        condition = f"pixels = ? AND {scored} ORDER BY id != ?, frame != ?"
        return self._triplet(condition, triplet.pixels, candidate, triplet.id, triplet.frame)

    def add_triplet(
        self, sequence: int, frame: int, t: float, pixels: str, seen: Screening
    ) -> TripletRecord:
        sql = "INSERT INTO triplets VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
        values = sequence, frame, pixels, " ".join(seen.flags), seen.motion, t
        content = seen.texture, seen.occlusion
        ((id,),) = self._database.query(sql, *values, *content)
        return TripletRecord(id, sequence, frame, pixels)

    def triplet_rows(self, run_id: int) -> list[Any]:
        """A run's triplets: id, sequence, frame, pixels, flags, motion, texture, occlusion, t."""
        sql = """SELECT id, sequence, frame, pixels, flags, motion, texture, occlusion, t
                 FROM triplets WHERE sequence IN (SELECT id FROM sequences WHERE run = ?)"""
        return self._database.query(sql, run_id)

    def finished(self, sequence: int, metrics: list[int], count: int) -> set[tuple[int, int]]:
        """The candidate and frame of each score that has `count` of these metrics."""
        sql = f"""SELECT candidate, frame FROM triplets JOIN scores ON triplet = triplets.id
                  JOIN metric_values USING (candidate, triplet)
                  WHERE sequence = ? AND metric IN ({_slots(metrics)})
                  GROUP BY candidate, triplet HAVING count(*) = ?"""
        return set(self._database.query(sql, sequence, *metrics, count))

    def score(self, candidate: int, triplet: int) -> Score | None:
        sql = """SELECT key, time_ms, prepare_ms, clipped, error,
                        json_extract(description, '$.column'), value
                 FROM scores LEFT JOIN metric_values USING (candidate, triplet)
                 LEFT JOIN metrics ON metric = metrics.id WHERE candidate = ? AND triplet = ?"""
        if not (rows := self._database.query(sql, candidate, triplet)):
            return None
        key, *measured = rows[0][:5]
        return Score(key, {column: value for *_, column, value in rows if column}, *measured)

    def reusable(self, key: str, metrics: MetricIds) -> Score | None:
        """What any run has measured under this key, by the very code of these metrics."""
        sql = """SELECT time_ms, prepare_ms, clipped, metric, value
                 FROM scores JOIN metric_values USING (candidate, triplet) WHERE key = ?"""
        if not (rows := self._database.query(sql, key)):
            return None
        values = {metric: value for *_, metric, value in rows}
        known = {column: values[id] for column, id in metrics.items() if id in values}
        return Score(key, known, *rows[0][:3])

    def times(self, key: str) -> dict[int, float]:
        """By run, the network's time that it has stored under this key."""
        sql = """SELECT run, time_ms FROM scores JOIN candidates ON scores.candidate = candidates.id
                 WHERE key = ? AND time_ms IS NOT NULL"""
        return dict(self._database.query(sql, key))

    def put(self, candidate: int, triplet: int, score: Score, metrics: MetricIds) -> None:
        """Replace that score, and all its values."""
        times = score.time_ms, score.prepare_ms
        row = candidate, triplet, score.key, score.error, *times, score.clipped
        measured = [item for item in score.values.items() if not math.isnan(item[1])]
        values = [(candidate, triplet, metrics[column], value) for column, value in measured]
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM scores WHERE candidate = ? AND triplet = ?", row[:2])
            connection.execute(f"INSERT INTO scores VALUES ({_slots(row)})", row)
            connection.executemany("INSERT INTO metric_values VALUES (?, ?, ?, ?)", values)

    def count(self, candidate: int) -> int:
        sql = "SELECT count(*) FROM scores WHERE candidate = ? AND error IS NULL"
        return int(self._database.query(sql, candidate)[0][0])

    def measurements(self, candidate: int) -> Floats:
        """A row for each score: its triplet, its `MEASUREMENTS` or NaN, and 1 if it failed."""
        sql = f"SELECT triplet, {', '.join(MEASUREMENTS)}, error IS NOT NULL FROM scores"
        return self._array(sql, candidate, len(MEASUREMENTS) + 2)

    def values(self, candidate: int) -> Floats:
        """A row for each value: its triplet, its metric's id, and the value."""
        return self._array("SELECT triplet, metric, value FROM metric_values", candidate, 3)

    def _array(self, select: str, candidate: int, width: int) -> Floats:
        rows = self._database.query(f"{select} WHERE candidate = ?", candidate)
        return np.array(rows, dtype=float).reshape(len(rows), width)

    def _triplet(self, condition: str, *values: object) -> TripletRecord | None:
        sql = f"SELECT id, sequence, frame, pixels FROM triplets WHERE {condition} LIMIT 1"
        return next((TripletRecord(*row) for row in self._database.query(sql, *values)), None)


def _slots(values: Iterable[object]) -> str:
    return ", ".join("?" for _ in values)
