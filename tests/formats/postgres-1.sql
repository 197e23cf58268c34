
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE SCHEMA jobproof;

CREATE TYPE jobproof.condition AS (
	commit_ integer,
	kind "char",
	id bigint,
	name text,
	first bigint,
	second bigint
);

CREATE TYPE jobproof.job_record AS (
	id bigint,
	version bigint,
	key text,
	abandoned_at bigint,
	attempts text,
	spec text,
	checkpoints text
);

CREATE TYPE jobproof.job_write AS (
	commit_ integer,
	id bigint,
	version bigint,
	abandoned_at bigint,
	due bigint,
	parent bigint,
	step bigint,
	live_attempt bigint,
	open_attempt bigint,
	rank smallint,
	watched boolean,
	is_dirty boolean,
	lane text,
	status text,
	source text,
	key text,
	attempts text,
	spec text
);

CREATE TYPE jobproof.log_write AS (
	job bigint,
	attempt bigint,
	start bigint,
	frames bytea,
	keep bigint
);

CREATE TYPE jobproof.obstacle AS (
	commit_ integer,
	kind "char",
	job jobproof.job_record,
	schedule text,
	has_live_job boolean
);

CREATE TYPE jobproof.other_write AS (
	commit_ integer,
	kind "char",
	id bigint,
	name text,
	version bigint,
	due bigint,
	source text,
	record text,
	skip_first bigint,
	skip_last bigint,
	skip_reason text
);

CREATE PROCEDURE jobproof.append_logs(IN stripes bigint, IN chunks jobproof.log_write[], OUT ends bigint[])
    LANGUAGE plpgsql
    AS $$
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

CREATE PROCEDURE jobproof.apply_commits(IN stripes bigint, IN shared_stripes bigint, IN conditions jobproof.condition[], IN inserts jobproof.job_write[], IN updates jobproof.job_write[], IN others jobproof.other_write[], IN live_statuses text[], OUT obstacles jobproof.obstacle[], OUT ids bigint[])
    LANGUAGE plpgsql
    AS $$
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

CREATE PROCEDURE jobproof.beat(IN given_time bigint, IN node bigint, IN node_name text, IN node_about text, IN live_for bigint, IN forget_after bigint)
    LANGUAGE plpgsql
    AS $$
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

