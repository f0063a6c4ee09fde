"""From format 1 to format 2, in which all jobs share a table and metrics' values are rows.

This works on plain JSON and has its own SQL, so that it stays right when the records change again.
The functions for single records also serve packs of format 1.
"""

import json
import sqlite3
from itertools import takewhile
from pathlib import Path
from typing import Any

from evaluation.metrics import METRICS

Json = dict[str, Any]

_NEW_TABLES = """
CREATE TABLE jobs (
    kind TEXT NOT NULL, id INTEGER NOT NULL, started REAL NOT NULL, state TEXT NOT NULL,
    cancel INTEGER NOT NULL DEFAULT 0, revision INTEGER NOT NULL DEFAULT 0,
    name TEXT NOT NULL DEFAULT '', record TEXT NOT NULL, PRIMARY KEY (kind, id));
CREATE TABLE job_numbers (kind TEXT PRIMARY KEY, last INTEGER NOT NULL);
CREATE TABLE metrics (id INTEGER PRIMARY KEY, description TEXT NOT NULL UNIQUE);
CREATE TABLE metric_values (
    candidate INTEGER NOT NULL, triplet INTEGER NOT NULL,
    metric INTEGER NOT NULL REFERENCES metrics, value REAL NOT NULL,
    PRIMARY KEY (candidate, triplet, metric),
    FOREIGN KEY (candidate, triplet) REFERENCES scores ON DELETE CASCADE) WITHOUT ROWID;
ALTER TABLE triplets ADD COLUMN t REAL NOT NULL DEFAULT 0.5;
CREATE TABLE IF NOT EXISTS studies (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, study TEXT);
CREATE TABLE IF NOT EXISTS run_names (run INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE IF NOT EXISTS unpacked_runs (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, pack_sha256 TEXT NOT NULL UNIQUE);
INSERT INTO job_numbers SELECT iif(name = 'runs', 'run', 'study'), seq FROM sqlite_sequence
    WHERE name IN ('runs', 'studies')
"""
_NOT_METRICS = "candidate", "triplet", "key", "error", "time_ms", "prepare_ms", "clipped"
_UNREADABLE = OSError, ValueError, KeyError, TypeError, AttributeError
_DAMAGED = "Its record was damaged, so only its files are left."


def migrate(connection: sqlite3.Connection, folder: Path) -> list[Path]:
    for statement in _NEW_TABLES.split(";"):
        connection.execute(statement)
    _move_values(connection)
    _move_runs(connection)
    _move_studies(connection)
    for noun, upgraded in (("sequence", sequence), ("candidate", candidate)):
        rows = connection.execute(f"SELECT id, {noun} FROM {noun}s").fetchall()
        texts = [(json.dumps(upgraded(json.loads(text))), id) for id, text in rows]
        connection.executemany(f"UPDATE {noun}s SET {noun} = ? WHERE id = ?", texts)
    return _move_latency_tests(connection, folder) + _move_videos(connection, folder)


def metric(column: str) -> Json:
    """Format 1 stored only the name. Its code is unknown, so it gets no hash."""
    facts = {"label": column, "unit": "", "higher_is_better": True, "decimals": 4}
    facts |= {"description": "This release does not know the metric, or which way is better."}
    if column in METRICS:
        facts = {name: getattr(METRICS[column], name) for name in facts}
    return {"column": column, **facts, "code": ""}


def sequence(old: Json) -> Json:
    return old | {"address": _renamed(old["address"], file="name")}


def candidate(old: Json) -> Json:
    origin = _renamed(old["origin"], **{"import": "imported"})
    words = [w for w in ("emulated", "simulated", "stand-in") if w in old["arithmetic"]]
    origin["imported"] = origin.get("imported") or None  # a pack leaves it empty
    return old | {"origin": origin, "qualifier": words[0] if words else ""}


def setup(old: Json) -> Json:
    if planned := old["calibration"]:
        planned = planned | {"triplets": list(map(sequence, planned["triplets"]))}
    return old | {"calibration": planned, "notices": _notices(old["notices"])}


def progress(old: Json) -> Json:
    new = _renamed(old, rows_per_second="per_second")
    return new | {"unit": "scores", "notices": _notices(old["notices"])}


def _move_values(connection: sqlite3.Connection) -> None:
    columns = [row[1] for row in connection.execute("PRAGMA table_info(scores)").fetchall()]
    for id, column in enumerate((name for name in columns if name not in _NOT_METRICS), 1):
        connection.execute("INSERT INTO metrics VALUES (?, ?)", (id, json.dumps(metric(column))))
        connection.execute(
            f"""INSERT INTO metric_values SELECT candidate, triplet, {id}, "{column}" FROM scores
                WHERE "{column}" IS NOT NULL"""
        )
        connection.execute(f'ALTER TABLE scores DROP COLUMN "{column}"')


