//! What jobproof promises: the events that can happen to a job, and a monitor for each guarantee.
//!
//! Nothing here knows the protocol. A judge that shared the code it judges would share its bugs.

mod application;
mod event;
mod family;
pub mod history;
mod ledger;
mod monitors;
mod slots;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

pub use event::{ChildId, Event};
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
    SafeCheckpoint,
    OneFirePerSlot,
    RecoveryOrder,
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
    /// `worst` is that of the breaches found. `complete` says that the search was not cut short.
    pub fn new(worst: Option<Self>, complete: bool) -> Self {
        match worst {
            Some(Self::Broken) => Self::Broken,
            _ if !complete => Self::Undecided,
            worst => worst.unwrap_or(Self::Holds),
        }
    }
}

/// A broken guarantee, and how it broke.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Breach {
    pub guarantee: Guarantee,
    pub how: &'static str,
    /// No design could have done better with this kind of executor.
    pub is_unavoidable: bool,
}

impl Breach {
    // The ways that an audit has to tell apart, since a bare history may only seem to show them.
    pub const NEVER_CLEANED: &str = "an attempt is never cleaned";
    pub const DELETED_DIRTY: &str =
        "an acknowledged job was deleted before it had ended and was clean";
    pub const STEP_DELETED_DIRTY: &str = "a step was deleted before it was clean";
    pub const APPLICATION_NEVER_CLEANED: &str = "the application is never cleaned";
    pub const APPLICATION_DELETED_DIRTY: &str = "an application was deleted before it was clean";
    pub const UNTRUE_STATUS: &str = "the status shown is not what happened";
    pub const UNTRUE_TIMES: &str = "the times shown are not the executor's";

    pub fn verdict(self) -> Verdict {
        if self.is_unavoidable { Verdict::NotPromised } else { Verdict::Broken }
    }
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
            let of_family = || family::judge(guarantee, self, self.family.as_ref()?, event);
            let of_application =
                || application::judge(guarantee, self, self.application.as_ref()?, event);
            let how = monitors::judge(guarantee, self, event)
                .or_else(of_family)
                .or_else(of_application)?;
            let is_unavoidable = monitors::is_unavoidable(guarantee, self, event);
            Some(Breach { guarantee, how, is_unavoidable })
        })
    }
}
