//! The Rust client of the API. It sends a request again whenever that is safe and may help.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jobproof_model::lifecycle::{AttemptId, JobId, check_name};
use reqwest::{Certificate, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::error::ErrorBody;
use super::wire::{
    CheckpointAnswer, CheckpointRequest, JobList, JobView, ListQuery, LogPage, LogQuery, NodeList,
    RestartRequest, StopAnswer, StopRequest, TemplateList, TemplateView, WaitQuery,
};
use super::{ApiError, BODY_BYTES_MAX, Code, IDEMPOTENCY_KEY};
use crate::Values;
use crate::definition::Definition;

/// How long one request asks the node to hold its answer back.
const LONG_POLL: Duration = Duration::from_secs(20);
/// Longer than a node keeps trying its store.
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// A node that has never answered gets just long enough to finish starting.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// Where a node is, and what to show it.
#[derive(Clone)]
pub struct Endpoint {
    /// Such as `http://127.0.0.1:7420`.
    pub url: String,
    pub token: String,
}

type Locate = dyn Fn() -> Result<Endpoint, String> + Send + Sync;

/// Clones share their connections.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    locate: Arc<Locate>,
    patience: Duration,
    first_contact: Duration,
    has_reached: Arc<AtomicBool>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// Nothing was changed.
    #[error(transparent)]
    Refused(ApiError),
    /// Nothing was sent.
    #[error("no node answered: {0}")]
    Unreachable(String),
    /// The request may have taken effect. Sending it again is safe: a submission, with this key.
    #[error("the request may or may not have taken effect: {cause}")]
    Unanswered { cause: String, key: Option<String> },
}

impl Client {
    /// An `https` URL is trusted if the system trusts it.
    pub fn new(url: impl Into<String>, token: impl Into<String>) -> Result<Self, ClientError> {
        let endpoint = Endpoint { url: url.into(), token: token.into() };
        Self::locating(move || Ok(endpoint.clone()), None)
    }

    /// Calls `locate` before each try, since a node may have started or moved meanwhile. With
    /// `authorities`, in PEM, it trusts those and not the system's.
    pub fn locating(
        locate: impl Fn() -> Result<Endpoint, String> + Send + Sync + 'static,
        authorities: Option<&[u8]>,
    ) -> Result<Self, ClientError> {
        let unusable = |error: reqwest::Error| ClientError::Unreachable(root_cause(&error));
        // A proxy or a redirect would be shown the token.
        let mut http =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        // Loading the system's certificates takes longer than the rest of a command.
        let is_secure = locate().is_ok_and(|endpoint| endpoint.url.starts_with("https:"));
        if authorities.is_some() || !is_secure {
            http = http.tls_certs_only(
                Certificate::from_pem_bundle(authorities.unwrap_or_default()).map_err(unusable)?,
            );
        }
        Ok(Self {
            http: http
                .pool_idle_timeout(Duration::from_secs(5))
                .connect_timeout(Duration::from_secs(5))
                .build()
                .map_err(unusable)?,
            locate: Arc::new(locate),
            patience: Duration::from_secs(30),
            first_contact: FIRST_CONTACT,
            has_reached: Arc::default(),
        })
    }

