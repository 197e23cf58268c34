//! `jobproof audit`

use std::fs::File;
use std::io::{self, BufReader};
use std::path::PathBuf;

use jobproof_model::guarantees::history::{Kind, Line};
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::{ExecutorKind, Outcome, Status};
use jobproof_sim::audit::{Audit, Sighting, Violation, audit};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::colour;
use crate::output::{Exit, Failure, Output, count, printable, table};

#[derive(clap::Args)]
pub struct Arguments {
    /// A history in JSON Lines, or - for standard input
    #[arg(required_unless_present = "schema")]
    file: Option<PathBuf>,
    /// Print the JSON Schema of a line
    #[arg(long, conflicts_with = "file")]
    schema: bool,
}

pub fn run(arguments: Arguments, output: Output) -> Result<Exit, Failure> {
    let Some(path) = arguments.file else {
        output.print(&schema(), format!("{:#}", schema()));
        return Ok(Exit::DONE);
    };
    let (name, audited) = match path.to_str() {
        Some("-") => ("standard input".into(), audit(io::stdin().lock())),
        _ => {
            let file = File::open(&path).map_err(|error| {
                Failure::bad_input(format!("cannot read {}: {error}", path.display()))
            })?;
            (path.display().to_string(), audit(BufReader::with_capacity(1 << 16, file)))
        }
    };
    let audit = audited.map_err(|bad| Failure::bad_input(format!("{name}, {bad}")))?;
    let document = json!({
        "events": audit.events,
        "jobs": audit.jobs,
        "guarantees": audit.verdicts,
        "missing": audit.missing,
        "violation_count": audit.violation_count,
        "violations": audit.violations,
    });
    output.print(&document, describe(&audit));
    let any = |wanted| audit.verdicts.values().any(|&verdict| verdict == wanted);
    Ok(match (any(Verdict::Broken), any(Verdict::Holds) && audit.ends_quiet) {
        (true, _) => Exit::NO,
        (false, true) => Exit::DONE,
        (false, false) => Exit::NO_VERDICT,
    })
}

fn describe(audit: &Audit) -> String {
    let row = |(guarantee, verdict): (&Guarantee, &Verdict)| {
        let why = audit.missing.get(guarantee).map(|kinds| {
            let name = |kind: &Kind| match kind {
                Kind::Quiet => "final quiet".to_owned(),
                kind => kind.to_string(),
            };
            match Vec::from_iter(kinds.iter().map(name)).join(", ") {
                none if none.is_empty() => "it lacks `at`, `queued_at` or `started_at`".to_owned(),
                kinds => format!("it has no {kinds}"),
            }
        });
        [format!("  {guarantee}"), colour::verdict(*verdict), why.unwrap_or_default()]
    };
    let mut text = format!(
        "Events: {}. Jobs: {}.\n\n{}\n",
        count(audit.events),
        count(audit.jobs as u64),
        table(audit.verdicts.iter().map(row))
    );
    for Violation { guarantee, how, line, lines } in &audit.violations {
        let mut sightings = Vec::from_iter(
            lines.iter().flat_map(|(job, own)| own.iter().map(move |sighting| (job, sighting))),
        );
        sightings.sort_by_key(|(_, sighting)| sighting.line);
        let rows = sightings.into_iter().map(
            |(job, Sighting { line, event, attempt, status, outcome })| {
                let detail = status
                    .map(|status| status.to_string())
                    .or(outcome.map(|outcome| outcome.to_string()));
                [
                    format!("  line {line}"),
                    printable(job),
                    format!("attempt {attempt}"),
                    format!("{event} {}", detail.unwrap_or_default()),
                ]
            },
        );
        text += &format!("\nLine {line} breaks {guarantee}: {how}.\n{}\n", table(rows));
    }
    match audit.violation_count - audit.violations.len() as u64 {
        0 => text,
        more => text + &format!("\nThere are {} more of the same kinds.\n", count(more)),
    }
}

fn schema() -> Value {
    fn names<T: VariantArray + serde::Serialize>() -> Value {
        json!({"enum": T::VARIANTS})
    }
    let (id, time) =
        (json!({"type": ["string", "integer"]}), json!({"type": "string", "format": "date-time"}));
    let (flag, number) = (json!({"type": "boolean"}), json!({"type": "integer", "minimum": 0}));
    let groups = [
        ("event", names::<Kind>()),
        ("status", names::<Status>()),
        ("outcome", names::<Outcome>()),
        ("executor", names::<ExecutorKind>()),
        ("attempt", json!({"type": "integer", "minimum": 1})),
        ("job key parent execution", id),
        ("at queued_at started_at finished_at last next", time),
        ("retry_lost force was_running allow_rerun has_users_stop is_clean", flag),
        ("position step partition children", number),
    ];
    let properties = groups.iter().flat_map(|(fields, schema)| {
        fields.split(' ').map(move |field| (field.to_owned(), schema.clone()))
    });
    let requirement = |&kind: &Kind| {
        let subjects: &[&str] = match kind {
            Kind::Quiet => &["event"],
            Kind::KeyExpired => &["key"],
            Kind::ExecutionEnded | Kind::ExecutionVanished => &["job", "execution"],
            _ => &["job"],
        };
        let one_of = Vec::from_iter(subjects.iter().map(|field| json!({"required": [field]})));
        json!({"if": {"properties": {"event": {"const": kind}}}, "then": {"required": Line::needs(kind), "anyOf": one_of}})
    };
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "One line of a history, for jobproof audit",
        "type": "object",
        "required": ["event"],
        "properties": serde_json::Map::from_iter(properties),
        "allOf": Vec::from_iter(Kind::VARIANTS.iter().map(requirement)),
    })
}
