"""From format 2 to 3, which adds blind tests, texture and occlusion. No stored record changes."""

import sqlite3
from pathlib import Path

_TABLES = """
ALTER TABLE triplets ADD COLUMN texture REAL;
ALTER TABLE triplets ADD COLUMN occlusion REAL;
CREATE TABLE sittings (
    token TEXT PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    viewer TEXT NOT NULL,
    candidates TEXT NOT NULL
);
CREATE TABLE loops (
    sequence INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    window TEXT NOT NULL,
    key TEXT NOT NULL,
    PRIMARY KEY (sequence, first, last, candidate)
) WITHOUT ROWID;
CREATE TABLE votes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    vote TEXT NOT NULL,
    PRIMARY KEY (run, id)
) WITHOUT ROWID;
"""


def migrate(connection: sqlite3.Connection, _folder: Path) -> list[Path]:
    for statement in _TABLES.split(";\n"):  # `executescript` would commit the transaction
        connection.execute(statement)
    return []
