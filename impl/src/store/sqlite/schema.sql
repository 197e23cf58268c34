-- One row. Ids are counted here so that none is used again after its job is deleted.
CREATE TABLE store (
    last_job_id INTEGER NOT NULL,
    last_beat   INTEGER NOT NULL,
    id          INTEGER,
    secret      BLOB
) STRICT;
INSERT INTO store VALUES (0, 0, NULL, NULL);

CREATE TABLE jobs (
    id           INTEGER PRIMARY KEY,
    version      INTEGER NOT NULL,
    key          TEXT NOT NULL UNIQUE,
    -- The model computes these from the record, down to `is_dirty`. SQL only compares them.
    lane         TEXT,
    due          INTEGER,
    watched      INTEGER NOT NULL,
    status       TEXT NOT NULL,
    source       TEXT,
    parent       INTEGER,
    step         INTEGER,
    rank         INTEGER,
    is_dirty     INTEGER,
    abandoned_at INTEGER,
    attempts     TEXT NOT NULL,
    checkpoints  TEXT,
    spec         TEXT
) STRICT;
CREATE INDEX jobs_by_lane ON jobs (lane, due) WHERE lane IS NOT NULL;
CREATE INDEX jobs_watched ON jobs (id) WHERE watched;
-- A listing finds watched jobs by the index above, which spares each launch an entry in this one.
CREATE INDEX jobs_by_status ON jobs (status) WHERE parent IS NULL AND NOT watched;
CREATE INDEX jobs_by_source ON jobs (source, status) WHERE source IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent, step, rank, id DESC) WHERE parent IS NOT NULL;
CREATE INDEX jobs_dirty_by_parent ON jobs (parent) WHERE is_dirty;

-- An update rewrites its whole row, so a large spec is kept here, and is null there.
CREATE TABLE large_specs (job INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
CREATE TRIGGER large_spec_goes_with_its_job AFTER DELETE ON jobs WHEN old.spec IS NULL
BEGIN
    DELETE FROM large_specs WHERE job = old.id;
END;

CREATE TABLE nodes (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL,
    about      TEXT NOT NULL,
    seen_at    INTEGER NOT NULL,
    live_until INTEGER NOT NULL
) STRICT;
CREATE INDEX nodes_by_liveness ON nodes (live_until);

CREATE TABLE logs (
    job     INTEGER NOT NULL,
    attempt INTEGER NOT NULL,
    until   INTEGER NOT NULL,
    frames  BLOB NOT NULL,
    UNIQUE (job, attempt, until)
) STRICT;

CREATE TABLE templates (name TEXT PRIMARY KEY, text TEXT NOT NULL) STRICT;

CREATE TABLE schedules (name TEXT PRIMARY KEY, due INTEGER, record TEXT NOT NULL) STRICT;
CREATE INDEX schedules_by_due ON schedules (due, name) WHERE due IS NOT NULL;

CREATE TABLE skips (
    schedule TEXT NOT NULL,
    first    INTEGER NOT NULL,
    last     INTEGER NOT NULL,
    reason   TEXT NOT NULL,
    PRIMARY KEY (schedule, first)
) STRICT, WITHOUT ROWID;
CREATE INDEX skips_by_age ON skips (last);
