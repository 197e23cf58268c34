//! What a [`Manager`] can do with schedules.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use jobproof_model::lifecycle::{
    InvalidSpec, Job, Name, Plan, Refusal, Schedule, Skip, Timestamp, check_key, check_name,
};
use jobproof_model::protocol::{Answer, Edit, Reply, StoreCall, Task};

use super::Manager;
use crate::Error;
use crate::link::{ask, job_in};
use crate::store::Request;

const BACKFILL_MAX: usize = 10_000;

impl Manager {
    /// Its first instant is the first after now. Adding the same schedule again changes nothing.
    pub async fn add_schedule(&self, name: &str, plan: Plan) -> Result<Schedule, Error> {
        plan.check()?;
        self.edit(name, Edit::Add(Arc::new(plan))).await
    }

    /// New times count from now.
    pub async fn update_schedule(&self, name: &str, plan: Plan) -> Result<Schedule, Error> {
        plan.check()?;
        self.edit(name, Edit::Update(Arc::new(plan))).await
    }

    /// Nothing fires once this has returned. Jobs that have fired go on.
    pub async fn pause_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.edit(name, Edit::Pause).await
    }

    /// The instants of the pause are recorded as skipped.
    pub async fn resume_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.edit(name, Edit::Resume).await
    }

    /// Nothing fires once this has returned. Jobs that have fired go on.
    pub async fn drop_schedule(&self, name: &str) -> Result<Schedule, Error> {
        self.edit(name, Edit::Drop).await
    }

    /// Refused with `NoSuchSchedule` if none has this name.
    pub async fn schedule(&self, name: &str) -> Result<Schedule, Error> {
        match ask!(self.link(), Request::Call(StoreCall::ReadSchedule(name.into())), Reply) {
            Reply::Schedule { record: Some(schedule), .. } => Ok(*schedule),
            _ => Err(Refusal::NoSuchSchedule.into()),
        }
    }

    /// Those whose names follow `after`, in order.
    pub async fn schedules(&self, after: &str, limit: u32) -> Result<Vec<Schedule>, Error> {
        Ok(ask!(self.link(), Request::Schedules { after: after.into(), limit }, Schedules))
    }

    /// The instants that gave no job, latest first, for as long as jobs are retained.
    pub async fn skips(&self, schedule: &str, limit: u32) -> Result<Vec<Skip>, Error> {
        Ok(ask!(self.link(), Request::Skips { schedule: schedule.into(), limit }, Skips))
    }

    /// Submits the schedule's job now, even if it is paused or another of its jobs is live. With a
    /// key, it is safe to call again.
    pub async fn trigger(&self, name: &str, key: Option<Name>) -> Result<Job, Error> {
        key.as_deref().map(check_key).transpose()?;
        let schedule = self.schedule(name).await?;
        let timetable = schedule.plan.when.timetable().map_err(InvalidSpec::from)?;
        let (_, spec) =
            schedule.job_at(Timestamp::from_millis(crate::wall_clock().as_millis()), &timetable);
        let key = key.unwrap_or_else(|| self.mint_key());
        match self.submit_with_key(key.clone(), spec).await {
            // A repeat has another instant, and so another spec.
            Err(Error::Refused(Refusal::KeyInUse)) => {
                let first = self.job_with_key(&key).await?;
                (Schedule::name_in(&first.spec) == Some(name))
                    .then_some(first)
                    .ok_or(Refusal::KeyInUse.into())
            }
            job => job,
        }
    }

    /// Submits a job for each instant from `from` until before `to` that has none, all at once, and
    /// returns those jobs.
    pub async fn backfill(
        &self,
        name: &str,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<Job>, Error> {
        let (schedule, now) = (self.schedule(name).await?, crate::wall_clock());

        let timetable = schedule.plan.when.timetable().map_err(InvalidSpec::from)?;
        let instants =
            timetable.instants_after(from - Duration::from_micros(1)).take_while(|&at| at < to);
        let instants: Vec<Timestamp> = instants.take(BACKFILL_MAX + 1).collect();
        let fault = if to <= from {
            Some("the end of a backfill must be after its start")
        } else if instants.len() > BACKFILL_MAX {
            Some("a backfill has at most 10000 instants")
        } else if instants.last().is_some_and(|&last| last > now) {
            Some("a backfill cannot have an instant in the future")
        } else {
            None
        };
        fault.map_or(Ok(()), |fault| Err(InvalidSpec::Backfill(fault)))?;
        if instants.iter().any(|&at| at.max(schedule.added_at) < now - self.config().retain) {
            let fault = "some of those instants are past the retention time, so nobody knows whether they had a job";
            return Err(InvalidSpec::Backfill(fault).into());
        }
        let jobs = Vec::from_iter(
            instants.into_iter().map(|instant| schedule.job_at(instant, &timetable)),
        );
        let known = self
            .read(StoreCall::ReadKeys(jobs.iter().map(|(key, _)| key.clone()).collect()))
            .await?;
        let known: HashSet<Name> = known.into_iter().map(|job| job.key).collect();
        let missing = jobs.into_iter().filter(|(key, _)| !known.contains(key));
        let submissions = missing
            .map(|(key, spec)| self.link().request(Task::Submit { key, spec: Arc::new(spec) }));
        Ok(try_join_all(Vec::from_iter(submissions)).await?.into_iter().map(job_in).collect())
    }

    async fn edit(&self, name: &str, edit: Edit) -> Result<Schedule, Error> {
        check_name("schedule", name)?;
        match self.link().request(Task::Edit(name.into(), edit)).await? {
            Answer::Schedule(schedule) => Ok(schedule),
            other => unreachable!("an edit was answered with {other:?}"),
        }
    }
}