CREATE FUNCTION jobproof.has_job(wanted text, statuses text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    RETURN (SELECT id FROM unnest(statuses) wanted_status, LATERAL (
        SELECT id FROM jobs WHERE source = wanted AND status BETWEEN wanted_status AND wanted_status
        ORDER BY status, id LIMIT 1) found LIMIT 1) IS NOT NULL;
END $$;

CREATE PROCEDURE jobproof.identify(INOUT store_id bigint, INOUT store_secret bytea)
    LANGUAGE plpgsql
    AS $$
BEGIN
    UPDATE store SET id = store_id, secret = store_secret WHERE id IS NULL;
    SELECT id, secret INTO store_id, store_secret FROM store;
    COMMIT;
END $$;

CREATE PROCEDURE jobproof.lock_stripes(IN stripes bigint, IN shared bigint)
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM CASE WHEN stripes >> stripe & 1 = 1
        THEN pg_advisory_xact_lock('jobs'::regclass::oid::int, stripe)
        ELSE pg_advisory_xact_lock_shared('jobs'::regclass::oid::int, stripe) END
    FROM generate_series(0, 63) stripe WHERE (stripes | shared) >> stripe & 1 = 1;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE jobproof.jobs (
    id bigint NOT NULL,
    version bigint NOT NULL,
    abandoned_at bigint,
    due bigint,
    parent bigint,
    step bigint,
    live_attempt bigint,
    open_attempt bigint,
    rank smallint,
    watched boolean NOT NULL,
    is_dirty boolean,
    lane text COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    source text COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    attempts text NOT NULL,
    checkpoints jsonb,
    spec text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_cost_delay='0');

CREATE FUNCTION jobproof.record_of(jobproof.jobs) RETURNS jobproof.job_record
    LANGUAGE sql STABLE
    RETURN ROW(($1).id, ($1).version, ($1).key, ($1).abandoned_at, ($1).attempts, ($1).spec, (($1).checkpoints)::text)::jobproof.job_record;

CREATE PROCEDURE jobproof.swap_template(IN template text, IN old_text text, IN new_text text, OUT is_swapped boolean)
    LANGUAGE plpgsql
    AS $$
BEGIN
    LOCK templates IN SHARE ROW EXCLUSIVE MODE;
    is_swapped := (SELECT text FROM templates WHERE name = template) IS NOT DISTINCT FROM old_text;
    IF is_swapped THEN
        DELETE FROM templates WHERE name = template;
        INSERT INTO templates SELECT template, new_text WHERE new_text IS NOT NULL;
    END IF;
    COMMIT;
END $$;

CREATE FUNCTION jobproof.time_or_now(given bigint) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN COALESCE(given, ((EXTRACT(epoch FROM statement_timestamp()) * '1000000'::numeric))::bigint);

ALTER TABLE jobproof.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME jobproof.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE jobproof.keys (
    key text NOT NULL COLLATE pg_catalog."C",
    job bigint NOT NULL
);

CREATE TABLE jobproof.logs (
    job bigint NOT NULL,
    attempt bigint NOT NULL,
    until bigint NOT NULL,
    frames bytea NOT NULL
);

CREATE TABLE jobproof.nodes (
    id bigint NOT NULL,
    name text NOT NULL,
    about text NOT NULL,
    seen_at bigint NOT NULL,
    live_until bigint NOT NULL
);

CREATE TABLE jobproof.schedules (
    name text NOT NULL COLLATE pg_catalog."C",
    added_by bigint NOT NULL,
    version bigint NOT NULL,
    due bigint,
    source text NOT NULL COLLATE pg_catalog."C",
    record text NOT NULL
);

CREATE TABLE jobproof.skips (
    schedule text NOT NULL COLLATE pg_catalog."C",
    first bigint NOT NULL,
    last bigint NOT NULL,
    reason text NOT NULL
);

CREATE TABLE jobproof.store (
    format integer NOT NULL,
    last_beat bigint NOT NULL,
    id bigint,
    secret bytea
);

CREATE TABLE jobproof.templates (
    name text NOT NULL COLLATE pg_catalog."C",
    text text NOT NULL
);

INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (1, 8, NULL, 1799089897877144, NULL, NULL, NULL, NULL, NULL, false, NULL, '!clean', 'failed', NULL, 'retried', '[{"origin":"submit","times":{"queued_at":1799089897776714,"started_at":1799089897800292,"finished_at":1799089897822761},"due":1799089897837080,"launch":{"node":3957395027834129371,"at":1799089897784958,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"1-1-112a002150b2f21d"},"seen_running":true},"end":{"status":"failed","exit_code":3},"clean":true},{"origin":"retry","times":{"queued_at":1799089897832560,"started_at":1799089897852293,"finished_at":1799089897869511},"due":1799089897877144,"launch":{"node":3957395027834129371,"at":1799089897838810,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"1-2-3a3529bba396c04b"},"seen_running":true},"end":{"status":"failed","exit_code":3},"clean":true}]', '[{"number": 1, "attempt": 1}, {"value": "row-2", "number": 1, "attempt": 2}]', '{"executor":"process","pool":"default","input":"{\"command\":[\"sh\",\"-c\",\"jobproof checkpoint row-$JOBPROOF_ATTEMPT; echo hello; exit 3\"],\"base_dir\":\"/\"}","retries":1,"backoff":{"secs":0,"nanos":1000000}}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (2, 5, NULL, 1799089898417422, NULL, NULL, NULL, NULL, NULL, false, NULL, '!clean', 'stopped', NULL, 'stopped', '[{"origin":"submit","times":{"queued_at":1799089897887725,"started_at":1799089897900287,"finished_at":1799089898412353},"due":1799089898417422,"launch":{"node":3957395027834129371,"at":1799089897893418,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"2-1-202cb6f8da9262f6"},"seen_running":true},"stop":{"node":3957395027834129371,"at":1799089898399895,"write":2696413867839409445},"end":{"status":"stopped","reason":{"signal":15},"exit_code":143},"clean":true}]', NULL, '{"executor":"process","pool":"default","input":"{\"command\":[\"sleep\",\"600\"],\"base_dir\":\"/\"}"}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (3, 0, NULL, 1799089898431334, NULL, NULL, 1, 1, NULL, false, NULL, 'process/elsewhere', 'queued', NULL, 'large', '[{"origin":"submit","times":{"queued_at":1799089898431407},"due":1799089898431334,"clean":false}]', NULL, '{"executor":"process","pool":"elsewhere","input":"{\"command\":[\"echo\",\"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx\"],\"base_dir\":\"/\"}"}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (5, 3, NULL, NULL, 4, 0, NULL, NULL, 6, false, false, NULL, 'succeeded', NULL, '~4/load/0', '[{"origin":"submit","under":1,"times":{"queued_at":1799089898452722,"started_at":1799089898473061,"finished_at":1799089898476419},"due":1799089898481991,"launch":{"node":3957395027834129371,"at":1799089898465117,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"5-1-35b89f7c32a22fe7"},"seen_running":false},"end":{"status":"succeeded","exit_code":0},"clean":true}]', NULL, '{"name":"load","executor":"process","pool":"default","input":"{\"command\":[\"true\"],\"base_dir\":\"/\"}","place":{"parent":4,"step":0,"partition":{"index":0,"of":2}}}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (6, 3, NULL, NULL, 4, 0, NULL, NULL, 6, false, false, NULL, 'succeeded', NULL, '~4/load/1', '[{"origin":"submit","under":1,"times":{"queued_at":1799089898456412,"started_at":1799089898476571,"finished_at":1799089898481110},"due":1799089898484796,"launch":{"node":3957395027834129371,"at":1799089898465461,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"6-1-372b16408f26cdff"},"seen_running":false},"end":{"status":"succeeded","exit_code":0},"clean":true}]', NULL, '{"name":"load","executor":"process","pool":"default","input":"{\"command\":[\"true\"],\"base_dir\":\"/\"}","place":{"parent":4,"step":0,"partition":{"index":1,"of":2}}}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (4, 4, NULL, 1799089898497075, NULL, NULL, NULL, NULL, NULL, false, NULL, '!clean', 'succeeded', NULL, 'batch', '[{"origin":"submit","times":{"queued_at":1799089898448099,"started_at":1799089898452722,"finished_at":1799089898492466},"due":1799089898497075,"launch":{"node":3957395027834129371,"at":1799089898452722,"site":"store","target":{"steps":{"step":1,"enrolled":0}},"seen_running":true},"end":{"status":"succeeded"},"clean":true}]', NULL, '{"executor":"steps","pool":"default","input":"","steps":[{"name":"load","work":{"executor":"process","pool":"default","input":"{\"command\":[\"true\"],\"base_dir\":\"/\"}"},"partitions":2,"allow_rerun":false,"start_limit":null}]}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (7, 7, NULL, 1799089898551188, NULL, NULL, NULL, NULL, NULL, false, NULL, '!clean', 'succeeded', NULL, 'application', '[{"origin":"submit","hold":"released","times":{"queued_at":1799089898509997,"started_at":1799089898520289,"finished_at":1799089898549813},"due":1799089898551188,"launch":{"node":3957395027834129371,"at":1799089898512947,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"7-1-22893c9beccb4df6"},"seen_running":true},"end":{"status":"succeeded","exit_code":0},"clean":true}]', NULL, '{"executor":"process","pool":"applications","input":"{\"command\":[\"jobproof\",\"run\",\"--name\",\"child\",\"--wait\",\"--\",\"true\"],\"base_dir\":\"/\"}","is_application":true}');
INSERT INTO jobproof.jobs OVERRIDING SYSTEM VALUE VALUES (8, 4, NULL, NULL, 7, 0, NULL, NULL, 6, false, false, NULL, 'succeeded', NULL, '~7/child', '[{"origin":"submit","under":1,"hold":"released","times":{"queued_at":1799089898527617,"started_at":1799089898537197,"finished_at":1799089898540942},"due":1799089898544923,"launch":{"node":3957395027834129371,"at":1799089898533291,"site":{"named":"9f22cec7f2a00313-10299618"},"target":{"handle":"8-1-13962514ddf93fca"},"seen_running":false},"end":{"status":"succeeded","exit_code":0},"clean":true}]', NULL, '{"name":"child","executor":"process","pool":"default","input":"{\"command\":[\"true\"],\"base_dir\":\"/\"}","place":{"parent":7,"step":0,"partition":null}}');

INSERT INTO jobproof.keys VALUES ('retried', 1);
INSERT INTO jobproof.keys VALUES ('stopped', 2);
INSERT INTO jobproof.keys VALUES ('large', 3);
INSERT INTO jobproof.keys VALUES ('batch', 4);
INSERT INTO jobproof.keys VALUES ('~4/load/0', 5);
INSERT INTO jobproof.keys VALUES ('~4/load/1', 6);
INSERT INTO jobproof.keys VALUES ('application', 7);
INSERT INTO jobproof.keys VALUES ('~7/child', 8);

INSERT INTO jobproof.logs VALUES (1, 1, 11, '\x010600000068656c6c6f0a');
INSERT INTO jobproof.logs VALUES (1, 2, 11, '\x010600000068656c6c6f0a');

INSERT INTO jobproof.nodes VALUES (3957395027834129371, 'a', '{"clock_skew_ms":0,"address":"http://127.0.0.1:44757","pools":{"applications":16,"default":16},"executors":{"process":{"named":"9f22cec7f2a00313-10299618"}}}', 1799089899685780, 1799089899685780);

INSERT INTO jobproof.schedules VALUES ('nightly', 2696413867839409508, 1, NULL, 'schedule:nightly', '{"name":"nightly","added_by":2696413867839409508,"version":1,"plan":{"when":{"rule":{"cron":"0 2 * * *"},"zone":"Europe/Paris","start":null,"end":null},"job":{"executor":"process","pool":"default","input":"{\"command\":[\"true\"],\"base_dir\":\"/\"}"},"overlap":"skip","missed":"latest"},"added_at":1799089898600679,"cursor":1799089898600679,"next":1799110800000000,"owed_until":1799089898600679,"fired_at":1799089898600679,"paused_at":1799089898621095,"skip":null}');

INSERT INTO jobproof.store VALUES (1, 1799089899685780, 8159165409889208683, '\x9876eb4ed335ff6e3ed74883192532eeb0f6db17a7aa304e3a8ba56980b37a93');

INSERT INTO jobproof.templates VALUES ('greet', '{"key":null,"name":null,"template":null,"values":{},"command":["echo","{{who}}"],"cwd":null,"base_dir":null,"env":{},"input":null,"executor":null,"pool":null,"retries":null,"retry_lost":null,"backoff":null,"timeout":null,"grace":null,"application":null,"restartable":null,"steps":null}');

SELECT pg_catalog.setval('jobproof.jobs_id_seq', 8, true);

ALTER TABLE ONLY jobproof.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id) WITH (fillfactor='30');

ALTER TABLE ONLY jobproof.keys
    ADD CONSTRAINT keys_pkey PRIMARY KEY (key);

ALTER TABLE ONLY jobproof.logs
    ADD CONSTRAINT logs_pkey PRIMARY KEY (job, attempt, until);

ALTER TABLE ONLY jobproof.nodes
    ADD CONSTRAINT nodes_pkey PRIMARY KEY (id);

ALTER TABLE ONLY jobproof.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);

