//! Commits, as the conditions and the rows that one call of `apply_commits` takes.

use jobproof_model::lifecycle::{Job, JobId, Schedule, Status, Version};
use jobproof_model::protocol::{Commit, Guard, Reply, Write};
use postgres_types::{FromSql, ToSql};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Result;
use super::reads::JobRecord;
use super::session::Session;
use super::statements::Sql;
use crate::store::Response;
use crate::store::columns::{Indexed, json, parse_schedule};

const VERSION: i8 = b'v'.cast_signed();
const KEY: i8 = b'k'.cast_signed();
const GUARD: i8 = b'g'.cast_signed();
const CHECKPOINT: i8 = b'c'.cast_signed();
const SCHEDULE: i8 = b's'.cast_signed();
const DELETE: i8 = b'd'.cast_signed();
const DROP_SCHEDULE: i8 = b'x'.cast_signed();

/// A record that a commit checks or changes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Named<'a> {
    Job(JobId),
    Key(&'a str),
    Schedule(&'a str),
}

impl Named<'_> {
    /// The bit of its lock. Every version of jobproof has to agree on it.
    pub fn stripe(self) -> i64 {
        // Names have stripes of their own, so that submissions do not wait for launches.
        1 << match self {
            Self::Job(id) => id.0 as u8 % 32,
            Self::Key(text) | Self::Schedule(text) => {
                32 + text.bytes().fold(0, u8::wrapping_add) % 32
            }
        }
    }
}

/// Commits that cannot affect each other, and so are checked all at once.
#[derive(Default)]
pub(super) struct Commits<'a> {
    commits: Vec<&'a Commit>,
    /// With whether it is changed, or only checked.
    named: FxHashMap<Named<'a>, bool>,
    /// Those of the updated jobs, which an insert could meet.
    keys: FxHashSet<&'a str>,
    saves_checkpoints: bool,
    deletes: bool,
}

fn names(commit: &Commit) -> impl Iterator<Item = (Named<'_>, bool)> {
    let changed = commit.writes.iter().map(|write| match write {
        Write::Insert(job) => Named::Key(&job.key),
        Write::Update(Job { id, .. }) | Write::Delete(id, _) | Write::Checkpoint(id, _) => {
            Named::Job(*id)
        }
        Write::AddSchedule(schedule)
        | Write::UpdateSchedule(schedule)
        | Write::DropSchedule(schedule) => Named::Schedule(&schedule.name),
    });
    let guarded = commit.guard.map(|guard| (Named::Job(guard.attempt().job), false));
    guarded.into_iter().chain(changed.map(|name| (name, true)))
}

/// All that the commit has, if it has one write and no guard.
fn lone_write(commit: &Commit) -> Option<&Write> {
    commit.writes.first().filter(|_| commit.guard.is_none() && commit.writes.len() == 1)
}

impl<'a> Commits<'a> {
    /// Takes the commit, unless its answer could depend on one that is here already.
    pub fn admit(&mut self, commit: &'a Commit) -> bool {
        let is_delete = |write: &Write| matches!(write, Write::Delete(..));
        // A delete also frees a key and takes children, which it does not name.
        let follows_delete =
            self.deletes && !(commit.guard.is_none() && commit.writes.iter().all(is_delete));
        let clashes =
            |(name, changes)| self.named.get(&name).is_some_and(|&changed| changed || changes);
        let meets_change = |write: &Write| matches!(write, Write::Insert(job) if self.saves_checkpoints || self.keys.contains(job.key.as_str()));
        if follows_delete || names(commit).any(clashes) || commit.writes.iter().any(meets_change) {
            return false;
        }
        self.named.extend(names(commit));
        for write in &commit.writes {
            match write {
                Write::Update(job) => _ = self.keys.insert(&job.key),
                Write::Checkpoint(..) => self.saves_checkpoints = true,
                Write::Delete(..) => self.deletes = true,
                _ => {}
            }
        }
        self.commits.push(commit);
        true
    }

