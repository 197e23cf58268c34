//! Colour for the words that a reader looks for first. It is taken out again as the text is
//! printed, unless that goes to a terminal and `NO_COLOR` is unset.

use std::fmt::Display;

use anstyle::AnsiColor;
use jobproof_manager::Status;
use jobproof_model::guarantees::Verdict;

fn paint(colour: AnsiColor, text: impl Display) -> String {
    let style = colour.on_default();
    format!("{style}{text}{style:#}")
}

pub fn good(text: impl Display) -> String {
    paint(AnsiColor::Green, text)
}

pub fn bad(text: impl Display) -> String {
    paint(AnsiColor::Red, text)
}

pub fn status(status: Status) -> String {
    match status {
        Status::Succeeded => good(status),
        Status::Failed | Status::Lost => bad(status),
        Status::Stopping | Status::Suspended => paint(AnsiColor::Yellow, status),
        Status::Starting | Status::Running => paint(AnsiColor::Cyan, status),
        Status::Queued | Status::Stopped | Status::Abandoned => status.to_string(),
    }
}

pub fn verdict(verdict: Verdict) -> String {
    match verdict {
        Verdict::Holds => good(verdict),
        Verdict::Broken => bad(verdict),
        Verdict::Undecided => paint(AnsiColor::Yellow, verdict),
        Verdict::NotPromised => verdict.to_string(),
    }
}
