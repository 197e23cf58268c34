//! The examples that end each command's `--help`.

/// Each is shown under the command that it begins with.
const EXAMPLES: &[&str] = &[
    "verify",
    "designs",
    "check --design lease-takeover",
    "check --executor blind --nodes 2 --faults 1 --save found.toml",
    "sim --seeds 0..100",
    "sim --for 10m --store memory",
    "replay found.toml --html found.html",
    "audit history.jsonl",
    "serve",
    "serve --store postgres://jobs@db.example/jobs --pool loads=4",
    "run --wait -- echo hello",
    "run --key nightly-0102 --retries 3 --timeout 2h -- ./load.sh",
    "run --file nightly.toml --set day=2027-01-02",
    "stop 12 --wait",
    "restart 12 --set day=2027-01-03 --wait",
    "abandon 12",
    "wait 12",
    "show 12 --json",
    "why 12",
    "list --status failed,lost",
    "logs 12 --follow",
    "nodes",
    "ui",
    "checkpoint row-5000",
    "template add load --file load.toml",
    "schedule add nightly --cron '0 2 * * *' --tz Europe/Paris -- ./load.sh",
    "schedule preview --cron '30 2 * * *' --tz Europe/Paris",
    "bench bulk",
    "bench single --store postgres://jobs@db.example/jobs --via http",
    "completions bash",
];
const FIRST_STEPS: [&str; 4] = ["verify", "serve", "run --wait -- echo hello", "ui"];

pub fn add(program: clap::Command) -> clap::Command {
    program.after_help(section(FIRST_STEPS.iter())).mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let own = EXAMPLES.iter().filter(|line| line.split(' ').next() == Some(&name));
        command.after_help(section(own))
    })
}

fn section<'a>(lines: impl Iterator<Item = &'a &'static str>) -> String {
    lines.fold("Examples:".to_owned(), |text, line| format!("{text}\n  jobproof {line}"))
}

#[cfg(test)]
mod tests {
    use clap::{CommandFactory, Parser};

    use super::*;
    use crate::Arguments;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        for line in EXAMPLES.iter().chain(&FIRST_STEPS) {
            let words = shell_words::split(&format!("jobproof {line}")).unwrap();
            Arguments::try_parse_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
        }
        for command in add(Arguments::command()).get_subcommands().filter(|c| !c.is_hide_set()) {
            let help = command.get_after_help().unwrap().to_string();
            assert!(help.contains("jobproof"), "{} has no example", command.get_name());
        }
    }
}
