//! A method of the client for each route.

use std::time::Duration;

use jobproof_model::lifecycle::{AttemptId, JobId, check_name};
use reqwest::{Method, RequestBuilder};

use super::{ANSWER_TIME, Client, ClientError};
use crate::Values;
use crate::definition::Definition;
use crate::http::wire::{
    Backfill, CheckpointAnswer, CheckpointRequest, JobList, JobView, ListQuery, LogPage, LogQuery,
    NodeList, Pass, PoolList, RestartRequest, ScheduleDefinition, ScheduleList, ScheduleQuery,
    ScheduleView, StopAnswer, StopRequest, TemplateList, TemplateView, WaitQuery, Why,
};
use crate::http::{BODY_BYTES_MAX, Code, IDEMPOTENCY_KEY};

/// How long one request asks the node to hold its answer back.
const LONG_POLL: Duration = Duration::from_secs(20);

impl Client {
    /// A definition with no key gets a fresh one, so it gives one job however often it is sent.
    pub async fn submit(&self, definition: &Definition) -> Result<JobView, ClientError> {
        self.send_with_key("jobs", sized(definition)?, fresh_key()).await.map_err(|error| {
            match error {
                ClientError::Unanswered { cause, key } => {
                    ClientError::Unanswered { cause, key: definition.key.clone().or(key) }
                }
                other => other,
            }
        })
    }

    /// With the children of this step and of those after it.
    pub async fn job_from_step(&self, id: JobId, step: u32) -> Result<JobView, ClientError> {
        let query = WaitQuery { from_step: Some(step), ..WaitQuery::default() };
        self.send(Method::GET, &format!("jobs/{id}"), |request| request.query(&query)).await
    }

    /// `GET /v1/jobs/{id}`: the job as it is now, with its children.
    pub async fn job(&self, id: JobId) -> Result<JobView, ClientError> {
        self.send(Method::GET, &format!("jobs/{id}"), |request| request).await
    }

    /// Waits until the job has ended, with no retry left to run.
    pub async fn wait(&self, id: JobId) -> Result<JobView, ClientError> {
        loop {
            let job = self.poll(id, None, None).await?;
            if job.status.has_ended() {
                return Ok(job);
            }
        }
    }

    /// The job once it has ended or is past `version`, or as it is after a while.
    pub async fn poll(
        &self,
        id: JobId,
        version: Option<u64>,
        from_step: Option<u32>,
    ) -> Result<JobView, ClientError> {
        let query = WaitQuery { wait: Some(LONG_POLL), version, from_step };
        let build =
            |request: RequestBuilder| request.query(&query).timeout(LONG_POLL + ANSWER_TIME);
        self.send(Method::GET, &format!("jobs/{id}"), build).await
    }

    /// For a client that has a job's credential as its token.
    pub async fn checkpoint(&self, value: &str) -> Result<CheckpointAnswer, ClientError> {
        loop {
            let last: CheckpointAnswer =
                self.send(Method::GET, "checkpoint", |request| request).await?;
            let body = sized(&CheckpointRequest { number: last.number + 1, value: value.into() })?;
            match self.send(Method::POST, "checkpoint", |request| request.body(body.clone())).await
            {
                Err(ClientError::Refused(refusal)) if refusal.code == Code::CheckpointPassed => {}
                answer => return answer,
            }
        }
    }

    /// `GET /v1/jobs`: one page, newest first.
    pub async fn list(&self, query: &ListQuery) -> Result<JobList, ClientError> {
        self.send(Method::GET, "jobs", |request| request.query(query)).await
    }

    /// Returns once the request is durable. With `force`, the attempt is `lost` at once.
    pub async fn stop(&self, id: JobId, force: bool) -> Result<StopAnswer, ClientError> {
        let body = StopRequest { force };
        self.send(Method::POST, &format!("jobs/{id}/stop"), |request| request.json(&body)).await
    }

    /// `after` is the job's latest attempt. `values` are laid over that attempt's.
    pub async fn restart(&self, after: AttemptId, values: Values) -> Result<JobView, ClientError> {
        let values = values.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let body = sized(&RestartRequest { after: after.number, values })?;
        let path = format!("jobs/{}/restart", after.job);
        self.send(Method::POST, &path, |request| request.body(body.clone())).await
    }

    /// Closes an ended job to restarts.
    pub async fn abandon(&self, id: JobId) -> Result<JobView, ClientError> {
        self.send(Method::POST, &format!("jobs/{id}/abandon"), |request| request).await
    }

    /// A page of the log after `from`. With `waits`, it is empty only at the end or after a while.
    pub async fn log(
        &self,
        attempt: AttemptId,
        from: u64,
        waits: bool,
    ) -> Result<LogPage, ClientError> {
        let query =
            LogQuery { attempt: Some(attempt.number), from, wait: waits.then_some(LONG_POLL) };
        let build =
            |request: RequestBuilder| request.query(&query).timeout(LONG_POLL + ANSWER_TIME);
        self.send(Method::GET, &format!("jobs/{}/log", attempt.job), build).await
    }

    /// `GET /v1/nodes`: the latest incarnation of each, live or not.
    pub async fn nodes(&self) -> Result<NodeList, ClientError> {
        self.send(Method::GET, "nodes", |request| request).await
    }

    /// `GET /v1/pools`: the slots and the queue of each.
    pub async fn pools(&self) -> Result<PoolList, ClientError> {
        self.send(Method::GET, "pools", |request| request).await
    }

    /// What the job is waiting for, since when, and what will happen next.
    pub async fn why(&self, id: JobId) -> Result<Why, ClientError> {
        self.send(Method::GET, &format!("jobs/{id}/why"), |request| request).await
    }

