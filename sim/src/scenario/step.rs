//! One step of a scenario: who does what to which job, and how it turns out.

use std::fmt;

use jobproof_model::lifecycle::{Name, Outcome, Rule, Status};
use jobproof_model::protocol::{Edit, Machine, Purpose, Reply, Stage, Task};
use serde::{Deserialize, Serialize};

/// Times are in milliseconds, from any origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    #[serde(rename = "do")]
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<NodeName>,
    /// The job's key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job: Name,
    /// For a restart, the attempt that it follows.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub attempt: u32,
    /// Which of the attempt's existing executions, oldest first.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub execution: u32,
    /// Which of the attempt's checkpoints, or of the application's jobs.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub number: u32,
    /// Tells the calls that serve a submission or a stop from the node's own, if it waits on both.
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_request: bool,
    /// The interval that a schedule is added or updated with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub every_ms: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fate: Fate,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// The store's time, as the node reckons it. Deadlines are set and judged by it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock: u64,
    /// The node's own clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wall: i64,
    /// The time that the executor reports for the start or the end in this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<i64>,
    /// The status that the job has to show after the step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shows: Option<Status>,
}

fn first() -> u32 {
    1
}

fn is_first(number: &u32) -> bool {
    *number == 1
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Step {
    pub fn new(action: Action, node: Option<usize>, job: Name, attempt: u32) -> Self {
        Self {
            action,
            node: node.map(NodeName),
            job,
            attempt,
            execution: 1,
            number: 1,
            in_request: false,
            every_ms: None,
            fate: Fate::Applied,
            outcome: None,
            clock: 0,
            wall: 0,
            at: None,
            shows: None,
        }
    }

    /// The step in which `node` begins `task`, and reads the record if there is one.
    pub fn beginning(task: &Task, node: usize, job: Name) -> Self {
        let (action, attempt) = match task {
            Task::Submit { .. } => (Action::Submit, 1),
            Task::Stop { force: false, .. } => (Action::Stop, 1),
            Task::Stop { force: true, .. } => (Action::ForceStop, 1),
            Task::Restart { after, .. } => (Action::Restart, after.number),
            Task::Abandon(_) => (Action::Abandon, 1),
            Task::Drive(_) => (Action::Look, task.attempt()),
            Task::Sweep(_) => (Action::Sweep, task.attempt()),
            Task::Expire(_) => (Action::Expire, 1),
            Task::Checkpoint(..) => (Action::Checkpoint, task.attempt()),
            Task::Edit(_, Edit::Add(_)) => (Action::AddSchedule, 1),
            Task::Edit(_, Edit::Update(_)) => (Action::UpdateSchedule, 1),
            Task::Edit(_, Edit::Pause) => (Action::Pause, 1),
            Task::Edit(_, Edit::Resume) => (Action::Resume, 1),
            Task::Edit(_, Edit::Drop) => (Action::DropSchedule, 1),
            Task::Fire(_) => (Action::Tick, 1),
            Task::Enlist(..) => (Action::Enlist, task.attempt()),
        };
        let number = match task {
            Task::Checkpoint(_, checkpoint) => checkpoint.number as u32,
            Task::Enlist(_, spec) => {
                spec.name.as_ref().and_then(|name| name.parse().ok()).unwrap_or(1)
            }
            _ => 1,
        };
        let every_ms = match task {
            Task::Edit(_, Edit::Add(plan) | Edit::Update(plan))
                if let Rule::Every(every) = plan.when.rule =>
            {
                Some(every.as_millis() as u32)
            }
            _ => None,
        };
        Self { number, every_ms, ..Self::new(action, Some(node), job, attempt) }
    }

    /// The step that settles the call for which `machine` waits.
    pub fn calling(machine: &Machine, node: usize, job: Name) -> Self {
        let action = match (&machine.stage, &machine.task) {
            (Stage::Scheduling(..), Task::Fire(_)) => Action::RecordTick,
            (Stage::Scheduling(..), _) => Action::RecordEdit,
            (Stage::Reading(_) | Stage::ReadingSchedule(_), task) => {
                return Self::beginning(task, node, job);
            }
            (Stage::Registering(_), _)
            | (Stage::Writing(_, Purpose::Request), Task::Submit { .. }) => Action::Register,
            (Stage::Writing(_, Purpose::Request), Task::Restart { .. }) => Action::RecordRestart,
            (Stage::Writing(_, Purpose::Request), Task::Abandon(_)) => Action::RecordAbandon,
            (Stage::Writing(_, Purpose::Request), _) => Action::RecordStop,
            (Stage::Writing(_, Purpose::Intent) | Stage::Launching(_, Purpose::Intent), _) => {
                Action::RecordIntent
            }
            (Stage::Writing(_, Purpose::Handle(_)) | Stage::Launching(..), _) => {
                Action::RecordHandle
            }
            (Stage::Saving(_), task) => {
                return Self {
                    action: Action::RecordCheckpoint,
                    ..Self::beginning(task, node, job)
                };
            }
            (Stage::Recalling(..), task @ Task::Enlist(..)) => {
                return Self { action: Action::FindChild, ..Self::beginning(task, node, job) };
            }
            (Stage::Enlisting(..), task) => {
                return Self { action: Action::RecordClaim, ..Self::beginning(task, node, job) };
            }
            (Stage::Enrolling(application, _), _) if application.has_ended() => {
                Action::ReleaseChildren
            }
            (Stage::Enrolling(application, _), _) if application.spec.is_application => {
                Action::StopChildren
            }
            (Stage::Gathering(..) | Stage::Recalling(..), _) => Action::ReadChildren,
            (Stage::Enrolling(..), _) => Action::QueueChildren,
            (Stage::Cancelling(..), _) => Action::StopChildren,
            (Stage::Writing(_, Purpose::Status | Purpose::Refusal(_)), _) => Action::RecordStatus,
            (Stage::Writing(_, Purpose::Clean), _) => Action::RecordClean,
            (Stage::Deleting(_), _) => Action::Delete,
            (Stage::CheckingNode(..), _) => Action::CheckNode,
            (Stage::Preparing(_), _) => Action::Prepare,
            (Stage::Submitting(_), _) => Action::Execute,
            (Stage::Finding(_) | Stage::FindingLast(_), _) => Action::Find,
            (Stage::Starting(..), _) => Action::Start,
            (Stage::Observing(..), _) => Action::Observe,
            (Stage::Stopping(..), _) => Action::Terminate,
            (Stage::Discarding(..) | Stage::Dropping(_), _) => Action::Discard,
        };
        let in_request = matches!(machine.task, Task::Submit { .. } | Task::Stop { .. })
            && !matches!(action, Action::Register | Action::RecordStop);
        Self { in_request, ..Self::new(action, Some(node), job, machine.task.attempt()) }
    }

    /// Whether both are about the same call, however it turns out.
    pub fn is_same_call(&self, other: &Self) -> bool {
        (self.action, self.node, &self.job, self.attempt, self.number)
            == (other.action, other.node, &other.job, other.attempt, other.number)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Action {
    // A user's request reaches a node.
    Submit,
    Stop,
    ForceStop,
    Restart,
    Abandon,
    /// From the attempt's execution.
    Checkpoint,
    /// From an application's driver, for its job `number`.
    Enlist,
    AddSchedule,
    UpdateSchedule,
    Pause,
    Resume,
    DropSchedule,
    // A node begins a task of its own.
    Look,
    Sweep,
    Expire,
    /// The timer of a schedule goes off.
    Tick,
    // A node calls the store.
    Register,
    RecordStop,
    RecordRestart,
    RecordAbandon,
    RecordIntent,
    RecordHandle,
    RecordStatus,
    RecordClean,
    RecordCheckpoint,
    ReadChildren,
    QueueChildren,
    StopChildren,
    ReleaseChildren,
    FindChild,
    RecordClaim,
    RecordEdit,
    RecordTick,
    Delete,
    CheckNode,
    // A node calls the executor.
    Prepare,
    /// The one-shot submit.
    Execute,
    Find,
    Start,
    Observe,
    /// The executor's stop.
    Terminate,
    Discard,
    // Something happens.
    End,
    Vanish,
    Crash,
}

impl Action {
    pub fn is_call(self) -> bool {
        (Self::Register as u8..=Self::Discard as u8).contains(&(self as u8))
    }
}

/// How a call turns out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Fate {
    #[default]
    Applied,
    Dropped,
    ReplyLost,
    /// The caller sees it fail, and it stays on its way.
    Late,
    /// A call that was `Late` takes effect now.
    Lands,
    /// A prepare or a one-shot submit is definitely refused.
    Refused,
    /// A prepare returns the execution that the attempt already has.
    Reused,
    /// The node that is checked on looks silent.
    Silent,
}

impl Fate {
    /// Whether the call takes effect now.
    pub fn is_applied(self) -> bool {
        !matches!(self, Self::Dropped | Self::Late)
    }

    /// Whether its caller gets the reply.
    pub fn is_heard(self) -> bool {
        self.is_applied() && self != Self::ReplyLost
    }

    /// Performs the call if it takes effect now, and returns what its caller hears.
    pub fn deliver(self, perform: impl FnOnce() -> Reply) -> Reply {
        self.is_applied().then(perform).filter(|_| self.is_heard()).unwrap_or(Reply::Unanswered)
    }
}

/// A node's place in the cluster, written `A`, `B`, `C` and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "char", into = "char")]
pub struct NodeName(pub usize);

impl TryFrom<char> for NodeName {
    type Error = String;

    fn try_from(letter: char) -> Result<Self, String> {
        match letter.to_ascii_uppercase() {
            letter @ 'A'..='Z' => Ok(Self(letter as usize - 'A' as usize)),
            _ => Err(format!("a node is named by one letter from A to Z, not {letter:?}")),
        }
    }
}

impl From<NodeName> for char {
    fn from(name: NodeName) -> Self {
        char::from(b'A' + name.0 as u8)
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        char::from(*self).fmt(f)
    }
}
