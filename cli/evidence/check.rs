//! `jobproof check`

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use jobproof_checker::{Check, Remedies, Report};
use jobproof_model::designs::Model;
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::ExecutorKind::Held;
use jobproof_sim::Fault;
use serde_json::{Value, json};

use super::{Subject, exit_for, save, verdict_table};
use crate::output::{Exit, Failure, Output, count, progress};
use crate::values::{duration, new_file, one_of};

const REMEDY_TIME: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// What is modelled [default: the design's own]
    #[arg(long, value_parser = one_of::<Model>(), ignore_case = true)]
    model: Option<Model>,
    /// How many nodes share the store
    #[arg(long, default_value_t = 2, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    nodes: u8,
    /// The most faults on any one path [default: the design's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(0..=16))]
    faults: Option<u8>,
    /// The most attempts of the job [default: the design's own]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=8))]
    attempts: Option<u8>,
    /// Do not merge equivalent states
    #[arg(long)]
    no_reduce: bool,
    /// Give up after this long, leaving what has not broken undecided
    #[arg(long, value_name = "D", value_parser = duration)]
    time_limit: Option<Duration>,
    /// Save the first counterexample as a scenario
    #[arg(long, value_name = "FILE", value_parser = new_file)]
    save: Option<PathBuf>,
    /// Do not look for the single changes that would mend a broken guarantee
    #[arg(long)]
    no_remedies: bool,
    /// Serve stateright's explorer on this port of loopback, in place of a verdict
    #[arg(long, value_name = "PORT", num_args = 0..=1, default_missing_value = "7421", conflicts_with = "save")]
    explore: Option<u16>,
}

pub fn run(arguments: Arguments, output: Output) -> Result<Exit, Failure> {
    let subject = &arguments.subject;
    let design = subject.design()?;
    for &fault in subject.only.iter().chain(&subject.without) {
        let advice = match Check::stand_in(fault) {
            Some(stand_in) if stand_in == fault => continue,
            Some(stand_in) => format!("it is modelled as `{stand_in}`, so name that"),
            None => "only `sim` can".to_owned(),
        };
        return Err(Failure::bad_input(format!("`check` cannot switch `{fault}`: {advice}")));
    }
    let defaults = Check::new(design);
    let model = arguments.model.unwrap_or(defaults.model);
    // The other models know only this kind.
    let held = (model != Model::Job && design.executors.contains(&Held)).then_some(Held);
    let check = Check {
        model,
        executor: subject.executor.or(held).unwrap_or(defaults.executor),
        nodes: arguments.nodes,
        faults: arguments.faults.unwrap_or(defaults.faults),
        attempts: arguments.attempts.unwrap_or(defaults.attempts),
        fault_kinds: subject.faults(),
        reduce: !arguments.no_reduce,
        time_limit: arguments.time_limit,
        threads: subject.threads(),
        ..defaults
    };
    if !check.design.models.contains(&check.model) && check.design.is_built_in() {
        return Err(Failure::bad_input(format!(
            "the design {} has no {} model",
            check.design.name, check.model
        )));
    } else if !check.is_modelled() {
        return Err(Failure::bad_input(format!(
            "the {} model has a held executor; `sim` covers the other kinds",
            check.model
        )));
    }
    if let Some(port) = arguments.explore {
        return explore(&check, port, output);
    }
    let report = with_progress(&check, "", || check.run());
    let is_sought = |guarantee: &Guarantee| {
        report.verdicts[guarantee] == Verdict::Broken && !arguments.no_remedies
    };
    let broken = Vec::from_iter(report.verdicts.keys().copied().filter(is_sought));
    // A change should not cost far more than the design that it is to mend.
    let time_limit = check.time_limit.or(Some(REMEDY_TIME + 2 * report.elapsed));
    let remedies = with_progress(&check, "trying other choices", || {
        Check { time_limit, ..check.clone() }.remedies(&broken)
    });
    let mut document = document(&check, &report);
    document["remedies"] = json!(remedies);
    let unchecked = unchecked(&check);
    document["unchecked"] = json!(unchecked);
    let gaps: String = unchecked
        .iter()
        .map(|flags| format!("\nSome of its choices are checked only with {flags}."))
        .collect();
    output.print(&document, describe(&check, &report, &remedies) + &gaps);
    let is_partial = !unchecked.is_empty() && arguments.model.is_none();
    let exit = match exit_for(&report.verdicts) {
        Exit::DONE if is_partial => Exit::NO_VERDICT,
        exit => exit,
    };
    let first = report
        .counterexamples
        .iter()
        .min_by_key(|(guarantee, _)| report.verdicts[guarantee] != Verdict::Broken);
    Ok(save(first.map(|(_, found)| &found.scenario), arguments.save.as_deref(), exit))
}

