//! The Rust client of the API. It sends a request again whenever that is safe and may help.

mod routes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jobproof_model::backoff;
use reqwest::{Certificate, Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::error::ErrorBody;
use super::{ApiError, Code};

/// Longer than a node keeps trying its store.
const ANSWER_TIME: Duration = Duration::from_secs(20);
/// A node that has never answered gets just long enough to finish starting.
const FIRST_CONTACT: Duration = Duration::from_secs(2);
const PAUSE_FIRST: Duration = Duration::from_millis(10);
const PAUSE_MAX: Duration = Duration::from_millis(500);

/// Where a node is, and what to show it.
#[derive(Clone)]
pub struct Endpoint {
    /// Such as `http://127.0.0.1:7420`.
    pub url: String,
    /// Sent as a bearer token: the node's own, a pass, or an attempt's credential.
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

/// Why a call has no result, and whether it may have taken effect.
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
    Unanswered {
        /// What went wrong with the last try.
        cause: String,
        /// For a submission or a trigger, the key to send it again with.
        key: Option<String>,
    },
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

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        build: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T, ClientError> {
        let (mut failing_since, mut failures, mut was_sent) = (None, 0, false);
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
            tokio::time::sleep(backoff(PAUSE_FIRST, failures, PAUSE_MAX)).await;
            failures += 1;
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

/// The innermost cause, which is the one that a person can act on.
fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
