//! Applications: a driver submits named jobs, and when it runs again, claims them by the same names.
//!
//! A job belongs to the driver's attempt that last submitted or claimed it, and is launched only
//! while that attempt is open. So the end of an attempt suspends all its jobs at once, with no
//! write to any of them.

use std::sync::Arc;
use std::time::Duration;

use super::moves::{self, write};
use super::requests::refuse;
use super::{Answer, Context, Next, Purpose, Stage, Which, Write, batch, track};
use crate::lifecycle::{
    Attempt, Hold, Job, Name, Origin, Place, Reason, Refusal, Spec, Status, Stop,
};

fn place(application: &Job) -> Place {
    Place { parent: application.id, step: 0, partition: None }
}

/// The key of the application's job with this spec's name.
pub fn key(application: &Job, spec: &Spec) -> Name {
    place(application).key(spec.name.as_deref().unwrap_or_default())
}

pub(super) fn recall(application: Job, spec: &Spec, cx: &Context) -> Next {
    let driver = cx.attempt(&application);
    if !application.spec.is_application {
        refuse(Refusal::NotApplication)
    } else if driver.end.is_some() || !driver.is_open() {
        refuse(Refusal::Superseded)
    } else {
        let keys = vec![key(&application, spec)];
        Next::Call(Stage::Recalling(application, keys))
    }
}

/// Submits the job, claims it, or answers with it as it is.
pub(super) fn enlist(application: Job, known: Option<Job>, spec: &Spec, cx: &Context) -> Next {
    let (number, spec) =
        (cx.task.attempt(), Spec { place: Some(place(&application)), ..spec.clone() });
    let claimed = |mut job: Job| {
        let latest = job.latest_mut();
        (latest.under, latest.hold, latest.is_suspended) =
            (Some(number), Some(Hold::Results), false);
        job
    };
    let Some(mut job) = known else {
        let new = moves::new_job(key(&application, &spec), Arc::new(spec), cx.now);
        return Next::Call(Stage::Enlisting(application, vec![Write::Insert(claimed(new))]));
    };
    let under = job.latest().under.unwrap_or_default();
    let mut since = application.attempts.iter().take(number as usize).skip(under as usize);
    match job.status() {
        _ if *job.spec != spec => return refuse(Refusal::KeyInUse),
        status if !status.has_ended() && under < number => {}
        Status::Failed | Status::Stopped | Status::Lost
            if since.any(|attempt| attempt.origin == Origin::Restart) && job.spec.restartable =>
        {
            moves::add_attempt(&mut job, Origin::Restart, Duration::ZERO, cx.now);
        }
        _ => return Next::Done(Answer::Job(job)),
    }
    Next::Call(Stage::Enlisting(application, vec![Write::Update(claimed(job))]))
}

/// The launch was barred, so the job leaves the queue until it is claimed. An execution that was
/// prepared for it is left to the sweeper, since a launch after the claim may be given the same one.
pub(super) fn suspend(mut tried: Job, purpose: Purpose, cx: &Context) -> Next {
    let attempt = cx.attempt_mut(&mut tried);
    (attempt.launch, attempt.due, attempt.is_suspended) = (None, Some(cx.now.store), true);
    write(tried, if purpose == Purpose::Intent { purpose } else { Purpose::Status })
}

/// A stop reaches an application's jobs without waiting for its driver, which may be slow to end or
/// out of reach. Otherwise, `idle` is what there is to do.
pub(super) fn pass_stop_on(job: Job, idle: impl FnOnce(&Job) -> Next, cx: &Context) -> Next {
    match cx.attempt(&job) {
        Attempt { stop: Some(_), end: None, .. } if job.spec.is_application => {
            Next::Call(Stage::Gathering(job, Which::Step(0), batch::PAGE))
        }
        _ => idle(&job),
    }
}

/// Which of its jobs an application that winds up has to look at now, if any.
pub(super) fn next_look(job: &Job, cx: &Context) -> Option<Which> {
    let site = job.latest().launch.as_ref().map(|launch| &launch.site);
    let is_in_reach = || cx.executor(job).map(|executor| &executor.site) == site;
    match job
        .latest()
        .hold
        .filter(|_| job.is_winding_up() && job.latest_id().number == cx.task.attempt())?
    {
        // The wait for its jobs may be long, so a driver that succeeded is discarded first.
        Hold::Jobs if job.latest().is_open() && !job.latest().clean && is_in_reach() => None,
        Hold::Jobs => Some(Which::Step(0)),
        _ => job.latest().clean.then_some(Which::Dirty),
    }
}

/// The order is: its jobs end, it ends, its jobs are clean, it is clean. Each write to its jobs is
/// committed with one to its own record, which a restart would make fail.
pub(super) fn gathered(mut application: Job, jobs: &[Job], cx: &Context) -> Next {
    let (writes, is_done, next_hold) = match application.has_ended() {
        false => {
            let is_done = application.is_winding_up() && jobs.iter().all(Job::has_ended);
            (stops(&application, jobs, cx), is_done, Hold::Results)
        }
        true => (releases(jobs), jobs.is_empty(), Hold::Released),
    };
    if is_done {
        application.latest_mut().hold = Some(next_hold);
        write(application, Purpose::Status)
    } else if writes.is_empty() {
        track::wait(&application, None, cx)
    } else {
        let is_cut = jobs
            .iter()
            .any(|job| !job.has_ended() && job.parent() == Some(application.latest_id()));
        application.latest_mut().stop.iter_mut().for_each(|stop| stop.has_cut_jobs |= is_cut);
        Next::Call(Stage::Enrolling(application, writes))
    }
}

/// Unclaimed jobs are stopped in any case, and the others unless the driver ended normally.
fn stops(application: &Job, jobs: &[Job], cx: &Context) -> Vec<Write> {
    let (driver, own) = (application.latest(), Some(cx.task.attempt()));
    let stop = Stop { has_cut_jobs: false, ..driver.stop.clone().unwrap_or_else(|| cx.stop()) };
    let unclaimed = jobs.iter().filter(|job| job.latest().under != own);
    let mut writes = batch::cancellations(
        unclaimed,
        &Stop { cause: Some(Reason::Unclaimed), ..stop.clone() },
        cx,
    );
    writes.extend(batch::cancellations(
        jobs.iter().filter(|job| job.latest().under == own && !driver.is_open()),
        &stop,
        cx,
    ));
    for write in &mut writes {
        // So that whoever sees it end tells this attempt.
        if let Write::Update(job) = write {
            job.latest_mut().under = own;
        }
    }
    writes
}

/// One that is still to be discarded might otherwise become clean after a restart.
fn releases(jobs: &[Job]) -> Vec<Write> {
    let released = |job: &Job| {
        let mut job = job.clone();
        job.latest_mut().hold = Some(Hold::Released);
        Write::Update(job)
    };
    jobs.iter()
        .filter(|job| job.attempts.iter().all(|attempt| attempt.clean))
        .map(released)
        .collect()
}
