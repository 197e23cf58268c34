//! The records of a job, and the legal moves between its statuses.

mod batch;
mod checkpoint;
mod job;
mod names;
mod reference;
mod schedule;
mod spec;
mod status;
mod timetable;

pub use batch::{Cursor, Partition, Place, Step, StepEnd};
pub use checkpoint::{Checkpoint, Counts};
pub use job::{Attempt, End, Hold, Job, Launch, Origin, Reason, Site, Stop, Target, Times};
pub use names::{AttemptId, Handle, JobId, Name, NodeId, Timestamp, Version, WriteId};
pub use reference::Reference;
pub use schedule::{Missed, Overlap, Plan, Schedule, Skip, SkipReason};
pub use spec::{
    ExecutorKind, InvalidSpec, Spec, Timing, Values, check_key, check_name, check_values,
};
pub use status::{Outcome, Refusal, Status, StopResult};
pub use timetable::{BadTimetable, Rule, Timetable, When};