def _move_runs(connection: sqlite3.Connection) -> None:
    sql = """SELECT id, state, name, created, pack_sha256, request, setup, progress, provenance
             FROM runs LEFT JOIN run_names ON run_names.run = id
             LEFT JOIN unpacked_runs ON unpacked_runs.run = id"""
    for id, state, name, created, pack, *texts in connection.execute(sql).fetchall():
        request, old_setup, old_progress, provenance = map(json.loads, texts)
        record = {"request": request, "setup": setup(old_setup), "provenance": provenance}
        record |= {"created": created, "progress": progress(old_progress)}
        _add(connection, "run", id, state, record | {"is_unpacked": bool(pack)}, name or "")
    connection.execute("DROP TABLE run_names")
    for _, column, *_ in connection.execute("PRAGMA table_info(runs)").fetchall()[1:]:
        connection.execute(f"ALTER TABLE runs DROP COLUMN {column}")


def _move_studies(connection: sqlite3.Connection) -> None:
    for id, text in connection.execute("SELECT id, study FROM studies").fetchall():
        record = _renamed(json.loads(text), name="study", touched="created")
        error, findings = record.pop("error"), record["findings"]
        if findings:  # the study's own notes came first, and the caveats began with starter weights
            own = list(takewhile(lambda note: not note.startswith("Starter"), findings["notes"]))
            findings |= {"notes": own, "caveats": _notices(findings["notes"][len(own) :])}
        record["progress"] = {"problems": [error] if error else []}
        state = "done" if findings else "incomplete" if error else "interrupted"
        if error in ("It was stopped.", "It was cancelled."):
            state, record["progress"] = "cancelled", {}
        _add(connection, "study", id, state, record)
    connection.execute("DROP TABLE studies")


def _move_latency_tests(connection: sqlite3.Connection, folder: Path) -> list[Path]:
    moved = []
    for path in (folder / "latency").glob("*.json"):
        if path.stem.isdecimal():
            _reserve(connection, "latency", int(path.stem))
            try:
                old = json.loads(path.read_bytes())
                record = {"request": old["wish"], "created": old["created"]}
                record["candidates"] = [_without(timed, "network") for timed in old["candidates"]]
                record["progress"] = {"notices": _notices(old["warnings"])}
                _add(connection, "latency", int(path.stem), old["state"], record)
                moved += [path, path.with_suffix(".cancel")]
            except _UNREADABLE:
                continue  # it could not be shown before either, and it may be the user's own file
    return moved


def _move_videos(connection: sqlite3.Connection, folder: Path) -> list[Path]:
    moved = []
    for path in (folder / "videos").glob("*/job.json"):
        if not path.parent.name.isdecimal():
            continue
        id = int(path.parent.name)
        try:
            old = json.loads(path.read_bytes())
            made, state = old["doubled"], old["state"]
            record = {name: old[name] for name in ("source", "choices", "created")}
            record |= {name: made[name] for name in ("candidate", "ways", "skipped", "fps", "log")}
            record["progress"] = {"done": made["done"], "total": made["gaps"], "unit": "new frames"}
            record["progress"] |= {"notices": _notices(made["notices"])}
            record["progress"] |= {"problems": made["problems"]}
            moved += [path, path.with_name("cancel")]
        except _UNREADABLE:
            record = {"source": "", "choices": {}, "progress": {"problems": [_DAMAGED]}}
            record["created"], state = path.lstat().st_mtime, "incomplete"
        _add(connection, "video", id, state, record)
    return moved


def _add(
    connection: sqlite3.Connection, kind: str, id: int, state: str, record: Json, name: str = ""
) -> None:
    """No worker is alive during a migration, so a job that was under way has been interrupted."""
    state = state if state in ("done", "incomplete", "cancelled") else "interrupted"
    row = kind, id, state, name, json.dumps(_without(record, "id"))
    connection.execute("INSERT OR IGNORE INTO jobs VALUES (?, ?, 0, ?, 0, 0, ?, ?)", row)
    _reserve(connection, kind, id)


def _reserve(connection: sqlite3.Connection, kind: str, id: int) -> None:
    sql = "INSERT INTO job_numbers VALUES (?, ?) ON CONFLICT DO UPDATE SET last = max(last, ?)"
    connection.execute(sql, (kind, id, id))


def _notices(texts: list[str]) -> list[Json]:
    topics = {True: "starter weights", False: "general"}
    return [{"text": text, "topic": topics[text.startswith("Starter")]} for text in texts]


def _renamed(record: Json, **names: str) -> Json:
    return {names.get(name, name): value for name, value in record.items()}


def _without(record: Json, unwanted: str) -> Json:
    return {name: value for name, value in record.items() if name != unwanted}
