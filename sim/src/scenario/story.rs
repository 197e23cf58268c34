//! A scenario in plain words: numbered steps, what came of each, and what broke.

use std::fmt;

use jobproof_model::guarantees::{Breach, Event, Guarantee, Verdict};
use jobproof_model::lifecycle::{Status, Timestamp};

use super::snapshot::Snapshot;
use super::{Action, Fate, Step};

#[derive(Clone, Debug, Default)]
pub struct Story {
    pub lines: Vec<Line>,
    /// What broke, each with whether that showed only once the faults had ended.
    pub breaches: Vec<(Breach, bool)>,
}

/// A step, and what came of it.
#[derive(Clone, Debug)]
pub struct Line {
    pub step: Step,
    pub events: Vec<Event>,
    /// That of the step's job, after the step.
    pub record: Snapshot,
    /// What this very step broke.
    pub breaches: Vec<Breach>,
}

impl Line {
    pub fn new(step: Step, events: Vec<Event>, record: Snapshot) -> Self {
        Self { step, events, record, breaches: Vec::new() }
    }

    /// The step, as a sentence with no full stop.
    pub fn deed(&self) -> String {
        deed(&self.step)
    }

    pub fn effects(&self, with_times: bool) -> impl Iterator<Item = String> {
        self.events.iter().filter_map(move |event| effect(event, &self.step, with_times))
    }
}

impl Story {
    pub fn steps(&self) -> Vec<Step> {
        self.lines.iter().map(|line| line.step.clone()).collect()
    }

    pub fn breaks(&self, guarantee: Guarantee) -> bool {
        self.verdict(guarantee).is_some()
    }

    pub fn verdict(&self, guarantee: Guarantee) -> Option<Verdict> {
        let mut breaches = self.breaches.iter().map(|(breach, _)| breach);
        breaches.find(|breach| breach.guarantee == guarantee).map(|breach| breach.verdict())
    }

    /// Keeps the first breach of each guarantee, unless a later one has less excuse.
    pub fn add_breach(&mut self, breach: Breach, is_when_calm: bool) {
        self.breaches.retain(|(kept, _)| {
            kept.guarantee != breach.guarantee || kept.is_unavoidable <= breach.is_unavoidable
        });
        if !self.breaks(breach.guarantee) {
            self.breaches.push((breach, is_when_calm));
        }
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let with_times = self.breaks(Guarantee::TrueTimes);
        for (number, line) in (1..).zip(&self.lines) {
            write!(f, "{number:>4}. {}.", line.deed())?;
            for effect in line.effects(with_times) {
                write!(f, " {effect}.")?;
            }
            writeln!(f)?;
        }
        if self.breaches.iter().any(|&(_, is_when_calm)| is_when_calm) {
            writeln!(
                f,
                "      From here on there are no faults, and the nodes have all the time they need."
            )?;
        }
        for (breach @ Breach { guarantee, how, .. }, _) in &self.breaches {
            let at = self.lines.iter().position(|line| line.breaches.contains(breach));
            let cause = at.map_or("This".to_owned(), |index| format!("Step {}", index + 1));
            writeln!(f, "      {cause} breaks {guarantee}: {how}.")?;
        }
        Ok(())
    }
}