    /// How long to keep trying a node that does not answer. Unless set, that is 2 s for one that
    /// has never been reached, and 30 s after that.
    #[must_use]
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, first_contact: patience, ..self }
    }

    /// A definition with no key gets a fresh one, so it gives one job however often it is sent.
    pub async fn submit(&self, definition: &Definition) -> Result<JobView, ClientError> {
        let minted = format!("{:032x}", rand::random::<u128>());
        let body = sized(definition)?;
        let build =
            |request: RequestBuilder| request.header(IDEMPOTENCY_KEY, &minted).body(body.clone());
        self.send(Method::POST, "jobs", build).await.map_err(|error| match error {
            ClientError::Unanswered { cause, .. } => {
                ClientError::Unanswered { cause, key: definition.key.clone().or(Some(minted)) }
            }
            other => other,
        })
    }

    pub async fn job(&self, id: JobId) -> Result<JobView, ClientError> {
        self.send(Method::GET, &format!("jobs/{id}"), |request| request).await
    }

    /// Waits until the job has ended, with no retry left to run.
    pub async fn wait(&self, id: JobId) -> Result<JobView, ClientError> {
        loop {
            let job = self.poll(id, None).await?;
            if job.status.has_ended() {
                return Ok(job);
            }
        }
    }

    /// The job once it has ended or is past `version`, or as it is after a while.
    pub async fn poll(&self, id: JobId, version: Option<u64>) -> Result<JobView, ClientError> {
        let query = WaitQuery { wait: Some(LONG_POLL), version };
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

    pub async fn list(&self, query: &ListQuery) -> Result<JobList, ClientError> {
        self.send(Method::GET, "jobs", |request| request.query(query)).await
    }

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

    pub async fn nodes(&self) -> Result<NodeList, ClientError> {
        self.send(Method::GET, "nodes", |request| request).await
    }

    pub async fn templates(&self) -> Result<TemplateList, ClientError> {
        self.send(Method::GET, "templates", |request| request).await
    }

    pub async fn template(&self, name: &str) -> Result<TemplateView, ClientError> {
        self.send(Method::GET, &template_path(name)?, |request| request).await
    }

    pub async fn add_template(
        &self,
        name: &str,
        template: &Definition,
    ) -> Result<TemplateView, ClientError> {
        let body = sized(template)?;
        self.send(Method::POST, &template_path(name)?, |request| request.body(body.clone())).await
    }

    pub async fn update_template(
        &self,
        name: &str,
        template: &Definition,
    ) -> Result<TemplateView, ClientError> {
        let body = sized(template)?;
        self.send(Method::PUT, &template_path(name)?, |request| request.body(body.clone())).await
    }

    pub async fn drop_template(&self, name: &str) -> Result<TemplateView, ClientError> {
        self.send(Method::DELETE, &template_path(name)?, |request| request).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, ClientError> {
        let (mut failing_since, mut pause, mut was_sent) = (None, Duration::from_millis(10), false);
        loop {
            let cause = match self.send_once(method.clone(), path, &build).await {
                Err(ClientError::Unreachable(cause)) => cause,
                Err(ClientError::Unanswered { cause, .. }) => {
                    was_sent |= method != Method::GET;
                    self.has_reached.store(true, Ordering::Relaxed);
                    cause
                }
                // What has changed since the first try says nothing of what that one did.
                Err(ClientError::Refused(refusal))
                    if was_sent
                        && !matches!(refusal.code, Code::CheckpointPassed | Code::Superseded) =>
                {
                    return Err(ClientError::Unanswered {
                        cause: format!("a second try was refused: {refusal}"),
                        key: None,
                    });
                }
                answer => {
                    self.has_reached.store(true, Ordering::Relaxed);
                    return answer;
                }
            };
            let patience = if self.has_reached.load(Ordering::Relaxed) {
                self.patience
            } else {
                self.first_contact
            };
            if failing_since.get_or_insert_with(Instant::now).elapsed() >= patience {
                return Err(match was_sent {
                    true => ClientError::Unanswered { cause, key: None },
                    false => ClientError::Unreachable(cause),
                });
            }
            tokio::time::sleep(pause).await;
            pause = PAUSE_MAX.min(pause * 2);
        }
    }

    async fn send_once<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, ClientError> {
        let Endpoint { url, token } = (self.locate)().map_err(ClientError::Unreachable)?;
        let request = self.http.request(method, format!("{}/v1/{path}", url.trim_end_matches('/')));
        let request = build(request.bearer_auth(token).timeout(ANSWER_TIME));
        let unanswered = |cause| ClientError::Unanswered { cause, key: None };
        let failed = |error: reqwest::Error| {
            let is_unsent = error.is_connect() || error.is_builder();
            let cause = format!("{url}: {}", root_cause(&error.without_url()));
            if is_unsent { ClientError::Unreachable(cause) } else { unanswered(cause) }
        };
        let response = request.send().await.map_err(failed)?;
        let status = response.status();
        let body = response.bytes().await.map_err(failed)?;
        if status.is_success()
            && let Ok(answer) = serde_json::from_slice(&body)
        {
            return Ok(answer);
        }
        let stranger = format!("{url} answered {status}, and not as a jobproof node does");
        Err(match serde_json::from_slice(&body) {
            Ok(ErrorBody { error }) if error.retry => unanswered(error.message),
            Ok(ErrorBody { error }) => ClientError::Refused(error),
            // A proxy may have passed the request on before it gave up.
            Err(_) if status.is_server_error() || status.is_success() => unanswered(stranger),
            Err(_) => ClientError::Unreachable(stranger),
        })
    }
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
fn template_path(name: &str) -> Result<String, ClientError> {
    check_name("template", name)
        .map_err(|why| ClientError::Refused(Code::BadRequest.because(why)))?;
    Ok(format!("templates/{name}"))
}

/// The innermost cause, which is the one that a person can act on.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
