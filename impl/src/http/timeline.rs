//! What happened to a job, when, on which node and why, as its record tells it.

use jobproof_model::lifecycle::{Attempt, End, Job, NodeId, Origin, Timestamp};

use super::directory::Directory;
use super::wire::Happening;

pub(super) fn of(job: &Job, directory: &Directory) -> Vec<Happening> {
    let mut timeline = Vec::new();
    for (id, attempt) in job.numbered() {
        let first = timeline.len();
        let mut add =
            |at: Option<Timestamp>, what: &str, node: Option<NodeId>, why: Option<String>| {
                timeline.extend(at.map(|at| Happening {
                    at: at.to_jiff(),
                    attempt: id.number,
                    what: what.into(),
                    node: node.map(|node| directory.name(node)),
                    why,
                }));
            };
        let Attempt { times, launch, stop, end, .. } = attempt;
        let launcher = launch.as_ref().map(|launch| launch.node);
        add(Some(times.queued_at), "queued", None, why_queued(attempt));
        add(launch.as_ref().map(|launch| launch.at), "launched", launcher, None);
        add(times.started_at, "started", launcher, None);
        // A node that was down may find the timeout passed before it finds that the attempt had ended.
        add(
            attempt.timed_out_at.filter(|&at| times.finished_at.is_none_or(|end| at <= end)),
            "timed out",
            None,
            None,
        );
        if let Some(stop) = stop {
            add(Some(stop.at), "stop requested", Some(stop.node), None);
        }
        if let Some(end) = end {
            add(
                times.finished_at,
                end.status.into(),
                attempt.handle().and(launcher),
                why_ended(end),
            );
        }
        add(job.abandoned_at.filter(|_| id == job.latest_id()), "abandoned", None, None);
        timeline[first..].sort_by_key(|happening| happening.at);
    }
    timeline
}

fn why_queued(attempt: &Attempt) -> Option<String> {
    match (
        attempt.origin,
        attempt.due.filter(|_| attempt.launch.is_none() && attempt.end.is_none()),
    ) {
        (Origin::Submit, _) => None,
        (Origin::Restart, _) if let Some(under) = attempt.under => {
            Some(format!("for attempt {under} of its parent"))
        }
        (Origin::Retry, Some(due)) => Some(format!("retry, not before {:.0}", due.to_jiff())),
        (origin, _) => Some(origin.to_string()),
    }
}

fn why_ended(end: &End) -> Option<String> {
    let exit_code = end.exit_code.map(|code| format!("exit code {code}"));
    match (&end.reason, exit_code) {
        (Some(reason), Some(exit_code)) => Some(format!("{reason}; {exit_code}")),
        (reason, exit_code) => reason.as_ref().map(ToString::to_string).or(exit_code),
    }
}