ALTER TABLE ONLY jobproof.skips
    ADD CONSTRAINT skips_pkey PRIMARY KEY (schedule, first);

ALTER TABLE ONLY jobproof.templates
    ADD CONSTRAINT templates_pkey PRIMARY KEY (name);

CREATE INDEX jobs_by_lane ON jobproof.jobs USING btree (lane, due, id) WHERE (lane IS NOT NULL);

CREATE INDEX jobs_by_parent ON jobproof.jobs USING btree (parent, step, rank, id DESC) WHERE (parent IS NOT NULL);

CREATE INDEX jobs_by_source ON jobproof.jobs USING btree (source, status, id) WHERE (source IS NOT NULL);

CREATE INDEX jobs_by_status ON jobproof.jobs USING btree (status, id) WHERE ((parent IS NULL) AND (NOT watched));

CREATE INDEX jobs_dirty_by_parent ON jobproof.jobs USING btree (parent, id) WHERE is_dirty;

CREATE INDEX jobs_watched ON jobproof.jobs USING btree (id) WHERE watched;

CREATE INDEX schedules_by_due ON jobproof.schedules USING btree (due, name) WHERE (due IS NOT NULL);

CREATE INDEX skips_by_age ON jobproof.skips USING btree (last);

ALTER TABLE ONLY jobproof.skips
    ADD CONSTRAINT skips_schedule_fkey FOREIGN KEY (schedule) REFERENCES jobproof.schedules(name) ON DELETE CASCADE;

