//! The routes about schedules.

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use jobproof_model::lifecycle::{Plan, Schedule, Skip};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Operator, Person};
use super::error::ErrorBody;
use super::extract::{Body, Path, Query, idempotency_key};
use super::wire::{
    Backfill, JobList, JobView, ScheduleDefinition, ScheduleList, ScheduleQuery, ScheduleView,
    SkipView,
};
use super::{Answer, Api, ApiError, Code};
use crate::command::Command;

const PAGE: u32 = 1000;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_schedules))
        .routes(routes!(show_schedule, add_schedule, update_schedule, drop_schedule))
        .routes(routes!(pause_schedule))
        .routes(routes!(resume_schedule))
        .routes(routes!(trigger))
        .routes(routes!(backfill))
}

fn view(schedule: Schedule) -> ScheduleView {
    let Plan { when, job, overlap, missed } = &*schedule.plan;
    ScheduleView {
        name: schedule.name.to_string(),
        times: when.into(),
        overlap: *overlap,
        missed: *missed,
        paused: schedule.paused_at.is_some(),
        next: schedule.due().map(|due| due.to_jiff()),
        executor: job.executor.to_string(),
        pool: job.pool.to_string(),
        command: Command::of(job).ok().map(|command| command.command),
        skips: Vec::new(),
    }
}

async fn plan(api: &Api, given: ScheduleDefinition, old: Option<&Plan>) -> Result<Plan, ApiError> {
    let when =
        given.times.over(old.map(|old| &old.when)).map_err(|why| Code::BadRequest.because(why))?;
    let job = match (given.job, old) {
        (Some(job), _) => api.manager().resolve_for_schedule(job).await?,
        (None, Some(old)) => old.job.clone(),
        (None, None) => return Err(Code::BadRequest.because("a schedule needs a `job`")),
    };
    let overlap = given.overlap.or(old.map(|old| old.overlap)).unwrap_or_default();
    Ok(Plan {
        when,
        job,
        overlap,
        missed: given.missed.or(old.map(|old| old.missed)).unwrap_or_default(),
    })
}

/// Lists schedules by name, 1,000 at a time.
#[utoipa::path(get, path = "/v1/schedules", params(ScheduleQuery),
    responses((status = OK, body = ScheduleList), (status = "default", body = ErrorBody)))]
async fn list_schedules(
    _: Person,
    State(api): State<Api>,
    Query(query): Query<ScheduleQuery>,
) -> Answer<ScheduleList> {
    let page = api.manager().schedules(&query.after.unwrap_or_default(), PAGE).await?;
    let next = page.get(PAGE as usize - 1).map(|last| last.name.to_string());
    Ok(Json(ScheduleList { schedules: page.into_iter().map(view).collect(), next }))
}

/// Shows a schedule, and the instants that gave no job.
#[utoipa::path(get, path = "/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn show_schedule(
    _: Person,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<ScheduleView> {
    let schedule = view(api.manager().schedule(&name).await?);
    let shown = |Skip { first, last, reason }| SkipView {
        first: first.to_jiff(),
        last: last.to_jiff(),
        reason,
    };
    let skips = api.manager().skips(&name, PAGE).await?.into_iter().map(shown).collect();
    Ok(Json(ScheduleView { skips, ..schedule }))
}

/// Adds a schedule. Adding the same one again changes nothing.
#[utoipa::path(post, path = "/v1/schedules/{name}", params(("name" = String, Path)), request_body = ScheduleDefinition,
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn add_schedule(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
    Body(given): Body<ScheduleDefinition>,
) -> Answer<ScheduleView> {
    Ok(Json(view(api.manager().add_schedule(&name, plan(&api, given, None).await?).await?)))
}

/// Changes what is given, and keeps the rest. A `job` is replaced whole.
#[utoipa::path(patch, path = "/v1/schedules/{name}", params(("name" = String, Path)), request_body = ScheduleDefinition,
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn update_schedule(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
    Body(given): Body<ScheduleDefinition>,
) -> Answer<ScheduleView> {
    let new = plan(&api, given, Some(&api.manager().schedule(&name).await?.plan)).await?;
    Ok(Json(view(api.manager().update_schedule(&name, new).await?)))
}

/// Drops a schedule, and answers with what it was. Its jobs go on.
#[utoipa::path(delete, path = "/v1/schedules/{name}", params(("name" = String, Path)),
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn drop_schedule(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<ScheduleView> {
    Ok(Json(view(api.manager().drop_schedule(&name).await?)))
}

/// Pauses a schedule. Nothing fires once this has answered.
#[utoipa::path(post, path = "/v1/schedules/{name}/pause", params(("name" = String, Path)),
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn pause_schedule(
    _: Person,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<ScheduleView> {
    Ok(Json(view(api.manager().pause_schedule(&name).await?)))
}

/// Resumes a schedule, and records the instants of the pause as skipped.
#[utoipa::path(post, path = "/v1/schedules/{name}/resume", params(("name" = String, Path)),
    responses((status = OK, body = ScheduleView), (status = "default", body = ErrorBody)))]
async fn resume_schedule(
    _: Person,
    State(api): State<Api>,
    Path(name): Path<String>,
) -> Answer<ScheduleView> {
    Ok(Json(view(api.manager().resume_schedule(&name).await?)))
}

/// Submits the schedule's job now. With an `Idempotency-Key`, it is safe to send again.
#[utoipa::path(post, path = "/v1/schedules/{name}/trigger", params(("name" = String, Path)),
    responses((status = OK, body = JobView), (status = "default", body = ErrorBody)))]
async fn trigger(
    _: Person,
    State(api): State<Api>,
    Path(name): Path<String>,
    headers: HeaderMap,
) -> Answer<JobView> {
    api.view(api.manager().trigger(&name, idempotency_key(&headers)?).await?).await
}

/// Submits a job for each instant in the range that has none, and lists those jobs.
#[utoipa::path(post, path = "/v1/schedules/{name}/backfill", params(("name" = String, Path)), request_body = Backfill,
    responses((status = OK, body = JobList), (status = "default", body = ErrorBody)))]
async fn backfill(
    _: Operator,
    State(api): State<Api>,
    Path(name): Path<String>,
    Body(range): Body<Backfill>,
) -> Answer<JobList> {
    let jobs = api.manager().backfill(&name, range.from.into(), range.to.into()).await?;
    let directory = api.directory(&jobs).await;
    Ok(Json(JobList {
        jobs: jobs.iter().rev().map(|job| directory.view(job)).collect(),
        next: None,
    }))
}