/// The flags that would cover the choices that this check never comes to.
fn unchecked(check: &Check) -> Vec<String> {
    let Some(choices) = check.design.choices else { return Vec::new() };
    let models = check
        .design
        .models
        .iter()
        .filter(|&&model| model != check.model && choices.departs_in(model));
    let lacks_one_shot =
        check.model == Model::Job && choices.concerns_one_shots() && !check.executor.is_one_shot();
    let executor = lacks_one_shot.then(|| "--executor findable".to_owned());
    let least = choices.attempts_min();
    let attempts = (check.attempts < least).then(|| format!("--attempts {least}"));
    models.map(|model| format!("--model {model}")).chain(executor).chain(attempts).collect()
}

fn explore(check: &Check, port: u16, output: Output) -> Result<Exit, Failure> {
    let in_use = |error| Failure::bad_input(format!("cannot listen on port {port}: {error}"));
    // stateright would only panic, and does not say which port it got.
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .and_then(|free| free.local_addr())
        .map_err(in_use)?;
    let url = format!("http://{address}");
    output.print(&json!({"url": url}), format!("The explorer is at {url}. Ctrl-C ends it."));
    check.explore(address);
    Ok(Exit::DONE)
}

fn with_progress<T>(check: &Check, doing: &'static str, work: impl FnOnce() -> T) -> T {
    let (bar, (running, done)) = (progress(None, "states").with_message(doing), channel::<()>());
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                bar.set_position(check.progress.load(Ordering::Relaxed));
            }
        });
        let _running = running;
        work()
    })
}

pub fn document(check: &Check, report: &Report) -> Value {
    let counterexamples: BTreeMap<_, _> = report
        .counterexamples
        .iter()
        .map(|(guarantee, found)| (guarantee, &found.scenario.steps))
        .collect();
    json!({
        "design": check.design.name,
        "model": check.model,
        "executor": check.executor,
        "nodes": check.nodes,
        "faults": check.faults,
        "fault_kinds": modelled_faults(check),
        "attempts": check.attempts,
        "complete": report.complete,
        "states": report.states,
        "seconds": report.elapsed.as_secs_f64(),
        "guarantees": report.verdicts,
        "counterexamples": counterexamples,
        "reached": report.reached,
    })
}

fn modelled_faults(check: &Check) -> Vec<&'static str> {
    let is_modelled = |fault: &Fault| check.has_fault(*fault);
    check.fault_kinds.iter().filter(is_modelled).map(<&str>::from).collect()
}

pub fn bounds(check: &Check) -> String {
    let some =
        |number: u8, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let last = if check.model == Model::Schedule {
        some(3, "instant")
    } else {
        some(check.attempts, "attempt")
    };
    format!("{}, {}, {last}", some(check.nodes, "node"), some(check.faults, "fault"))
}

fn describe(check: &Check, report: &Report, remedies: &BTreeMap<Guarantee, Remedies>) -> String {
    let mut text = format!(
        "{}, in the {} model, on a {} executor: {}\nKinds of fault: {}\n{} {} states in {:.1} s.\n\n{}\n",
        check.design.name,
        check.model,
        check.executor,
        bounds(check),
        modelled_faults(check).join(", "),
        if report.complete { "Explored all" } else { "Cut short by the time limit, after" },
        count(report.states as u64),
        report.elapsed.as_secs_f64(),
        verdict_table(&report.verdicts),
    );
    let missed: Vec<&str> = check
        .landmarks()
        .filter(|landmark| !report.reached.contains(landmark))
        .map(Into::into)
        .collect();
    if report.complete && !missed.is_empty() && check.design.is_shipped() {
        text += &format!("\nNever reached within these bounds: {}.\n", missed.join(", "));
    }
    for (guarantee, verdict) in &report.verdicts {
        if *verdict == Verdict::Broken && !report.counterexamples.contains_key(guarantee) {
            text += &format!("\nThere was no time to find a shortest way to break {guarantee}.\n");
        }
    }
    for (guarantee, found) in &report.counterexamples {
        text += &format!("\nA shortest way to break {guarantee}:\n{}", found.story);
        if let Some(Remedies { holds_with, undecided }) = remedies.get(guarantee) {
            text += &match &holds_with[..] {
                [] => "      No single change was found that makes it hold.\n".to_owned(),
                changes => format!(
                    "      Within these bounds, it holds with any one of: {}.\n",
                    changes.join("; ")
                ),
            };
            if !undecided.is_empty() {
                text += &format!("      There was no time to decide: {}.\n", undecided.join("; "));
            }
        }
    }
    text
}