    /// A link that signs in to the web page, and the pass that it holds.
    pub async fn sign_in_link(&self) -> Result<(String, Pass), ClientError> {
        let pass: Pass = self.send(Method::POST, "passes", |request| request).await?;
        let url = (self.locate)().map_err(ClientError::Unreachable)?.url;
        Ok((format!("{}/#pass={}", url.trim_end_matches('/'), pass.pass), pass))
    }

    /// `GET /v1/templates`: all of them, with their variables and values hidden.
    pub async fn templates(&self) -> Result<TemplateList, ClientError> {
        self.send(Method::GET, "templates", |request| request).await
    }

    /// `GET /v1/templates/{name}`, which hides its variables and values.
    pub async fn template(&self, name: &str) -> Result<TemplateView, ClientError> {
        self.send(Method::GET, &named("template", name)?, |request| request).await
    }

    /// Adding the same one again changes nothing. A different one with this name is refused.
    pub async fn add_template(
        &self,
        name: &str,
        template: &Definition,
    ) -> Result<TemplateView, ClientError> {
        let body = sized(template)?;
        self.send(Method::POST, &named("template", name)?, |request| request.body(body.clone()))
            .await
    }

    /// Replaces it whole. Jobs that were made from it keep what they were given.
    pub async fn update_template(
        &self,
        name: &str,
        template: &Definition,
    ) -> Result<TemplateView, ClientError> {
        let body = sized(template)?;
        self.send(Method::PUT, &named("template", name)?, |request| request.body(body.clone()))
            .await
    }

    /// Returns what it was. Refused while a job that was made from it has not ended.
    pub async fn drop_template(&self, name: &str) -> Result<TemplateView, ClientError> {
        self.send(Method::DELETE, &named("template", name)?, |request| request).await
    }

    /// `GET /v1/schedules`: a page of up to 1,000, by name.
    pub async fn schedules(&self, query: &ScheduleQuery) -> Result<ScheduleList, ClientError> {
        self.send(Method::GET, "schedules", |request| request.query(query)).await
    }

    /// `GET /v1/schedules/{name}`, with the instants that gave no job.
    pub async fn schedule(&self, name: &str) -> Result<ScheduleView, ClientError> {
        self.send(Method::GET, &named("schedule", name)?, |request| request).await
    }

    /// Adding the same one again changes nothing. A different one with this name is refused.
    pub async fn add_schedule(
        &self,
        name: &str,
        schedule: &ScheduleDefinition,
    ) -> Result<ScheduleView, ClientError> {
        let body = sized(schedule)?;
        self.send(Method::POST, &named("schedule", name)?, |request| request.body(body.clone()))
            .await
    }

    /// What is left out stays as it is.
    pub async fn update_schedule(
        &self,
        name: &str,
        changes: &ScheduleDefinition,
    ) -> Result<ScheduleView, ClientError> {
        let body = sized(changes)?;
        self.send(Method::PATCH, &named("schedule", name)?, |request| request.body(body.clone()))
            .await
    }

    /// Nothing fires once this has returned. Jobs that have fired go on.
    pub async fn pause_schedule(&self, name: &str) -> Result<ScheduleView, ClientError> {
        self.send(Method::POST, &(named("schedule", name)? + "/pause"), |request| request).await
    }

    /// The instants of the pause are recorded as skipped.
    pub async fn resume_schedule(&self, name: &str) -> Result<ScheduleView, ClientError> {
        self.send(Method::POST, &(named("schedule", name)? + "/resume"), |request| request).await
    }

    /// Returns what it was. Its jobs go on.
    pub async fn drop_schedule(&self, name: &str) -> Result<ScheduleView, ClientError> {
        self.send(Method::DELETE, &named("schedule", name)?, |request| request).await
    }

    /// With no key it gets a fresh one, as a submission does.
    pub async fn trigger(&self, name: &str, key: Option<String>) -> Result<JobView, ClientError> {
        self.send_with_key(
            &(named("schedule", name)? + "/trigger"),
            String::new(),
            key.unwrap_or_else(fresh_key),
        )
        .await
    }

    /// Submits a job for each instant in the range that has none, and returns those jobs.
    pub async fn backfill(&self, name: &str, range: &Backfill) -> Result<JobList, ClientError> {
        self.send(Method::POST, &(named("schedule", name)? + "/backfill"), |request| {
            request.json(range)
        })
        .await
    }

    async fn send_with_key(
        &self,
        path: &str,
        body: String,
        key: String,
    ) -> Result<JobView, ClientError> {
        let build = |request: RequestBuilder| {
            request.header(IDEMPOTENCY_KEY, key.as_bytes()).body(body.clone())
        };
        self.send(Method::POST, path, build).await.map_err(|error| match error {
            ClientError::Unanswered { cause, .. } => {
                ClientError::Unanswered { cause, key: Some(key) }
            }
            other => other,
        })
    }
}

/// It begins with the time, so that new keys fall together in the store's index.
fn fresh_key() -> String {
    format!("{:011x}{:021x}", crate::wall_clock().as_millis(), rand::random::<u128>() >> 44)
}

/// A node hangs up on a body that is too large, which would look like a fault.
fn sized(document: &impl serde::Serialize) -> Result<String, ClientError> {
    let body = serde_json::to_string(document).expect("requests are plain data");
    let refusal =
        format!("the request has {} bytes, and the limit is {BODY_BYTES_MAX}", body.len());
    if body.len() <= BODY_BYTES_MAX {
        Ok(body)
    } else {
        Err(ClientError::Refused(Code::TooLarge.because(refusal)))
    }
}

/// A name that passes needs no escaping.
fn named(kind: &'static str, name: &str) -> Result<String, ClientError> {
    check_name(kind, name).map_err(|why| ClientError::Refused(Code::BadRequest.because(why)))?;
    Ok(format!("{kind}s/{name}"))
}
