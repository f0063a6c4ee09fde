-- The newest format. A change here needs a step in migrations/.
-- A column marked JSON holds the dataclass that is named beside it.
CREATE TABLE jobs (
    kind TEXT NOT NULL,
    id INTEGER NOT NULL,
    started REAL NOT NULL,  -- when the latest attempt was asked for
    state TEXT NOT NULL,
    cancel INTEGER NOT NULL DEFAULT 0,
    revision INTEGER NOT NULL DEFAULT 0,
    name TEXT NOT NULL DEFAULT '',
    record TEXT NOT NULL,  -- JSON: that kind's subclass of Job
    PRIMARY KEY (kind, id)
);
CREATE TABLE job_numbers (kind TEXT PRIMARY KEY, last INTEGER NOT NULL);
-- A run's job has the same id. Deleting this row deletes its candidates, scores and votes.
CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT);
CREATE TABLE unpacked_runs (
    run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE,
    pack_sha256 TEXT NOT NULL UNIQUE
);
CREATE TABLE sequences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    sequence TEXT NOT NULL  -- JSON: Sequence
);
CREATE TABLE candidates (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    candidate TEXT NOT NULL  -- JSON: Candidate
);
-- A row for each hidden frame, with the two inputs of its span.
CREATE TABLE triplets (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sequence INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    frame INTEGER NOT NULL,
    pixels TEXT NOT NULL,  -- a hash of the three frames
    flags TEXT NOT NULL,  -- separated by spaces
    motion REAL NOT NULL,
    t REAL NOT NULL DEFAULT 0.5,
    texture REAL,  -- this and the next are NULL in runs from before format 3
    occlusion REAL,
    UNIQUE (sequence, frame)
);
CREATE TABLE scores (
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    triplet INTEGER NOT NULL REFERENCES triplets,
    key TEXT NOT NULL,
    error TEXT,
    time_ms REAL,
    prepare_ms REAL,
    clipped REAL,
    PRIMARY KEY (candidate, triplet)
) WITHOUT ROWID;
-- An edited metric gets a new row, so that its old values are never taken for new ones.
CREATE TABLE metrics (
    id INTEGER PRIMARY KEY,
    description TEXT NOT NULL UNIQUE  -- JSON: MetricDescription
);
CREATE TABLE metric_values (
    candidate INTEGER NOT NULL,
    triplet INTEGER NOT NULL,
    metric INTEGER NOT NULL REFERENCES metrics,
    value REAL NOT NULL,
    PRIMARY KEY (candidate, triplet, metric),
    FOREIGN KEY (candidate, triplet) REFERENCES scores ON DELETE CASCADE
) WITHOUT ROWID;
-- One viewer's turn at a blind test. Its token is all that the page's address holds.
CREATE TABLE sittings (
    token TEXT PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    viewer TEXT NOT NULL,
    candidates TEXT NOT NULL  -- JSON: a list of ids
);
CREATE TABLE loops (
    sequence INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    candidate INTEGER NOT NULL REFERENCES candidates ON DELETE CASCADE,
    window TEXT NOT NULL,  -- JSON: left, top, width and height
    key TEXT NOT NULL,  -- of the stored picture that holds its frames
    PRIMARY KEY (sequence, first, last, candidate)
) WITHOUT ROWID;
CREATE TABLE votes (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    id TEXT NOT NULL,
    vote TEXT NOT NULL,  -- JSON: Vote
    PRIMARY KEY (run, id)
) WITHOUT ROWID;
CREATE INDEX sequences_by_run ON sequences (run);
CREATE INDEX triplets_by_pixels ON triplets (pixels);
CREATE INDEX scores_by_key ON scores (key);
CREATE INDEX scores_by_triplet ON scores (triplet);
