//! The steps and partitions of a batch job, or the jobs of an application, drawn with their progress.

use std::collections::BTreeMap;

use jobproof_manager::Status;
use jobproof_manager::http::wire::JobView;
use jobproof_manager::lifecycle::Counts;

use crate::colour;
use crate::output::{printable, table};

const PARTITIONS_SHOWN_MAX: usize = 16;
const CHECKPOINT_CHARS_MAX: usize = 40;

pub fn draw(job: &JobView) -> String {
    if job.application {
        let rows = job
            .children
            .iter()
            .map(|child| row(printable(child.name.as_deref().unwrap_or_default()), child));
        return table([heading("NAME")].into_iter().chain(rows));
    }
    let mut by_step: BTreeMap<&str, Vec<&JobView>> = BTreeMap::new();
    for child in &job.children {
        by_step.entry(child.name.as_deref().unwrap_or_default()).or_default().push(child);
    }
    let mut rows = vec![heading("STEP")];
    for step in &job.steps {
        let mut children = by_step.remove(step.name.as_str()).unwrap_or_default();
        let Some(partitions) = step.partitions.filter(|_| !children.is_empty()) else {
            let not_begun = || bare(step.name.clone(), "not begun", String::new());
            rows.push(
                children.first().map_or_else(not_begun, |child| row(step.name.clone(), child)),
            );
            continue;
        };
        rows.push(bare(step.name.clone(), "", tally(&children, partitions)));
        // Those that need attention are the ones to show.
        children.sort_by_key(|child| {
            (
                child.status == Status::Succeeded,
                child.status == Status::Queued,
                child.status == Status::Stopped,
            )
        });
        let more = children.split_off(children.len().min(PARTITIONS_SHOWN_MAX)).len();
        children.sort_by_key(|child| child.partition);
        for (count, child) in (1..).zip(&children) {
            let branch = if count == children.len() && more == 0 { "└─" } else { "├─" };
            rows.push(row(format!("{branch} {}", child.partition.unwrap_or_default()), child));
        }
        rows.extend((more > 0).then(|| bare(format!("└─ {more} more"), "", String::new())));
    }
    table(rows)
}

fn heading(first: &str) -> [String; 5] {
    [first, "JOB", "STATUS", "ATTEMPTS", "PROGRESS"].map(String::from)
}

fn bare(label: String, status: &str, progress: String) -> [String; 5] {
    [label, String::new(), status.into(), String::new(), progress]
}

fn row(label: String, child: &JobView) -> [String; 5] {
    let exit_code =
        child.exit_code.filter(|&code| code != 0).map(|code| format!("exit code {code}"));
    let notes =
        Vec::from_iter(progress(child).into_iter().chain(child.reason.clone().or(exit_code)));
    [
        label,
        child.id.to_string(),
        colour::status(child.status),
        child.attempts.len().to_string(),
        printable(&notes.join("; ")),
    ]
}

pub fn progress(job: &JobView) -> Option<String> {
    match job.latest().counts {
        Some(Counts { read, written, skipped }) => {
            Some(format!("{read} read, {written} written, {skipped} skipped"))
        }
        None => job
            .checkpoint
            .as_ref()
            .map(|value| format!("checkpoint {value:.CHECKPOINT_CHARS_MAX$}")),
    }
}

fn tally(children: &[&JobView], partitions: u32) -> String {
    let mut counts: BTreeMap<Status, u32> = BTreeMap::new();
    children.iter().for_each(|child| *counts.entry(child.status).or_default() += 1);
    let counts = Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {status}")));
    format!("{partitions} partitions: {}", counts.join(", "))
}