    pub async fn apply(self, session: &Session) -> Result<Vec<Response>> {
        let (mut stripes, mut shared) = (if self.deletes { !0 } else { 0 }, 0);
        for commit in &self.commits {
            let is_one_update = matches!(lone_write(commit), Some(Write::Update(_)));
            let needed = if is_one_update { &mut shared } else { &mut stripes };
            names(commit).for_each(|(name, _)| *needed |= name.stripe());
        }
        let mut rows = Rows::default();
        (0..).zip(&self.commits).for_each(|(place, commit)| rows.add(place, commit));
        let Rows { conditions, inserts, mut updates, others } = rows;
        updates.sort_by_key(|update| update.id);
        let live = &live_statuses();
        let row = session
            .row(Sql::Commit, &[&stripes, &shared, &conditions, &inserts, &updates, &others, live])
            .await?;

        let mut obstacles: Vec<Obstacle> = row.try_get(0)?;
        obstacles.sort_by_key(|obstacle| obstacle.commit_);
        let mut obstacles = obstacles.into_iter().peekable();
        let mut ids =
            row.try_get::<_, Vec<i64>>(1)?.into_iter().map(|id| JobId(id.cast_unsigned()));
        let answer = |(place, commit): (i32, &Commit)| {
            let inserted = commit.writes.iter().filter(|write| matches!(write, Write::Insert(_)));
            match obstacles.next_if(|obstacle| obstacle.commit_ == place) {
                Some(obstacle) => obstacle.reply().map_or_else(Response::Damaged, Response::Reply),
                None => {
                    Response::Reply(Reply::Committed(ids.by_ref().take(inserted.count()).collect()))
                }
            }
        };
        Ok((0..).zip(self.commits).map(answer).collect())
    }
}

pub(super) fn live_statuses() -> Vec<&'static str> {
    Status::LIVE.map(<&str>::from).into()
}

#[derive(Default)]
struct Rows<'a> {
    conditions: Vec<Condition<'a>>,
    inserts: Vec<JobWrite<'a>>,
    updates: Vec<JobWrite<'a>>,
    others: Vec<OtherWrite<'a>>,
}

impl<'a> Rows<'a> {
    fn add(&mut self, commit_: i32, commit: &'a Commit) {
        let on_job = |kind, id: JobId, first, second| Condition {
            commit_,
            kind,
            id: Some(id.0.cast_signed()),
            name: None,
            first,
            second,
        };
        let on_name = |kind, name, first, second| Condition {
            commit_,
            kind,
            id: None,
            name: Some(name),
            first,
            second,
        };
        let has_version =
            |id, version: Version| on_job(VERSION, id, Some(version.0.cast_signed()), None);
        let stands = |schedule: &'a Schedule| {
            let (added_by, version) =
                (schedule.added_by.0.cast_signed(), schedule.version.0.cast_signed());
            on_name(SCHEDULE, schedule.name.as_str(), Some(added_by), Some(version))
        };
        let other = |kind, id: u64| OtherWrite {
            commit_,
            kind,
            id: id.cast_signed(),
            ..OtherWrite::default()
        };

        self.conditions.extend(commit.guard.map(|guard| {
            let number = Some(guard.attempt().number.into());
            let live = number.filter(|_| !matches!(guard, Guard::Open(_)));
            on_job(
                GUARD,
                guard.attempt().job,
                live,
                number.filter(|_| !matches!(guard, Guard::Live(_))),
            )
        }));
        for write in &commit.writes {
            let condition = match write {
                Write::Insert(job) => {
                    let (key, source, spec) =
                        (Some(job.key.as_str()), job.spec.source.as_deref(), Some(json(&job.spec)));
                    self.inserts.push(JobWrite { key, source, spec, ..JobWrite::of(commit_, job) });
                    on_name(KEY, job.key.as_str(), None, None)
                }
                Write::Update(job) => {
                    self.updates.push(JobWrite::of(commit_, job));
                    has_version(job.id, job.version)
                }
                Write::Delete(id, version) => {
                    self.others.push(other(DELETE, id.0));
                    has_version(*id, *version)
                }
                Write::Checkpoint(id, next) => {
                    self.others
                        .push(OtherWrite { record: Some(json(next)), ..other(CHECKPOINT, id.0) });
                    on_job(
                        CHECKPOINT,
                        *id,
                        Some(next.attempt.into()),
                        Some(next.number.cast_signed()),
                    )
                }
                Write::AddSchedule(new) => {
                    self.others.push(OtherWrite::schedule(commit_, new, new.version));
                    on_name(SCHEDULE, new.name.as_str(), None, None)
                }
                Write::UpdateSchedule(new) => {
                    self.others.push(OtherWrite::schedule(
                        commit_,
                        new,
                        Version(new.version.0 + 1),
                    ));
                    stands(new)
                }
                Write::DropSchedule(old) => {
                    self.others
                        .push(OtherWrite { name: Some(&old.name), ..other(DROP_SCHEDULE, 0) });
                    stands(old)
                }
            };
            if !matches!(lone_write(commit), Some(Write::Insert(_) | Write::Update(_))) {
                self.conditions.push(condition);
            }
        }
    }
}

