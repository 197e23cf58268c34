//! The statements that a connection prepares. Those that write are in `procedures.sql`.

#[derive(Clone, Copy, strum::VariantArray)]
pub(super) enum Sql {
    Conclude,
    Commit,
    AppendLogs,
    Beat,
    Identify,
    SwapTemplate,
    Jobs,
    JobsWithKeys,
    ChildrenOfStep,
    DirtyChildren,
    Lane,
    Watched,
    Backlogs,
    Newest,
    NewestOfSource,
    IsSilent,
    Nodes,
    Schedule,
    Window,
    Schedules,
    Skips,
    Log,
    Templates,
}

impl Sql {
    pub fn text(self) -> &'static str {
        match self {
            Self::Conclude => "SELECT time_or_now($1), CASE WHEN $2 THEN pg_notify($3, $4)::text END",
            Self::Commit => "CALL apply_commits($1, $2, $3, $4, $5, $6, $7, NULL, NULL)",
            Self::AppendLogs => "CALL append_logs($1, $2, NULL)",
            Self::Beat => "CALL beat($1, $2, $3, $4, $5, $6)",
            Self::Identify => "CALL identify($1, $2)",
            Self::SwapTemplate => "CALL swap_template($1, $2, $3, NULL)",
            Self::Jobs => {
                "SELECT (SELECT record_of(jobs) FROM jobs WHERE id = wanted)
                 FROM unnest($1::bigint[]) wanted"
            }
            Self::JobsWithKeys => {
                "SELECT (SELECT record_of(jobs) FROM keys JOIN jobs ON id = job WHERE keys.key = wanted)
                 FROM unnest($1::text[]) wanted"
            }
            Self::ChildrenOfStep => {
                "SELECT record_of(jobs) FROM jobs WHERE parent = $1 AND step = $2
                 ORDER BY rank, id DESC LIMIT $3"
            }
            // Ranges in place of equalities, here and below, leave the planner only the index that is meant.
            Self::DirtyChildren => {
                "SELECT record_of(jobs) FROM jobs WHERE is_dirty AND parent BETWEEN $1 AND $1
                 ORDER BY parent DESC, id DESC LIMIT $2"
            }
            Self::Lane => {
                "SELECT record_of(jobs) FROM jobs
                 WHERE lane = $2 AND (due, id) > ($3, $4) AND due <= time_or_now($1) - $5
                   AND id % $6 = $7
                 ORDER BY due, id LIMIT $8"
            }
            Self::Watched => {
                "SELECT record_of(jobs) FROM jobs WHERE watched AND id > $1 ORDER BY id LIMIT $2"
            }
            Self::Backlogs => {
                "SELECT lane, count(*), min(due) FROM jobs
                 WHERE lane > $2 AND due <= (SELECT time_or_now($1)) GROUP BY lane ORDER BY lane"
            }
            Self::Newest => {
                "SELECT id, octet_length(spec) FROM unnest($1::text[]) wanted, LATERAL (
                     SELECT id, spec FROM jobs
                     WHERE parent IS NULL AND NOT watched
                       AND status >= wanted AND (status, id) < (wanted, $2)
                     ORDER BY status DESC, id DESC LIMIT $3) newest
                 UNION ALL (
                     SELECT id, octet_length(spec) FROM jobs
                     WHERE watched AND id < $2 AND parent IS NULL AND status = ANY ($1)
                     ORDER BY id DESC LIMIT $3)"
            }
            Self::NewestOfSource => {
                "SELECT id, octet_length(spec) FROM unnest($1::text[]) wanted, LATERAL (
                     SELECT id, spec FROM jobs
                     WHERE source = $4 AND status >= wanted AND (status, id) < (wanted, $2)
                     ORDER BY status DESC, id DESC LIMIT $3) newest"
            }
            Self::IsSilent => {
                "SELECT NOT EXISTS (SELECT FROM nodes, store WHERE nodes.id = $1 AND live_until > last_beat)"
            }
            Self::Nodes => {
                "SELECT id, name, about, seen_at, live_until FROM nodes
                 WHERE NOT $2 OR live_until > time_or_now($1)"
            }
            Self::Schedule => {
                "SELECT record, has_job(source, $2) FROM schedules WHERE name = $1"
            }
            Self::Window => {
                "SELECT due, name FROM schedules WHERE due <= time_or_now($1) + $2 ORDER BY due, name"
            }
            Self::Schedules => "SELECT name, record FROM schedules WHERE name > $1 ORDER BY name LIMIT $2",
            Self::Skips => {
                "SELECT first, last, reason FROM skips WHERE schedule = $1 ORDER BY first DESC LIMIT $2"
            }
            Self::Log => {
                "WITH RECURSIVE page (until, frames, bytes) AS (
                     SELECT $3::bigint, NULL::bytea, 0
                     UNION ALL
                     SELECT next.until, next.frames, bytes + length(next.frames) FROM page, LATERAL (
                         SELECT until, frames FROM logs
                         WHERE job = $1 AND attempt = $2 AND until > page.until
                         ORDER BY until LIMIT 1) next
                     WHERE bytes < $4)
                 SELECT until - length(frames), frames FROM page WHERE bytes > 0"
            }
            Self::Templates => {
                "SELECT name, text FROM templates WHERE $1::text IS NULL OR name = $1 ORDER BY name"
            }
        }
    }
}
