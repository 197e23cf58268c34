//! The routes about jobs and nodes.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use jobproof_model::lifecycle::{
    AttemptId, Checkpoint, Job, JobId, Refusal, Schedule, Spec, Status,
};
use jobproof_model::protocol::application;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Caller, Person, needs_token};
use super::error::ErrorBody;
use super::extract::{Body, Path, Query, idempotency_key};
use super::wire::{
    CheckpointAnswer, CheckpointRequest, JobList, JobView, ListQuery, LogPage, LogQuery, Piece,
    RestartRequest, StopAnswer, StopRequest, WaitQuery,
};
use super::{Answer, Api, ApiError, Code};
use crate::definition::{Definition, differences};
use crate::store::Listing;
use crate::{Error, LogRead};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(submit, list))
        .routes(routes!(show))
        .routes(routes!(stop))
        .routes(routes!(restart))
        .routes(routes!(abandon))
        .routes(routes!(last_checkpoint, checkpoint))
        .routes(routes!(log))
}

/// Submits a job, and answers once it is durable. A repeated key gives the first job.
/// With the credential of an application's driver, submits or claims its job with that `name`.
#[utoipa::path(post, path = "/v1/jobs", request_body = Definition,
    params(("Idempotency-Key" = Option<String>, Header, description = "The key, if the definition has none")),
    responses((status = OK, body = JobView), (status = "default", body = ErrorBody)))]
async fn submit(
    caller: Caller,
    State(api): State<Api>,
    headers: HeaderMap,
    Body(definition): Body<Definition>,
) -> Answer<JobView> {
    match caller {
        Caller::Attempt(driver) => return enlist(&api, driver, definition).await,
        Caller::Page => return Err(needs_token()),
        Caller::Operator => {}
    }
    let fallback_key = idempotency_key(&headers)?;
    let (key, spec) = api.manager().resolve(definition).await?;
    let Some(key) = key.or(fallback_key) else {
        return api.view(api.manager().submit(spec).await?).await;
    };
    let spec = Arc::new(spec);
    match api.manager().submit_with_key(key.clone(), spec.clone()).await {
        Err(Error::Refused(Refusal::KeyInUse)) => Err(key_in_use(&api, &key, &spec).await),
        job => api.view(job?).await,
    }
}

async fn enlist(api: &Api, driver: AttemptId, definition: Definition) -> Answer<JobView> {
    let application = api.manager().job(driver.job).await?;
    if !application.spec.is_application {
        return Err(Error::Refused(Refusal::NotApplication).into());
    }
    let spec = match api.manager().resolve(definition).await? {
        (None, spec) if spec.name.is_some() => Arc::new(spec),
        _ => {
            return Err(Code::BadRequest
                .because("inside an application a job has a name (--name), and no key"));
        }
    };
    match api.manager().link().enlist(driver, spec.clone()).await {
        Err(Error::Refused(Refusal::KeyInUse)) => {
            Err(key_in_use(api, &application::key(&application, &spec), &spec).await)
        }
        job => api.view(job?).await,
    }
}

async fn key_in_use(api: &Api, key: &str, spec: &Spec) -> ApiError {
    let Ok(first) = api.manager().job_with_key(key).await else {
        return Error::Refused(Refusal::KeyInUse).into();
    };
    let parts = differences(&first.spec, spec).join(", ");
    let (what, text) = match (&first.spec.place, &spec.name) {
        (Some(_), Some(name)) => ("name", name.as_str()),
        _ => ("key", key),
    };
    Code::KeyInUse.because(format!(
        "job {} has the {what} {text:?} and differs in: {parts}; use another {what}",
        first.id
    ))
}

/// Lists jobs, newest first.
#[utoipa::path(get, path = "/v1/jobs", params(ListQuery),
    responses((status = OK, body = JobList), (status = "default", body = ErrorBody)))]
async fn list(
    _: Person,
    State(api): State<Api>,
    Query(query): Query<ListQuery>,
) -> Answer<JobList> {
    let status = |name: &str| {
        name.parse::<Status>()
            .map_err(|_| Code::BadRequest.because(format!("{name:?} is not a status")))
    };
    let listing = Listing {
        statuses: query
            .status
            .iter()
            .flat_map(|names| names.split(','))
            .map(status)
            .collect::<Result<_, _>>()?,
        source: query
            .template
            .as_deref()
            .map(Spec::template_source)
            .or(query.schedule.as_deref().map(Schedule::source)),
        before: query.before,
        limit: query.limit.unwrap_or(Listing::default().limit),
    };
    if !(1..=ListQuery::LIMIT_MAX).contains(&listing.limit) {
        return Err(
            Code::BadRequest.because(format!("the limit must be 1 to {}", ListQuery::LIMIT_MAX))
        );
    }
    let page = api.manager().list(listing).await?;
    let directory = api.directory(&page.jobs).await;
    Ok(Json(JobList {
        jobs: page.jobs.iter().map(|job| directory.view(job)).collect(),
        next: page.next,
    }))
}

/// Shows a job: now, or once it has ended.
#[utoipa::path(get, path = "/v1/jobs/{id}", params(("id" = u64, Path), WaitQuery),
    responses((status = OK, body = JobView), (status = "default", body = ErrorBody)))]
