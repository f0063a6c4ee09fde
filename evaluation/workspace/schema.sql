-- Workspace format 1. Columns marked JSON hold the dataclass of that name in records.py.
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    created REAL NOT NULL,
    started REAL NOT NULL,  -- of the latest attempt
    state TEXT NOT NULL,
    cancel INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    request TEXT NOT NULL,  -- JSON
    setup TEXT NOT NULL,  -- JSON
    progress TEXT NOT NULL,  -- JSON
    provenance TEXT NOT NULL  -- JSON object of strings
);
CREATE TABLE IF NOT EXISTS sequences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    sequence TEXT NOT NULL  -- JSON, see sources/sequence.py
);
CREATE TABLE IF NOT EXISTS candidates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    candidate TEXT NOT NULL  -- JSON
);
CREATE TABLE IF NOT EXISTS triplets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sequence INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    frame INTEGER NOT NULL,
    pixels TEXT NOT NULL,  -- hash of the three frames
    flags TEXT NOT NULL,  -- separated by spaces
    motion REAL NOT NULL,
    UNIQUE (sequence, frame)
);
-- Each metric adds a REAL column of its own name when a run first needs it.
CREATE TABLE IF NOT EXISTS scores (
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    triplet INTEGER NOT NULL REFERENCES triplets,
    key TEXT NOT NULL,
    error TEXT,
    time_ms REAL,
    prepare_ms REAL,
    clipped REAL,
    psnr REAL,  -- always stored: it proves a remade frame
    PRIMARY KEY (candidate, triplet)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS studies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    study TEXT NOT NULL  -- JSON, see studies.py
);
CREATE TABLE IF NOT EXISTS run_names (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    name TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS unpacked_runs (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    pack_sha256 TEXT NOT NULL UNIQUE
);
CREATE INDEX IF NOT EXISTS sequences_by_run ON sequences (run);
CREATE INDEX IF NOT EXISTS triplets_by_pixels ON triplets (pixels);
CREATE INDEX IF NOT EXISTS scores_by_key ON scores (key);
CREATE INDEX IF NOT EXISTS scores_by_triplet ON scores (triplet);
