//! `jobproof replay`

use std::path::PathBuf;

use jobproof_model::designs::Design;
use jobproof_sim::{Scenario, replay};
use serde_json::json;

use super::{exit_for, verdict_table};
use crate::output::{Exit, Failure, Output};
use crate::values::read_text;

#[derive(clap::Args)]
pub struct Arguments {
    /// A scenario, as `check --save` and `sim --save` write them
    file: PathBuf,
    /// Run its steps on this design [default: the one that the file names]
    #[arg(long, value_name = "NAME", value_parser = Design::named)]
    design: Option<&'static Design>,
}

pub fn run(Arguments { file, design }: Arguments, output: Output) -> Result<Exit, Failure> {
    let scenario: Scenario = read_text(&file)?
        .parse()
        .map_err(|bad| Failure::bad_input(format!("{}, {bad}", file.display())))?;
    let design =
        design.map_or_else(|| Design::named(&scenario.design), Ok).map_err(Failure::bad_input)?;
    design.check_executor(scenario.executor).map_err(Failure::bad_input)?;

    let replayed = replay(&scenario, design);
    let verdicts = replayed.verdicts();
    let stuck = replayed.stuck.as_ref().map(ToString::to_string);
    let mut text = format!(
        "{} on a {} executor, with real nodes and real SQLite:\n{}",
        design.name, scenario.executor, replayed.story
    );
    text.extend(stuck.iter().map(|stuck| format!("      No verdict, since {stuck}.\n")));
    text += &format!("\n{}", verdict_table(&verdicts));
    output.print(
        &json!({"design": design.name, "guarantees": verdicts, "cannot_apply": stuck}),
        text,
    );
    Ok(exit_for(&verdicts))
}
