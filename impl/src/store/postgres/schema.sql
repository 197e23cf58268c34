-- Times are microseconds since the Unix epoch. Names sort by their bytes.

CREATE TABLE store (format int NOT NULL, last_beat bigint NOT NULL, id bigint, secret bytea);
INSERT INTO store VALUES (1, 0, NULL, NULL);

CREATE TABLE jobs (
    -- Each update adds an entry to this index. With room for two, no page is split or searched for space.
    id           bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY WITH (fillfactor = 30),
    version      bigint NOT NULL,
    abandoned_at bigint,
    -- The model computes these from the record, down to `source`. SQL only compares them.
    due          bigint,
    parent       bigint,
    step         bigint,
    live_attempt bigint,
    open_attempt bigint,
    rank         smallint,
    watched      boolean NOT NULL,
    is_dirty     boolean,
    lane         text COLLATE "C",
    status       text COLLATE "C" NOT NULL,
    source       text COLLATE "C",
    key          text COLLATE "C" NOT NULL,
    attempts     text NOT NULL,
    checkpoints  jsonb,
    spec         text NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0);
CREATE INDEX jobs_by_lane ON jobs (lane, due, id) WHERE lane IS NOT NULL;
CREATE INDEX jobs_watched ON jobs (id) WHERE watched;
-- A listing finds watched jobs by the index above, which spares each launch an entry in this one.
CREATE INDEX jobs_by_status ON jobs (status, id) WHERE parent IS NULL AND NOT watched;
CREATE INDEX jobs_by_source ON jobs (source, status, id) WHERE source IS NOT NULL;
CREATE INDEX jobs_by_parent ON jobs (parent, step, rank, id DESC) WHERE parent IS NOT NULL;
CREATE INDEX jobs_dirty_by_parent ON jobs (parent, id) WHERE is_dirty;

-- Not an index of `jobs`, where each update of a job would add an entry and check it.
CREATE TABLE keys (key text COLLATE "C" PRIMARY KEY, job bigint NOT NULL);

CREATE TABLE nodes (
    id         bigint PRIMARY KEY,
    name       text NOT NULL,
    about      text NOT NULL,
    seen_at    bigint NOT NULL,
    live_until bigint NOT NULL
);

CREATE TABLE logs (
    job     bigint,
    attempt bigint,
    until   bigint,
    frames  bytea NOT NULL,
    PRIMARY KEY (job, attempt, until)
);

CREATE TABLE templates (name text COLLATE "C" PRIMARY KEY, text text NOT NULL);

CREATE TABLE schedules (
    name     text COLLATE "C" PRIMARY KEY,
    added_by bigint NOT NULL,
    version  bigint NOT NULL,
    due      bigint,
    source   text COLLATE "C" NOT NULL,
    record   text NOT NULL
);
CREATE INDEX schedules_by_due ON schedules (due, name) WHERE due IS NOT NULL;

CREATE TABLE skips (
    schedule text COLLATE "C" REFERENCES schedules ON DELETE CASCADE,
    first    bigint,
    last     bigint NOT NULL,
    reason   text NOT NULL,
    PRIMARY KEY (schedule, first)
);
CREATE INDEX skips_by_age ON skips (last);

CREATE TYPE job_record AS (
    id bigint, version bigint, key text, abandoned_at bigint, attempts text, spec text,
    checkpoints text
);
CREATE FUNCTION record_of(jobs) RETURNS job_record LANGUAGE sql STABLE
RETURN ROW($1.id, $1.version, $1.key, $1.abandoned_at, $1.attempts, $1.spec,
           $1.checkpoints::text)::job_record;

-- Tests give the time. Otherwise it is the server's.
CREATE FUNCTION time_or_now(given bigint) RETURNS bigint LANGUAGE sql STABLE
RETURN coalesce(given, (extract(epoch FROM statement_timestamp()) * 1e6)::bigint);

-- Ordered, so that only the index by source can serve it.
CREATE FUNCTION has_job(wanted text, statuses text[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT id FROM unnest(statuses) wanted_status, LATERAL (
        SELECT id FROM jobs WHERE source = wanted AND status BETWEEN wanted_status AND wanted_status
        ORDER BY status, id LIMIT 1) found LIMIT 1) IS NOT NULL;
END $$;
