//! The `jobproof` command: arguments and printing.

mod evidence;
mod output;
mod values;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use output::{Exit, Failure, Output};

// The checker and the simulator spend a third of their time in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A job manager that comes with the evidence that it never submits a job twice and never loses a
/// stop.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check the shipped design, simulate real nodes, and catch every known-bad design
    Verify,
    /// List the built-in designs
    Designs,
    /// Explore every interleaving of a design, within bounds
    Check(evidence::check::Arguments),
    /// Run real nodes under seeded faults
    Sim(evidence::sim::Arguments),
    /// Run a saved scenario on real nodes and real SQLite
    Replay(evidence::replay::Arguments),
}

fn main() -> ExitCode {
    let Arguments { json, command } = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) if error.use_stderr() && asks_for_json() => {
            let message = error.to_string();
            let failure = Failure::bad_input(message.trim_start_matches("error: ").trim_end());
            return Output { json: true }.fail(failure).into();
        }
        Err(error) => error.exit(),
    };
    let output = Output { json };
    let result: Result<Exit, Failure> = match command {
        Command::Verify => Ok(evidence::verify::run(output)),
        Command::Designs => Ok(evidence::designs::run(output)),
        Command::Check(arguments) => evidence::check::run(arguments, output),
        Command::Sim(arguments) => evidence::sim::run(arguments, output),
        Command::Replay(arguments) => evidence::replay::run(arguments, output),
    };
    result.unwrap_or_else(|failure| output.fail(failure)).into()
}

/// For arguments that cannot be parsed.
fn asks_for_json() -> bool {
    std::env::args_os().take_while(|argument| argument != "--").any(|argument| argument == "--json")
}
