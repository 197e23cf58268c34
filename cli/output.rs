//! How results, errors and progress reach the user.

use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use serde_json::json;
use tabwriter::TabWriter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit(pub u8);

impl Exit {
    pub const DONE: Self = Self(0);
    /// A guarantee is broken, or the request was refused.
    pub const NO: Self = Self(1);
    pub const BAD_INPUT: Self = Self(2);
    pub const NO_VERDICT: Self = Self(3);
    /// Any failure of a command that otherwise exits as its job did.
    pub const OWN_ERROR: Self = Self(125);
    pub const INTERRUPTED: Self = Self(130);
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// Why a command has no result to print.
#[derive(Debug)]
pub struct Failure {
    pub exit: Exit,
    pub code: &'static str,
    pub message: String,
}

impl Failure {
    pub fn bad_input(message: impl Display) -> Self {
        Self { exit: Exit::BAD_INPUT, code: "bad-input", message: message.to_string() }
    }

    pub fn refused(code: &'static str, message: impl Display) -> Self {
        Self { exit: Exit::NO, code, message: message.to_string() }
    }
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints the command's one result: the document under `--json`, and otherwise the text.
    pub fn print(self, document: &impl Serialize, text: impl Display) {
        let written = if self.json {
            let document = serde_json::to_string(document).expect("results are plain data");
            writeln!(std::io::stdout(), "{document}")
        } else {
            writeln!(anstream::stdout(), "{}", text.to_string().trim_end())
        };
        match written {
            // A reader that has gone, as `head` does, is no reason to change the exit code.
            Err(error) if error.kind() != ErrorKind::BrokenPipe => {
                eprintln!("jobproof: cannot write to standard output: {error}");
                std::process::exit(Exit::BAD_INPUT.0.into());
            }
            _ => {}
        }
    }

    pub fn fail(self, Failure { exit, code, message }: Failure) -> Exit {
        remark(&message);
        if self.json {
            self.print(&json!({"error": {"code": code, "message": message}}), "");
        }
        exit
    }
}

/// A remark on standard error. If nobody reads that, it is no reason to fail.
pub fn remark(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "jobproof: {text}");
}

/// Users' text, which must not be able to steer a terminal or forge a line.
pub fn printable(text: &str) -> String {
    let shown = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}

/// Rows in aligned columns.
pub fn table<R: IntoIterator<Item: ToString>>(rows: impl IntoIterator<Item = R>) -> String {
    let mut table = TabWriter::new(Vec::new()).minwidth(0).ansi(true);
    for row in rows {
        let cells = Vec::from_iter(row.into_iter().map(|cell| cell.to_string()));
        writeln!(table, "{}", cells.join("\t")).expect("memory takes any text");
    }
    let table = table.into_inner().expect("memory takes any text");
    Vec::from_iter(String::from_utf8_lossy(&table).lines().map(str::trim_end)).join("\n")
}

/// A bar on standard error if that is a terminal. With no length it only counts.
pub fn progress(length: Option<u64>, what: &'static str) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => (
            ProgressBar::new(length),
            "{bar:30} {human_pos}/{human_len} {prefix}  {elapsed}  {msg}",
        ),
        None => (ProgressBar::new_spinner(), "{spinner} {human_pos} {prefix}  {elapsed}  {msg}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar =
        bar.with_style(style).with_prefix(what).with_finish(indicatif::ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}

/// A number with its thousands marked.
pub fn count(number: u64) -> impl Display {
    indicatif::HumanCount(number)
}
