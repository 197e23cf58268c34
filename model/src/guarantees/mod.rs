//! What jobproof promises: the events that can happen to a job, and a monitor for each guarantee.
//!
//! Nothing here knows the protocol. A judge that shared the code it judges would share its bugs.

mod event;
mod ledger;
mod monitors;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

use crate::lifecycle::ExecutorKind;
pub use event::Event;
pub use ledger::Ledger;

/// A promise that a monitor can find broken.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumString,
    VariantArray,
    strum::IntoStaticStr
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Guarantee {
    NoDoubleSubmission,
    NoLostStop,
    NoOrphan,
    NoLostJob,
    TrueStatus,
    TrueTimes,
}

impl Guarantee {
    /// Nobody can stop or track what a `blind` executor accepted without saying so.
    pub fn is_promised(self, kind: ExecutorKind) -> bool {
        kind != ExecutorKind::Blind || !matches!(self, Self::NoLostStop | Self::NoOrphan)
    }
}

/// What a check or a run showed about a guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Holds,
    Broken,
    Undecided,
    /// Broken, where the kind of executor makes that unavoidable.
    NotPromised,
}

impl Verdict {
    /// `complete` says that the search for a breach was not cut short.
    pub fn new(guarantee: Guarantee, kind: ExecutorKind, broken: bool, complete: bool) -> Self {
        match (broken, complete) {
            (true, _) if guarantee.is_promised(kind) => Self::Broken,
            (true, _) => Self::NotPromised,
            (false, true) => Self::Holds,
            (false, false) => Self::Undecided,
        }
    }
}

/// A broken guarantee, and how it broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Breach {
    pub guarantee: Guarantee,
    pub how: &'static str,
}

impl Ledger {
    /// Judges `event` against all that came before it, and then remembers it.
    pub fn record(&mut self, event: Event, breaches: &mut Vec<Breach>) {
        breaches.extend(self.judge(event));
        self.note(event);
    }

    /// What would be broken if `event` happened now.
    pub fn judge(&self, event: Event) -> impl Iterator<Item = Breach> {
        Guarantee::VARIANTS.iter().filter_map(move |&guarantee| {
            monitors::judge(guarantee, self, event).map(|how| Breach { guarantee, how })
        })
    }
}
