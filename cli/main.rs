//! The `jobproof` command: arguments and printing.

mod bench;
mod colour;
mod data_folder;
mod evidence;
mod examples;
mod jobs;
mod output;
mod serve;
mod signals;
mod store_name;
mod toml_file;
mod values;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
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
    /// List the built-in designs, or begin one of your own
    Designs(evidence::designs::Arguments),
    /// Explore every interleaving of a design, within bounds
    Check(evidence::check::Arguments),
    /// Run real nodes under seeded faults
    Sim(evidence::sim::Arguments),
    /// Run a saved scenario on real nodes and real SQLite
    Replay(evidence::replay::Arguments),
    /// Judge a history from any job manager
    Audit(evidence::audit::Arguments),
    /// Start a node, which takes requests and runs jobs
    Serve(Box<serve::Settings>),
    #[command(flatten)]
    Jobs(Box<jobs::Command>),
    /// Time real nodes, on tables of their own
    Bench(bench::Arguments),
    /// Print the completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    #[command(hide = true)]
    BenchClient,
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    jobproof_manager::executor::process::Supervisor::this_program();

    let (output, result) = match parse() {
        Ok(Arguments { json, command }) => (Output { json }, run(command, Output { json })),
        Err(error) if error.use_stderr() && (has_flag("--json") || exits_as_its_job()) => {
            let message = error.to_string();
            let failure = Failure::bad_input(message.trim_start_matches("error: ").trim_end());
            (Output { json: has_flag("--json") }, Err(failure))
        }
        Err(error) => error.exit(),
    };
    let exit = result.unwrap_or_else(|failure| match output.fail(failure) {
        _ if exits_as_its_job() => Exit::OWN_ERROR,
        exit => exit,
    });
    exit.into()
}

fn parse() -> Result<Arguments, clap::Error> {
    Arguments::from_arg_matches(&examples::add(Arguments::command()).try_get_matches()?)
}

fn run(command: Command, output: Output) -> Result<Exit, Failure> {
    match command {
        Command::Verify => Ok(evidence::verify::run(output)),
        Command::Designs(arguments) => evidence::designs::run(arguments, output),
        Command::Audit(arguments) => evidence::audit::run(arguments, output),
        Command::Check(arguments) => evidence::check::run(arguments, output),
        Command::Sim(arguments) => evidence::sim::run(arguments, output),
        Command::Replay(arguments) => evidence::replay::run(arguments, output),
        Command::Serve(settings) => serve::run(*settings, output),
        Command::Bench(arguments) => bench::run(arguments, output),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "jobproof", &mut script);
            let script = String::from_utf8_lossy(&script);
            output.print(&serde_json::json!({"script": script}), &script);
            Ok(Exit::DONE)
        }
        Command::BenchClient => bench::client::run(),
        Command::Jobs(command) => jobs::run(*command, output),
    }
}

/// These three also work on arguments that cannot be parsed.
fn own_arguments() -> impl Iterator<Item = OsString> {
    std::env::args_os().skip(1).take_while(|argument| argument != "--")
}

fn has_flag(flag: &str) -> bool {
    own_arguments().any(|argument| argument == flag)
}

/// Then an error of jobproof's own must not be mistaken for the job's exit code.
fn exits_as_its_job() -> bool {
    own_arguments()
        .find(|argument| argument != "--json")
        .is_some_and(|command| command == "wait" || command != "stop" && has_flag("--wait"))
}
