-- Every write. Each procedure commits before it returns, so no lock ever waits on a client: a node
-- that freezes or vanishes holds nobody up.

-- Every record falls in one of 64 stripes. A writer locks those of all that it checks or changes,
-- in order, so a check still holds at the commit, and two writers never deadlock.
--
-- A commit that is just one update checks and changes one row in one step, so it shares its stripe
-- with others of its kind. They wait for each other's rows, which each takes in the order of the ids.
CREATE PROCEDURE lock_stripes(stripes bigint, shared bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM CASE WHEN stripes >> stripe & 1 = 1
        THEN pg_advisory_xact_lock('jobs'::regclass::oid::int, stripe)
        ELSE pg_advisory_xact_lock_shared('jobs'::regclass::oid::int, stripe) END
    FROM generate_series(0, 63) stripe WHERE (stripes | shared) >> stripe & 1 = 1;
END $$;

-- `commit_` is the place of a commit among those of one call.
CREATE TYPE condition AS (
    commit_ int, kind "char", id bigint, name text, first bigint, second bigint
);
CREATE TYPE obstacle AS (
    commit_ int, kind "char", job job_record, schedule text, has_live_job boolean
);
CREATE TYPE job_write AS (
    commit_ int, id bigint, version bigint, abandoned_at bigint, due bigint, parent bigint,
    step bigint, live_attempt bigint, open_attempt bigint, rank smallint, watched boolean,
    is_dirty boolean, lane text, status text, source text, key text, attempts text, spec text
);
CREATE TYPE other_write AS (
    commit_ int, kind "char", id bigint, name text, version bigint, due bigint, source text,
    record text, skip_first bigint, skip_last bigint, skip_reason text
);

-- Applies each commit whose conditions all hold. No two of them change what another names.
-- A lone insert or update needs no condition, since it checks its own key or version.
CREATE PROCEDURE apply_commits(
    stripes bigint, shared_stripes bigint, conditions condition[], inserts job_write[],
    updates job_write[], others other_write[], live_statuses text[], OUT obstacles obstacle[],
    OUT ids bigint[]
) LANGUAGE plpgsql AS $$
DECLARE
    refused int[] := '{}';
    applied int[];
    other other_write;
BEGIN
    CALL lock_stripes(stripes, shared_stripes);

    obstacles := '{}';
    IF cardinality(conditions) > 0 THEN
        WITH unmet AS MATERIALIZED (
            SELECT c.* FROM unnest(conditions) WITH ORDINALITY c WHERE (CASE c.kind
                WHEN 'v' THEN (SELECT version = c.first FROM jobs WHERE id = c.id)
                WHEN 'k' THEN (SELECT 1 FROM keys WHERE key = c.name) IS NULL
                WHEN 'g' THEN (
                    SELECT (c.first IS NULL OR live_attempt = c.first)
                       AND (c.second IS NULL OR open_attempt = c.second)
                    FROM jobs WHERE id = c.id)
                WHEN 'c' THEN (
                    SELECT c.second = 1 + coalesce((
                        SELECT (kept -> 'number')::bigint FROM jsonb_array_elements(checkpoints) kept
                        WHERE (kept -> 'attempt')::bigint = c.first), 0)
                    FROM jobs WHERE id = c.id)
                WHEN 's' THEN coalesce(
                    (SELECT (added_by, version) = (c.first, c.second) FROM schedules
                     WHERE name = c.name AND c.first IS NOT NULL),
                    c.first IS NULL AND (SELECT 1 FROM schedules WHERE name = c.name) IS NULL)
            END) IS NOT TRUE
        ), first_unmet AS (
            SELECT DISTINCT ON (commit_) * FROM unmet ORDER BY commit_, ordinality
        )
        SELECT coalesce(array_agg(commit_), '{}'), coalesce(array_agg(ROW(
            commit_,
            kind,
            CASE kind
                WHEN 'k' THEN (
                    SELECT record_of(jobs) FROM keys JOIN jobs ON id = job WHERE keys.key = c.name)
                ELSE (SELECT record_of(jobs) FROM jobs WHERE id = c.id)
            END,
            s.record,
            s.source IS NOT NULL
                AND has_job(s.source, live_statuses)
        )::obstacle ORDER BY commit_), '{}')
        INTO refused, obstacles
        FROM first_unmet c LEFT JOIN schedules s ON kind = 's' AND s.name = c.name;
    END IF;

    ids := '{}';
    IF cardinality(inserts) > 0 THEN
        WITH inserted AS (
            INSERT INTO jobs (version, abandoned_at, due, parent, step, live_attempt, open_attempt,
                              rank, watched, is_dirty, lane, status, source, key, attempts, spec)
            SELECT 0, abandoned_at, due, parent, step, live_attempt, open_attempt,
                   rank, watched, is_dirty, lane, status, source, key, attempts, spec
            FROM unnest(inserts) new
            WHERE commit_ <> ALL (refused) AND (SELECT 1 FROM keys WHERE keys.key = new.key) IS NULL
            RETURNING id, key
        ), keyed AS (
            INSERT INTO keys SELECT key, id FROM inserted
        )
        SELECT coalesce(array_agg(id ORDER BY id), '{}') INTO ids FROM inserted;
        IF cardinality(ids) < cardinality(inserts) THEN
            obstacles := obstacles || ARRAY(
                SELECT ROW(commit_, 'k', (SELECT record_of(jobs) FROM jobs WHERE id = job),
                           NULL, false)::obstacle
                FROM unnest(inserts) new JOIN keys ON keys.key = new.key
                WHERE commit_ NOT IN (SELECT unnest(refused)) AND job NOT IN (SELECT unnest(ids)));
        END IF;
    END IF;

    IF cardinality(updates) > 0 THEN
        WITH updated AS (
            UPDATE jobs
            SET version = jobs.version + 1, abandoned_at = new.abandoned_at, due = new.due,
                live_attempt = new.live_attempt, open_attempt = new.open_attempt, rank = new.rank,
                watched = new.watched, is_dirty = new.is_dirty, lane = new.lane,
                status = new.status, attempts = new.attempts
            FROM unnest(updates) new
            WHERE jobs.id = new.id AND jobs.version = new.version AND commit_ <> ALL (refused)
            RETURNING commit_
        )
        SELECT array_agg(commit_) INTO applied FROM updated;
        IF coalesce(cardinality(applied), 0) < cardinality(updates) THEN
            obstacles := obstacles || ARRAY(
                SELECT ROW(commit_, 'v', (SELECT record_of(jobs) FROM jobs WHERE id = new.id),
                           NULL, false)::obstacle
                FROM unnest(updates) new WHERE commit_ NOT IN (SELECT unnest(refused || applied)));
        END IF;
    END IF;

    FOREACH other IN ARRAY others LOOP
        CONTINUE WHEN other.commit_ = ANY (refused);
        CASE other.kind
        WHEN 'd' THEN
            WITH gone AS (
                DELETE FROM jobs
                WHERE id = ANY (other.id || ARRAY(SELECT id FROM jobs WHERE parent = other.id))
                RETURNING id, key
            ), freed AS (
                DELETE FROM keys WHERE key = ANY (ARRAY(SELECT key FROM gone))
            )
            DELETE FROM logs WHERE job = ANY (ARRAY(SELECT id FROM gone));
        WHEN 'c' THEN
            UPDATE jobs SET checkpoints = coalesce((
                SELECT jsonb_agg(kept - 'value') FROM jsonb_array_elements(checkpoints) kept
                WHERE kept -> 'attempt' <> other.record::jsonb -> 'attempt'
            ), '[]') || other.record::jsonb
            WHERE id = other.id;
        WHEN 's' THEN
            INSERT INTO schedules
            VALUES (other.name, other.id, other.version, other.due, other.source, other.record)
            ON CONFLICT (name) DO UPDATE
            SET version = other.version, due = other.due, record = other.record;
            INSERT INTO skips
            SELECT other.name, other.skip_first, other.skip_last, other.skip_reason
            WHERE other.skip_first IS NOT NULL
            ON CONFLICT (schedule, first) DO UPDATE
            SET last = other.skip_last, reason = other.skip_reason;
        WHEN 'x' THEN
            DELETE FROM schedules WHERE name = other.name;
        END CASE;
    END LOOP;
    COMMIT;
END $$;

CREATE TYPE log_write AS (job bigint, attempt bigint, start bigint, frames bytea, keep bigint);

CREATE PROCEDURE append_logs(stripes bigint, chunks log_write[], OUT ends bigint[])
LANGUAGE plpgsql AS $$
DECLARE
    chunk log_write;
    log_end bigint;
BEGIN
    CALL lock_stripes(stripes, 0);
    FOREACH chunk IN ARRAY chunks LOOP
        SELECT coalesce(max(until), 0) INTO log_end FROM logs
        WHERE job = chunk.job AND attempt = chunk.attempt;
        IF chunk.start >= log_end THEN
            log_end := chunk.start + length(chunk.frames);
            INSERT INTO logs
            SELECT id, chunk.attempt, log_end, chunk.frames FROM jobs WHERE id = chunk.job;
            DELETE FROM logs
            WHERE job = chunk.job AND attempt = chunk.attempt AND until <= log_end - chunk.keep;
        END IF;
        ends := ends || log_end;
    END LOOP;
    COMMIT;
END $$;

CREATE PROCEDURE beat(
    given_time bigint, node bigint, node_name text, node_about text, live_for bigint,
    forget_after bigint
) LANGUAGE plpgsql AS $$
DECLARE
    now bigint := time_or_now(given_time);
    previous bigint;
    outage bigint;
    is_first boolean;
BEGIN
    SELECT last_beat INTO previous FROM store FOR UPDATE;
    outage := greatest(now - previous - live_for / 2, 0);
    is_first := NOT EXISTS (SELECT FROM nodes WHERE id = node);
    UPDATE nodes
    SET live_until = CASE WHEN is_first AND name = node_name THEN now ELSE live_until + outage END
    WHERE live_until > least(previous, now) AND (outage > 0 OR is_first AND name = node_name);
    DELETE FROM nodes WHERE live_until < now - forget_after;
    DELETE FROM skips WHERE (schedule, first) IN (
        SELECT schedule, first FROM skips WHERE last < now - forget_after FOR UPDATE SKIP LOCKED);
    INSERT INTO nodes VALUES (node, node_name, node_about, now, now + live_for)
    ON CONFLICT (id) DO UPDATE SET about = node_about, seen_at = now, live_until = now + live_for;
    UPDATE store SET last_beat = now;
    COMMIT;
END $$;

CREATE PROCEDURE identify(INOUT store_id bigint, INOUT store_secret bytea) LANGUAGE plpgsql AS $$
BEGIN
    UPDATE store SET id = store_id, secret = store_secret WHERE id IS NULL;
    SELECT id, secret INTO store_id, store_secret FROM store;
    COMMIT;
END $$;

-- Writes `new_text`, or with none drops the template, if it still has the text that was read.
CREATE PROCEDURE swap_template(template text, old_text text, new_text text, OUT is_swapped boolean)
LANGUAGE plpgsql AS $$
BEGIN
    LOCK templates IN SHARE ROW EXCLUSIVE MODE;
    is_swapped := (SELECT text FROM templates WHERE name = template) IS NOT DISTINCT FROM old_text;
    IF is_swapped THEN
        DELETE FROM templates WHERE name = template;
        INSERT INTO templates SELECT template, new_text WHERE new_text IS NOT NULL;
    END IF;
    COMMIT;
END $$;
