//! The routes for those who keep nodes running.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use jobproof_model::lifecycle::{Job, JobId, Status, Timestamp};
use serde_json::{Value, json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::auth::{Caller, Operator, Person};
use super::directory::Directory;
use super::error::ErrorBody;
use super::extract::Path;
use super::why::Case;
use super::wire::{Attention, AttentionList, NodeList, Pass, PoolList, PoolView, Why};
use super::{Answer, Api, Code, pass};
use crate::link::ask;
use crate::store::{Request, Scan, Share};
use crate::{Error, Manager};

const ATTENTION_MAX: usize = 100;
/// Of each queue that no node serves.
const STRANDED_MAX: u32 = 10;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(health))
        .routes(routes!(metrics))
        .routes(routes!(why))
        .routes(routes!(attention))
        .routes(routes!(nodes))
        .routes(routes!(pools))
        .routes(routes!(issue_pass))
}

/// Fails if the node's loop or its store has stalled. It needs no token.
#[utoipa::path(get, path = "/health", security(()),
    responses((status = OK, body = Object), (status = "default", body = ErrorBody)))]
async fn health(State(api): State<Api>) -> Answer<Value> {
    api.manager().health().await.map_err(|stall| Code::StoreFailed.because(stall))?;
    Ok(Json(json!({"status": "ok"})))
}

/// The metrics, for Prometheus.
#[utoipa::path(get, path = "/metrics",
    responses((status = OK, body = String), (status = "default", body = ErrorBody)))]
async fn metrics(_: Person, State(api): State<Api>) -> impl IntoResponse {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, kind)], api.manager().metrics().await)
}

/// Says what a job is waiting for, since when, and what will happen next.
#[utoipa::path(get, path = "/v1/jobs/{id}/why", params(("id" = u64, Path)),
    responses((status = OK, body = Why), (status = "default", body = ErrorBody)))]
async fn why(caller: Caller, State(api): State<Api>, Path(id): Path<JobId>) -> Answer<Why> {
    caller.check_reach(&api, id).await?;
    let job = api.manager().job(id).await?;
    let (parent, directory) = (parent_of(api.manager(), &job).await?, api.read_directory().await?);
    let (now, parent, directory) = (api.manager().store_time(), parent.as_ref(), &directory);
    let slots_in_use = match job.status() {
        Status::Queued => {
            api.manager().overview().await?.slots_in_use_for(&job.spec.executor, &job.spec.pool)
        }
        _ => 0,
    };
    Ok(Json(Case { job: &job, parent, directory, slots_in_use, now }.explain()))
}

async fn parent_of(manager: &Manager, job: &Job) -> Result<Option<Job>, Error> {
    match job.parent() {
        Some(parent) => manager.job(parent.job).await.map(Some),
        None => Ok(None),
    }
}

/// Lists live jobs that no node can take further, or whose stop is long overdue.
#[utoipa::path(get, path = "/v1/attention",
    responses((status = OK, body = AttentionList), (status = "default", body = ErrorBody)))]
async fn attention(_: Person, State(api): State<Api>) -> Answer<AttentionList> {
    let list = api.kept_attention().get(find_attention(api.manager())).await?;
    Ok(Json(AttentionList::clone(&list)))
}

async fn find_attention(manager: &Manager) -> Result<AttentionList, Error> {
    let overview = manager.overview().await?;
    let (directory, now) = (&Directory::new(manager.nodes().await?), manager.store_time());
    let mut found = Vec::new();
    let mut consider = |job: Job| {
        if found.len() < ATTENTION_MAX
            && (Case { job: &job, parent: None, directory, slots_in_use: 0, now }).needs_attention()
        {
            found.push(job);
        }
    };
    manager.each_watched(&mut consider).await?;
    for backlog in &overview.backlogs {
        let (executor, pool) = backlog.lane.executor_and_pool().unwrap_or_default();
        if directory.slots_for(executor, pool) == 0 {
            let (lane, age, limit) = (backlog.lane.clone(), Duration::ZERO, STRANDED_MAX);
            let head = Scan::Lane { lane, age, after: None, share: Share::ALL, limit };
            ask!(manager.link(), Request::Scan(head), Jobs).into_iter().for_each(&mut consider);
        }
    }
    // A job that is queued again may still have an attempt that is watched.
    found.sort_by_key(|job| std::cmp::Reverse(job.id));
    found.dedup_by_key(|job| job.id);
    let explained = |job: &Job| Attention {
        why: Case { job, parent: None, directory, slots_in_use: 0, now }.explain(),
        job: directory.view(job),
    };
    Ok(AttentionList { jobs: found.iter().map(explained).collect() })
}

/// Lists the nodes that share the store.
#[utoipa::path(get, path = "/v1/nodes",
    responses((status = OK, body = NodeList), (status = "default", body = ErrorBody)))]
async fn nodes(_: Person, State(api): State<Api>) -> Answer<NodeList> {
    Ok(Json(NodeList { nodes: api.read_directory().await?.node_views() }))
}

/// Lists the pools that a live node has, or that a job holds or waits for.
#[utoipa::path(get, path = "/v1/pools",
    responses((status = OK, body = PoolList), (status = "default", body = ErrorBody)))]
async fn pools(_: Person, State(api): State<Api>) -> Answer<PoolList> {
    let pools = api.manager().overview().await?.pools().into_iter().map(|(name, load)| PoolView {
        name: name.into(),
        slots: load.slots,
        in_use: load.in_use,
        queued: load.queued,
        oldest_queued_at: load.oldest_due.map(Timestamp::to_jiff),
    });
    Ok(Json(PoolList { pools: pools.collect() }))
}

/// Gives a pass for the web page, which signs in at `/#pass=PASS`.
#[utoipa::path(post, path = "/v1/passes",
    responses((status = OK, body = Pass), (status = "default", body = ErrorBody)))]
async fn issue_pass(_: Operator, State(api): State<Api>) -> Json<Pass> {
    let expires_at = crate::wall_clock() + pass::LIFE;
    Json(Pass { pass: api.signer().issue(expires_at), expires_at: expires_at.to_jiff() })
}
