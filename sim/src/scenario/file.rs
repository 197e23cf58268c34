//! Scenario files: TOML, with one step to a line.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jobproof_model::designs::Design;
use jobproof_model::guarantees::Guarantee;
use jobproof_model::lifecycle::{ExecutorKind, Name};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::{Action, Fate, Policy, Scenario, Step};

const FORMAT: u32 = 1;
const NODES_MAX: u8 = 26;
/// A century, in milliseconds.
const CLOCK_MAX: u64 = 100 * 365 * 24 * 3_600_000;

/// What is wrong with a scenario file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct BadScenario {
    pub line: usize,
    pub cause: String,
}

#[derive(Deserialize)]
struct Header {
    format: Spanned<u32>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: u32,
    design: Spanned<Name>,
    executor: Spanned<ExecutorKind>,
    nodes: Spanned<u8>,
    #[serde(default)]
    breaks: Vec<Guarantee>,
    #[serde(default)]
    jobs: BTreeMap<Spanned<Name>, Policy>,
    steps: Vec<Spanned<Step>>,
}

impl FromStr for Scenario {
    type Err = BadScenario;

    fn from_str(text: &str) -> Result<Self, BadScenario> {
        let bad = |offset: usize, cause: String| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            BadScenario { line, cause }
        };
        let unreadable = |error: toml::de::Error| {
            bad(error.span().map_or(0, |span| span.start), error.message().to_owned())
        };
        // An unclosed string upsets the lines after it too, so the earliest error is the one to show.
        let (_, errors) = toml::de::DeTable::parse_recoverable(text);
        if let Some(earliest) =
            errors.into_iter().min_by_key(|error| error.span().map(|span| span.start))
        {
            return Err(unreadable(earliest));
        }
        // The version comes first, since a newer format may have fields that this one refuses.
        let Header { format } = toml::from_str(text).map_err(unreadable)?;
        if *format.get_ref() != FORMAT {
            let cause = format!(
                "this is format {format}, and this version of jobproof reads format {FORMAT}"
            );
            return Err(bad(format.span().start, cause));
        }
        let File { design, executor, nodes, breaks, jobs, steps, .. } =
            toml::from_str(text).map_err(unreadable)?;
        Design::named(design.get_ref())
            .map_err(|error| bad(design.span().start, error.to_string()))?
            .check_executor(*executor.get_ref())
            .map_err(|error| bad(executor.span().start, error.to_string()))?;
        if !(1..=NODES_MAX).contains(nodes.get_ref()) {
            return Err(bad(nodes.span().start, format!("`nodes` must be from 1 to {NODES_MAX}")));
        }
        let nodes = nodes.into_inner();
        for step in &steps {
            check(step.get_ref(), nodes).map_err(|cause| bad(step.span().start, cause))?;
        }
        for (key, policy) in &jobs {
            policy.spec().check().map_err(|error| bad(key.span().start, error.to_string()))?;
            if steps.iter().all(|step| step.get_ref().job != *key.get_ref()) {
                return Err(bad(key.span().start, format!("no step is about the job {key}")));
            }
        }
        let jobs = jobs.into_iter().map(|(key, policy)| (key.into_inner(), policy)).collect();
        let steps = steps.into_iter().map(Spanned::into_inner).collect();
        Ok(Self {
            design: design.into_inner(),
            executor: executor.into_inner(),
            nodes,
            breaks,
            jobs,
            steps,
        })
    }
}

fn check(step: &Step, nodes: u8) -> Result<(), String> {
    let action = step.action;
    let fate_fits = match step.fate {
        Fate::Applied => true,
        Fate::Dropped | Fate::ReplyLost | Fate::Late | Fate::Lands => action.is_call(),
        Fate::Refused => matches!(action, Action::Prepare | Action::Execute),
        Fate::Reused => action == Action::Prepare,
        Fate::Silent => action == Action::CheckNode,
    };
    Err(match step.node {
        None if !matches!(action, Action::End | Action::Vanish) => {
            format!("`{action}` needs a `node`")
        }
        Some(node) if node.0 >= nodes.into() => {
            format!("there is no node {node}: `nodes` is {nodes}")
        }
        _ if step.job.is_empty() && action != Action::Crash => format!("`{action}` needs a `job`"),
        _ if step.outcome.is_some() != (action == Action::End) => {
            "`end` needs an `outcome`, and nothing else takes one".to_owned()
        }
        _ if step.every_ms.is_some_and(|every| every > 0) != matches!(action, Action::AddSchedule | Action::UpdateSchedule) => "a schedule is added or updated with an `every_ms` above zero, and nothing else takes one".to_owned(),
_ if step.attempt == 0 || step.execution == 0 || step.number == 0 => {
            "attempts, executions and checkpoints are numbered from 1".to_owned()
        }
        _ if step.attempt.max(step.number) > 1000 => {
            "`attempt` and `number` must be at most 1000".to_owned()
        }
        _ if step.clock > CLOCK_MAX => format!("`clock` must be at most {CLOCK_MAX}"),
        _ if !fate_fits => format!("`{action}` cannot have the fate `{}`", step.fate),
        _ => return Ok(()),
    })
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "format = {FORMAT}")?;
        writeln!(f, "design = {}", inline(&self.design)?)?;
        writeln!(f, "executor = {}", inline(&self.executor)?)?;
        writeln!(f, "nodes = {}", self.nodes)?;
        writeln!(f, "breaks = {}", inline(&self.breaks)?)?;
        if !self.jobs.is_empty() {
            writeln!(f, "jobs = {}", inline(&self.jobs)?)?;
        }
        writeln!(f, "steps = [")?;
        for step in &self.steps {
            writeln!(f, "  {},", inline(step)?)?;
        }
        writeln!(f, "]")
    }
}

fn inline(value: &impl Serialize) -> Result<String, fmt::Error> {
    let mut text = String::new();
    value.serialize(toml::ser::ValueSerializer::new(&mut text)).map_err(|_| fmt::Error)?;
    Ok(text)
}
