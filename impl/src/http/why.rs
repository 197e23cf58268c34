//! Says what a job is waiting for, as far as the records and the heartbeats tell.

use std::time::Duration;

use jobproof_model::lifecycle::{Attempt, Job, Site, Status, Target, Timestamp};

use super::directory::Directory;
use super::wire::{Cause, Why};

/// How far past its grace period a stop has to be before a person is told.
const STOP_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Case<'a> {
    pub job: &'a Job,
    pub parent: Option<&'a Job>,
    pub directory: &'a Directory,
    /// Of those that it could have. It matters only while the job is queued.
    pub slots_in_use: u64,
    /// By the store's clock.
    pub now: Timestamp,
}

/// The cause, since when, what the job waits for, and what comes next.
type Finding = (Cause, Timestamp, String, String);

fn at(time: Timestamp) -> String {
    format!("{:.0}", time.to_jiff())
}

impl Case<'_> {
    pub fn explain(&self) -> Why {
        let (cause, since, waiting_for, next) = self.find();
        let status = self.job.status_under(self.parent);
        Why { id: self.job.id, status, cause, waiting_for, since: since.to_jiff(), next }
    }

    pub fn needs_attention(&self) -> bool {
        match self.find() {
            (Cause::NoExecutor | Cause::NoPool | Cause::HostUnreachable, ..) => true,
            (Cause::StopUnconfirmed, since, ..) => {
                since + self.job.spec.grace + STOP_PATIENCE < self.now
            }
            _ => false,
        }
    }

    fn find(&self) -> Finding {
        let (job, latest) = (self.job, self.job.latest());
        let status = job.status_under(self.parent);
        let stopped_at = latest.stop.as_ref().map(|stop| stop.at).or(latest.timed_out_at);
        match self.directory.hindrance(job) {
            _ if job.has_ended() => self.ended(),
            Some(Cause::HostUnreachable) => self.unreachable(),
            _ if let Some(since) = stopped_at => self.stopping(since),
            _ if status == Status::Suspended => self.unclaimed(),
            _ if job.spec.steps.is_some() || latest.end.is_some() => self.children(),
            Some(cause) => self.unoffered(cause),
            None if latest.launch.is_none() => self.queued(),
            None => self.launched(),
        }
    }

    fn ended(&self) -> Finding {
        let (id, times) = (self.job.id, self.job.latest().times);
        let waiting_for = match self.job.is_clean() {
            true => "it has ended, and waits for nothing",
            false => "it has ended, and its executor has yet to confirm that nothing of it is left",
        };
        let next = match (self.job.status(), self.job.spec.place) {
            (Status::Succeeded | Status::Abandoned, _) => "nothing more runs".to_owned(),
            (_, Some(place)) => format!("only its parent, job {}, can run it again", place.parent),
            _ if !self.job.spec.restartable => "nothing more runs, as it is not restartable".into(),
            (Status::Lost, _) => format!(
                "nothing more runs unless you say so: find out whether it did its work, and then use `jobproof restart {id}` or `jobproof abandon {id}`"
            ),
            _ => format!("nothing more runs, unless you use `jobproof restart {id}`"),
        };
        (Cause::Ended, times.finished_at.unwrap_or(times.queued_at), waiting_for.into(), next)
    }

    fn unreachable(&self) -> Finding {
        let launch = self.job.latest().launch.as_ref().expect("only a launch has a host");
        let (id, node) = (self.job.id, self.directory.name(launch.node));
        let since = self.directory.seen_at(launch.node).unwrap_or(launch.at).max(launch.at);
        let next = match launch.site {
            Site::Node => "it ran inside that node, so the attempt will be recorded as lost".into(),
            _ => format!(
                "it carries on once that node is back; to give up on it, use `jobproof stop {id} --force`"
            ),
        };
        let waiting_for =
            format!("it waits for node {node}, which is down: no live node can reach its host");
        (Cause::HostUnreachable, since, waiting_for, next)
    }

    fn stopping(&self, since: Timestamp) -> Finding {
        let Job { id, spec, .. } = self.job;
        let why = if self.job.latest().stop.is_some() { "was told to stop" } else { "timed out" };
        let who = match spec.steps.is_some() || self.job.latest().end.is_some() {
            true => "its own jobs to end".to_owned(),
            false => format!("the executor {} to confirm its end", spec.executor),
        };
        let next = format!(
            "the stop is repeated until it is confirmed, and its grace period lasts until {}; `jobproof stop {id} --force` records it as lost, though it may still run",
            at(since + spec.grace)
        );
        (Cause::StopUnconfirmed, since, format!("it {why}, and waits for {who}"), next)
    }

    fn unclaimed(&self) -> Finding {
        let owner = self.job.parent().expect("only an application's job is suspended");
        let driver = self.parent.and_then(|parent| parent.attempt(owner.number));
        let since = driver.and_then(|driver| driver.times.finished_at);
        (
            Cause::Unclaimed,
            since.unwrap_or(self.job.latest().times.queued_at),
            format!("it waits for its application, job {}, to claim it again", owner.job),
            "it goes on once the driver submits its name, and fails if the driver ends without doing so".into(),
        )
    }

    fn children(&self) -> Finding {
        let (Job { id, spec, .. }, latest) = (self.job, self.job.latest());
        if latest.launch.is_none() {
            return self.queued();
        }
        let step =
            latest.cursor().and_then(|cursor| spec.steps.as_ref()?.get(cursor.step as usize));
        let waiting_for = match step {
            Some(step) => format!("it waits for its step {}", step.name),
            None => "it waits for its own jobs to end".to_owned(),
        };
        let since = latest.times.finished_at.or(latest.times.started_at);
        let next = format!(
            "it goes on once its jobs do; `jobproof show {id}` lists them, and what holds any up"
        );
        (Cause::Children, since.unwrap_or(latest.times.queued_at), waiting_for, next)
    }

    fn unoffered(&self, cause: Cause) -> Finding {
        let Job { id, spec, .. } = self.job;
        let (executor, pool) = (&spec.executor, &spec.pool);
        let (lack, remedy) = match cause {
            Cause::NoExecutor => (String::new(), "such a node starts".to_owned()),
            _ => (
                format!(" and slots in the pool {pool}"),
                format!("one is started with `--pool {pool}=N`"),
            ),
        };
        (
            cause,
            self.job.latest().times.queued_at,
            format!("it waits for a live node with the executor {executor}{lack}"),
            format!("it stays queued until {remedy}, or you use `jobproof stop {id}`"),
        )
    }

    fn queued(&self) -> Finding {
        let (Job { spec, attempts, .. }, latest) = (self.job, self.job.latest());
        let (queued_at, due) = (latest.times.queued_at, latest.due.unwrap_or_default());
        if due > self.now && attempts.len() > 1 {
            let waiting_for =
                format!("it waits out the back-off after attempt {}", attempts.len() - 1);
            let next = format!("attempt {} is due at {}", attempts.len(), at(due));
            return (Cause::BackOff, queued_at, waiting_for, next);
        } else if spec.steps.is_some() {
            let next = "that takes no slot, so it begins at the next poll".into();
            return (Cause::Starting, due, "it waits for a node to begin its steps".into(), next);
        }
        let (pool, slots) = (&spec.pool, self.directory.slots_for(&spec.executor, &spec.pool));
        let in_use = self.slots_in_use;
        let has = format!("the pool {pool}, where its executor has {slots}");
        if in_use < slots {
            let waiting_for =
                format!("it waits to be launched, with {in_use} slots in use in {has}");
            let next = format!(
                "a node takes it in a moment; if this lasts, the executor {} is slow to prepare jobs or fails to, and the node's log says why",
                spec.executor
            );
            return (Cause::NotLaunched, due, waiting_for, next);
        }
        let next = "it is launched after the jobs that fell due before it".into();
        (Cause::PoolFull, due, format!("it waits for a free slot in {has}"), next)
    }

    fn launched(&self) -> Finding {
        let Attempt { launch, times, due, .. } = self.job.latest();
        let launch = launch.as_ref().expect("it has been launched");
        let (executor, node) = (&self.job.spec.executor, self.directory.name(launch.node));
        let next = |otherwise: &str| match due {
            Some(due) => format!("it times out at {}", at(*due)),
            None => format!("it has no timeout, so {otherwise}"),
        };
        match launch.target {
            Target::Intent(_) => (
                Cause::SubmissionUnconfirmed,
                launch.at,
                format!("it waits for the executor {executor} to confirm its submission"),
                format!(
                    "it is never submitted again; from {} it is adopted if it can be found, and is lost if not",
                    at(due.unwrap_or(self.now))
                ),
            ),
            _ if !launch.seen_running => (
                Cause::Starting,
                launch.at,
                format!("it waits for the executor {executor} to start it"),
                next(&format!("node {node} keeps asking, and logs any error")),
            ),
            _ => (
                Cause::Running,
                times.started_at.unwrap_or(launch.at),
                format!("it was last seen running, and was launched by node {node}"),
                next("it runs until it ends or is stopped"),
            ),
        }
    }
}
