//! Jobs and nodes, as text for people.

use jiff::Timestamp;
use jobproof_manager::Status;
use jobproof_manager::http::wire::{AttemptView, JobList, JobView, NodeList, PoolList, Why};

use super::tree;
use crate::colour;
use crate::output::{printable, table};

const LABEL_CHARS_MAX: usize = 60;

fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

/// Such as "failed with exit code 3".
pub fn outcome(attempt: &AttemptView) -> String {
    let verb = match attempt.status {
        Status::Succeeded | Status::Failed => colour::status(attempt.status),
        Status::Stopped | Status::Lost => format!("was {}", colour::status(attempt.status)),
        status => format!("is {}", colour::status(status)),
    };
    match (&attempt.reason, attempt.exit_code) {
        (Some(reason), _) if attempt.status != Status::Stopped => {
            format!("{verb}: {}", printable(reason))
        }
        (_, Some(code)) if attempt.status == Status::Failed => {
            format!("{verb} with exit code {code}")
        }
        _ => verb,
    }
}

pub fn summary(job: &JobView) -> String {
    match (job.status, &job.reason) {
        (Status::Abandoned, _) => format!("job {} is abandoned", job.id),
        (_, Some(obstacle)) if !job.latest().status.has_ended() => {
            format!("job {} is {}: {obstacle}", job.id, job.status)
        }
        (Status::Stopped, _) => format!("job {} was stopped", job.id),
        (status, _) if status != job.latest().status => format!(
            "job {} is {status}: its driver {}, and its jobs have not all ended",
            job.id,
            outcome(job.latest())
        ),
        (Status::Queued, _) if let [.., last, _] = &job.attempts[..] => {
            format!("job {} is queued, after attempt {} {}", job.id, last.number, outcome(last))
        }
        _ => format!("job {} {}", job.id, outcome(job.latest())),
    }
}

pub fn job(job: &JobView) -> String {
    let latest = job.latest();
    let duration = |duration| humantime::format_duration(duration).to_string();
    let retries = (job.retries > 0).then(|| {
        let lost = if job.retry_lost { ", also when lost" } else { "" };
        format!("{}, with a back-off from {}{lost}", job.retries, duration(job.backoff))
    });
    let facts = [
        ("name", job.name.clone()),
        ("part of", job.parent.map(|parent| format!("job {parent}"))),
        ("partition", job.partition.map(|index| index.to_string())),
        ("progress", tree::progress(job)),
        ("key", Some(job.key.clone())),
        ("template", job.template.clone()),
        ("schedule", job.schedule.clone()),
        ("instant", job.scheduled_at.map(|at| at.to_string())),
        ("state", job.state.as_ref().map(ToString::to_string)),
        ("command", latest.command.as_ref().map(shell_words::join)),
        ("folder", latest.cwd.clone()),
        ("env", Some(job.env.join(", ")).filter(|names| !names.is_empty())),
        ("executor", job.steps.is_empty().then(|| job.executor.clone())),
        ("pool", job.steps.is_empty().then(|| job.pool.clone())),
        ("retries", retries),
        ("timeout", job.timeout.map(duration)),
        ("handle", latest.handle.clone()),
    ];
    let facts =
        facts.into_iter().filter_map(|(name, value)| Some([name.into(), printable(&value?)]));
    let happenings = job.timeline.iter().map(|happening| {
        let [node, why] = [&happening.node, &happening.why]
            .map(|text| printable(text.as_deref().unwrap_or_default()));
        [time(happening.at), happening.attempt.to_string(), happening.what.clone(), node, why]
    });
    let heading = ["WHEN", "ATTEMPT", "WHAT", "NODE", "WHY"].map(String::from);
    let steps = (!job.steps.is_empty() || !job.children.is_empty()).then(|| tree::draw(job));
    let parts = [
        Some(summary(job)),
        Some(table(facts)),
        steps,
        Some(table([heading].into_iter().chain(happenings))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join("\n\n")
}

pub fn list(list: &JobList) -> String {
    let row = |job: &JobView| {
        let command = job.latest().command.as_ref().map(shell_words::join);
        let label = job.name.clone().or(command).unwrap_or_else(|| job.executor.clone());
        let label = job.scheduled_at.map_or(label.clone(), |at| format!("{label} at {at}"));
        let more = if label.chars().count() > LABEL_CHARS_MAX { "..." } else { "" };
        let took = job
            .started_at
            .zip(job.finished_at)
            .map(|(start, finish)| format!("{:.3}s", finish.duration_since(start).as_secs_f64()));
        [
            job.id.to_string(),
            colour::status(job.status),
            job.exit_code.map_or_default(|code| code.to_string()),
            format!("{:.0}", job.queued_at),
            took.unwrap_or_default(),
            printable(&format!("{label:.LABEL_CHARS_MAX$}{more}")),
            printable(&format!("{:.LABEL_CHARS_MAX$}", job.reason.as_deref().unwrap_or_default())),
        ]
    };
    let heading = ["ID", "STATUS", "EXIT", "QUEUED", "TOOK", "JOB", "WHY"].map(String::from);
    table([heading].into_iter().chain(list.jobs.iter().map(row)))
}

pub fn nodes(list: &NodeList) -> String {
    let rows = list.nodes.iter().map(|node| {
        let pools =
            Vec::from_iter(node.pools.iter().map(|(pool, slots)| format!("{pool}={slots}")));
        [
            printable(&node.name),
            if node.live { colour::good("live") } else { colour::bad("down") },
            format!("{:.0}", node.seen_at),
            format!("{:+}ms", node.clock_skew_ms),
            printable(node.address.as_deref().unwrap_or_default()),
            pools.join(","),
            node.executors.join(","),
        ]
    });
    table(
        [["NAME", "STATE", "SEEN", "SKEW", "ADDRESS", "POOLS", "EXECUTORS"].map(String::from)]
            .into_iter()
            .chain(rows),
    )
}

pub fn pools(list: &PoolList) -> String {
    let rows = list.pools.iter().map(|pool| {
        let oldest = pool.oldest_queued_at.map_or_default(|at| format!("{at:.0}"));
        [printable(&pool.name), pool.slots.to_string(), pool.queued.to_string(), oldest]
    });
    table([["POOL", "SLOTS", "QUEUED", "OLDEST"].map(String::from)].into_iter().chain(rows))
}

pub fn why(Why { id, status, cause, waiting_for, since, next }: &Why) -> String {
    let age = Timestamp::now().duration_since(*since).as_secs().max(0).cast_unsigned();
    let age = humantime::format_duration(std::time::Duration::from_secs(age));
    table([
        [format!("job {id}"), colour::status(*status)],
        ["why".into(), format!("{cause}: {}", printable(waiting_for))],
        ["since".into(), format!("{since:.0}, {age} ago")],
        ["next".into(), printable(next)],
    ])
}