#[derive(Debug, ToSql)]
#[postgres(name = "condition")]
struct Condition<'a> {
    commit_: i32,
    kind: i8,
    id: Option<i64>,
    name: Option<&'a str>,
    first: Option<i64>,
    second: Option<i64>,
}

#[derive(Debug, ToSql)]
#[postgres(name = "job_write")]
struct JobWrite<'a> {
    commit_: i32,
    id: i64,
    version: i64,
    abandoned_at: Option<i64>,
    due: Option<i64>,
    parent: Option<i64>,
    step: Option<i64>,
    live_attempt: Option<i64>,
    open_attempt: Option<i64>,
    rank: Option<i16>,
    watched: bool,
    is_dirty: Option<bool>,
    lane: Option<String>,
    status: &'static str,
    source: Option<&'a str>,
    key: Option<&'a str>,
    attempts: String,
    spec: Option<String>,
}

impl JobWrite<'_> {
    /// Without what never changes.
    fn of(commit_: i32, job: &Job) -> Self {
        let Indexed { lane, due, watched, status, parent, step, rank, is_dirty } = Indexed::of(job);
        // Only the latest attempt can be live or open.
        let latest = job.latest_id();
        let allowed = |guard: Guard| guard.holds(Some(job)).then_some(latest.number.into());
        Self {
            commit_,
            id: job.id.0.cast_signed(),
            version: job.version.0.cast_signed(),
            abandoned_at: job.abandoned_at.map(|at| at.0),
            due,
            parent,
            step,
            live_attempt: allowed(Guard::Live(latest)),
            open_attempt: allowed(Guard::Open(latest)),
            rank,
            watched,
            is_dirty,
            lane: lane.map(Into::into),
            status,
            source: None,
            key: None,
            attempts: json(&job.attempts),
            spec: None,
        }
    }
}

#[derive(Debug, Default, ToSql)]
#[postgres(name = "other_write")]
struct OtherWrite<'a> {
    commit_: i32,
    kind: i8,
    id: i64,
    name: Option<&'a str>,
    version: Option<i64>,
    due: Option<i64>,
    source: Option<String>,
    record: Option<String>,
    skip_first: Option<i64>,
    skip_last: Option<i64>,
    skip_reason: Option<&'static str>,
}

impl<'a> OtherWrite<'a> {
    fn schedule(commit_: i32, schedule: &'a Schedule, version: Version) -> Self {
        Self {
            commit_,
            kind: SCHEDULE,
            id: schedule.added_by.0.cast_signed(),
            name: Some(&schedule.name),
            version: Some(version.0.cast_signed()),
            due: schedule.due().map(|due| due.0),
            source: Some(Schedule::source(&schedule.name).into()),
            record: Some(json(&Schedule { version, ..schedule.clone() })),
            skip_first: schedule.skip.map(|skip| skip.first.0),
            skip_last: schedule.skip.map(|skip| skip.last.0),
            skip_reason: schedule.skip.map(|skip| skip.reason.into()),
        }
    }
}

/// The first condition of a commit that did not hold, with the record that it was about.
#[derive(FromSql)]
#[postgres(name = "obstacle")]
struct Obstacle {
    commit_: i32,
    kind: i8,
    job: Option<JobRecord>,
    schedule: Option<String>,
    has_live_job: bool,
}

impl Obstacle {
    fn reply(self) -> Result<Reply> {
        let job = self.job.map(JobRecord::parse).transpose()?;
        Ok(match self.kind {
            GUARD => Reply::Barred(job),
            SCHEDULE => {
                let record = self.schedule.map(|record| parse_schedule("to be changed", &record));
                Reply::Schedule {
                    record: record.transpose()?.map(Box::new),
                    has_live_job: self.has_live_job,
                }
            }
            _ => Reply::Conflict(job),
        })
    }
}
