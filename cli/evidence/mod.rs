//! The commands that put a design to the test.

pub mod audit;
pub mod check;
pub mod designs;
mod picture;
pub mod replay;
pub mod sim;
pub mod verify;

use std::collections::BTreeMap;
use std::path::Path;

use jobproof_model::designs::Design;
use jobproof_model::guarantees::{Guarantee, Verdict};
use jobproof_model::lifecycle::ExecutorKind;
use jobproof_sim::{Fault, Faults, Scenario};

use crate::colour;
use crate::output::{Exit, Failure, table};
use crate::values::one_of;

/// What to put to the test, and against which faults.
#[derive(clap::Args)]
pub struct Subject {
    /// A design that `jobproof designs` lists, or a design file
    #[arg(long, default_value = "jobproof", value_name = "NAME|FILE")]
    design: String,
    /// The kind of executor [default: the design's own]
    #[arg(long, value_name = "KIND", value_parser = one_of::<ExecutorKind>(), ignore_case = true)]
    executor: Option<ExecutorKind>,
    /// Switch these kinds of fault off
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = one_of::<Fault>(), ignore_case = true)]
    without: Vec<Fault>,
    /// Switch all other kinds of fault off
    #[arg(long, value_name = "FAULT,...", value_delimiter = ',', value_parser = one_of::<Fault>(), ignore_case = true, hide_possible_values = true)]
    only: Vec<Fault>,
    /// How many threads to use [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl Subject {
    /// The design, if the other flags suit it.
    fn design(&self) -> Result<&'static Design, Failure> {
        let design = design(&self.design)?;
        if let Some(fault) = self.only.iter().find(|fault| self.without.contains(fault)) {
            return Err(Failure::bad_input(format!("`{fault}` is in both --only and --without")));
        }
        self.executor
            .map_or(Ok(()), |kind| design.check_executor(kind))
            .map_err(Failure::bad_input)?;
        Ok(design)
    }

    fn faults(&self) -> Faults {
        let is_on = |fault: &Fault| {
            !self.without.contains(fault) && (self.only.is_empty() || self.only.contains(fault))
        };
        Faults::ALL.iter().filter(is_on).collect()
    }

    fn threads(&self) -> usize {
        self.threads.map_or_else(cores, usize::from)
    }
}

fn design(name: &str) -> Result<&'static Design, Failure> {
    let path = Path::new(name);
    match Design::named(name) {
        Err(_) if path.exists() || name.contains(['.', '/']) => {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy();
            crate::toml_file::read_with(path, |text| Design::parse(text.0, &stem))
        }
        built_in => built_in.map_err(Failure::bad_input),
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn exit_for(verdicts: &BTreeMap<Guarantee, Verdict>) -> Exit {
    let any = |wanted| verdicts.values().any(|&verdict| verdict == wanted);
    match (any(Verdict::Broken), any(Verdict::Undecided)) {
        (true, _) => Exit::NO,
        (false, true) => Exit::NO_VERDICT,
        (false, false) => Exit::DONE,
    }
}

fn verdict_table(verdicts: &BTreeMap<Guarantee, Verdict>) -> String {
    table(
        verdicts
            .iter()
            .map(|(guarantee, verdict)| [format!("  {guarantee}"), colour::verdict(*verdict)]),
    )
}

/// Carries out `--save`, after the result has been printed, and returns the exit code.
fn save(scenario: Option<&Scenario>, path: Option<&Path>, exit: Exit) -> Exit {
    let Some(path) = path else { return exit };
    let shown = path.display();
    match scenario.map(|scenario| std::fs::write(path, scenario.to_string())) {
        None => eprintln!("There is no scenario to save, so {shown} was not written."),
        Some(Ok(())) => eprintln!(
            "Saved. To run it on real nodes: jobproof replay {}",
            shell_words::quote(&shown.to_string())
        ),
        Some(Err(error)) => {
            eprintln!("jobproof: cannot write {shown}: {error}");
            return Exit::BAD_INPUT;
        }
    }
    exit
}