fn deed(step: &Step) -> String {
    let node = step.node.map_or_default(|node| format!("node {node}"));
    let (job, attempt) = (&step.job, format!("attempt {} of {}", step.attempt, step.job));
    let asks = |what: &str| format!("A user asks {node} to {what} {job}");
    let call = match step.action {
        Action::Submit => return format!("A user submits {job} to {node}"),
        Action::Stop => return asks("stop"),
        Action::ForceStop => return asks("force a stop of"),
        Action::Restart => return format!("{} after attempt {}", asks("restart"), step.attempt),
        Action::Abandon => return asks("abandon"),
        Action::Checkpoint => {
            return format!(
                "The execution of {attempt} sends checkpoint {} to {node}",
                step.number
            );
        }
        Action::AddSchedule | Action::UpdateSchedule => {
            return format!("{}, every {} ms", asks("schedule"), step.every_ms.unwrap_or_default());
        }
        Action::Enlist => {
            return format!("The driver in {attempt} asks {node} for its job {}", step.number);
        }
        Action::FindChild => format!("looks for job {} of {job}", step.number),
        Action::RecordClaim => format!("records that {attempt} has job {}", step.number),
        Action::ReleaseChildren => format!("marks the jobs of {job} clean"),
        Action::Pause => return asks("pause"),
        Action::Resume => return asks("resume"),
        Action::DropSchedule => return asks("drop"),
        Action::Tick => format!("reads the schedule {job}"),
        Action::RecordEdit => format!("records the edit of {job}"),
        Action::RecordTick => format!("records what is due of {job}"),
        Action::End => return format!("An execution of {attempt} comes to its end"),
        Action::Vanish => return format!("The executor loses an execution of {attempt}"),
        Action::Crash => "crashes, and starts again".to_owned(),
        Action::Look => format!("reads the record, to drive {attempt}"),
        Action::Sweep => format!("lists an execution of {attempt}, and reads its record"),
        Action::Expire => format!("finds {job} past its retention time"),
        Action::Register => format!("inserts the record of {job}"),
        Action::RecordStop => format!("records the stop of {job}"),
        Action::RecordRestart => format!("records the restart of {job}"),
        Action::RecordAbandon => format!("records that {job} is abandoned"),
        Action::RecordIntent => format!("records its intent to submit {attempt}"),
        Action::RecordHandle => format!("records the handle of {attempt}"),
        Action::RecordStatus => format!("records what it learnt of {attempt}"),
        Action::RecordClean => format!("records that {attempt} is clean"),
        Action::RecordCheckpoint => format!("records checkpoint {} of {attempt}", step.number),
        Action::ReadChildren => format!("reads the children of {job}"),
        Action::QueueChildren => format!("queues children for {attempt}"),
        Action::StopChildren => format!("passes a stop on to the children of {job}"),
        Action::Delete => format!("deletes the record of {job}"),
        Action::CheckNode => format!("checks the heartbeat of the node that launched {attempt}"),
        Action::Prepare => format!("prepares an execution for {attempt}"),
        Action::Execute => format!("submits {attempt} to the executor"),
        Action::Find => format!("looks for {attempt} in the executor"),
        Action::Start => format!("starts the execution of {attempt}"),
        Action::Observe => format!("observes the execution of {attempt}"),
        Action::Terminate => format!("tells the execution of {attempt} to stop"),
        Action::Discard => format!("discards an execution of {attempt}"),
    };
    let fate = match step.fate {
        Fate::Applied => "",
        Fate::Dropped => ", but the call is dropped",
        Fate::ReplyLost => ", but the reply is lost",
        Fate::Late => ", but the call times out while still on its way",
        Fate::Lands => return format!("The late call arrives, in which {node} {call}"),
        Fate::Refused => ", and is refused",
        Fate::Reused => ", and gets the one that exists",
        Fate::Silent => ", which looks silent",
    };
    let clock = match step.clock {
        0 => String::new(),
        millis => format!(" (its clock at {} s)", millis as f64 / 1000.0),
    };
    format!("N{}{clock} {call}{fate}", &node[1..])
}

fn effect(event: &Event, step: &Step, with_times: bool) -> Option<String> {
    let time = |what: &str, at: Option<Timestamp>| match at {
        Some(at) if with_times => format!(", {what} {}", at.as_millis()),
        _ => String::new(),
    };
    Some(match *event {
        Event::Accepted { .. } => "The user is told that it is accepted".to_owned(),
        Event::StopAcknowledged { .. } => "The stop is acknowledged".to_owned(),
        Event::StopTooLate { .. } => "The user is told that it has ended".to_owned(),
        Event::Status { status: Status::Queued, .. }
            if step.action == Action::Register && !with_times =>
        {
            return None;
        }
        Event::Status { attempt, status, times } => format!(
            "Attempt {attempt} shows {status}{}{}{}",
            time("queued at", Some(times.queued_at)),
            time("started at", times.started_at),
            time("finished at", times.finished_at),
        ),
        Event::ChildShown { child, status, .. } => {
            format!("Child {} of step s{} shows {status}", child.partition, child.step + 1)
        }
        Event::CheckpointCommitted { position, .. } => format!("The checkpoint is now {position}"),
        Event::Resumed { position } => format!("It resumes from {position}"),
        Event::Fired { instant, .. } => {
            format!("The instant at {} ms gets a job", instant.as_millis())
        }
        Event::Skipped { first, last, .. } => format!(
            "The instants from {} to {} ms are skipped",
            first.as_millis(),
            last.as_millis()
        ),
        Event::PauseAcknowledged => "That is acknowledged".to_owned(),
        Event::ApplicationEnded => "The application has ended".to_owned(),
        Event::Removed => "The record is gone".to_owned(),
        Event::ExecutionStarted { at, .. } => format!("It runs{}", time("from", at)),
        Event::ExecutionEnded { outcome, at, .. } => format!("It has {outcome}{}", time("at", at)),
        _ => return None,
    })
}