async fn show(
    caller: Caller,
    State(api): State<Api>,
    Path(id): Path<JobId>,
    Query(query): Query<WaitQuery>,
) -> Answer<JobView> {
    caller.check_reach(&api, id).await?;
    let has_news =
        |job: &Job| job.has_ended() || query.version.is_some_and(|known| job.version.0 > known);
    let job =
        api.poll(query.wait, api.manager().wait_until(id, has_news), api.manager().job(id)).await?;
    let limit = if query.wait.is_some() { JobView::CHILDREN_A_STEP } else { u32::MAX };
    api.view_with(job, query.from_step.unwrap_or(0), limit).await
}

/// Asks a job to stop, and answers once the request is durable.
#[utoipa::path(post, path = "/v1/jobs/{id}/stop", params(("id" = u64, Path)), request_body = StopRequest,
    responses((status = OK, body = StopAnswer), (status = "default", body = ErrorBody)))]
async fn stop(
    caller: Caller,
    State(api): State<Api>,
    Path(id): Path<JobId>,
    Body(request): Body<StopRequest>,
) -> Answer<StopAnswer> {
    caller.check_reach(&api, id).await?;
    let (result, job) = match request.force {
        true => api.manager().force_stop(id).await?,
        false => api.manager().stop(id).await?,
    };
    Ok(Json(StopAnswer { result, job: api.view(job).await?.0 }))
}

/// Adds an attempt to a job that failed, was stopped or was lost.
#[utoipa::path(post, path = "/v1/jobs/{id}/restart", params(("id" = u64, Path)), request_body = RestartRequest,
    responses((status = OK, body = JobView), (status = "default", body = ErrorBody)))]
async fn restart(
    person: Person,
    State(api): State<Api>,
    Path(job): Path<JobId>,
    Body(request): Body<RestartRequest>,
) -> Answer<JobView> {
    if !person.has_token && !request.values.is_empty() {
        return Err(needs_token());
    }
    let overlay = request.values.into_iter().map(|(name, value)| (name.into(), value)).collect();
    let job = api.manager().restart_with(AttemptId { job, number: request.after }, overlay).await?;
    api.view(job).await
}

/// Closes an ended job to restarts.
#[utoipa::path(post, path = "/v1/jobs/{id}/abandon", params(("id" = u64, Path)),
    responses((status = OK, body = JobView), (status = "default", body = ErrorBody)))]
async fn abandon(_: Person, State(api): State<Api>, Path(id): Path<JobId>) -> Answer<JobView> {
    api.view(api.manager().abandon(id).await?).await
}

/// Tells a running attempt, known by its credential, the number of its last checkpoint.
#[utoipa::path(get, path = "/v1/checkpoint",
    responses((status = OK, body = CheckpointAnswer), (status = "default", body = ErrorBody)))]
async fn last_checkpoint(caller: Caller, State(api): State<Api>) -> Answer<CheckpointAnswer> {
    let attempt = caller.attempt()?;
    let job = api.manager().job(attempt.job).await?;
    let number = job.checkpoint_of(attempt.number).map_or(0, |last| last.number);
    Ok(Json(CheckpointAnswer { number, stopping: !job.latest().is_open() }))
}

/// Commits the progress of a running attempt, known by its credential.
#[utoipa::path(post, path = "/v1/checkpoint", request_body = CheckpointRequest,
    responses((status = OK, body = CheckpointAnswer), (status = "default", body = ErrorBody)))]
async fn checkpoint(
    caller: Caller,
    State(api): State<Api>,
    Body(CheckpointRequest { number, value }): Body<CheckpointRequest>,
) -> Answer<CheckpointAnswer> {
    let attempt = caller.attempt()?;
    let checkpoint =
        Checkpoint { attempt: attempt.number, number, value: Some(value), counts: None };
    Ok(Json(CheckpointAnswer {
        number,
        stopping: api.manager().checkpoint(attempt.job, checkpoint).await?,
    }))
}

/// Reads a page of an attempt's log.
#[utoipa::path(get, path = "/v1/jobs/{id}/log", params(("id" = u64, Path), LogQuery),
    responses((status = OK, body = LogPage), (status = "default", body = ErrorBody)))]
async fn log(
    caller: Caller,
    State(api): State<Api>,
    Path(job): Path<JobId>,
    Query(query): Query<LogQuery>,
) -> Answer<LogPage> {
    caller.check_reach(&api, job).await?;
    let (manager, mut next) = (api.manager(), query.from);
    let attempt = match query.attempt {
        Some(number) => AttemptId { job, number },
        None => manager.job(job).await?.latest_id(),
    };
    let LogRead { chunks, is_complete } = api
        .poll(query.wait, manager.wait_for_log(attempt, next), manager.log(attempt, next))
        .await?;
    let mut pieces = Vec::<Piece>::new();
    for chunk in chunks {
        let mut dropped = chunk.offset().saturating_sub(next);
        for (stream, bytes) in chunk.pieces() {
            match pieces.last_mut().filter(|last| last.stream == stream && dropped == 0) {
                Some(last) => last.base64.extend(bytes),
                None => pieces.push(Piece {
                    stream,
                    dropped: std::mem::take(&mut dropped),
                    base64: bytes.into(),
                }),
            }
        }
        next = chunk.end();
    }
    Ok(Json(LogPage { attempt: attempt.number, pieces, next, complete: is_complete }))
}
