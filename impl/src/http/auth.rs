//! Who is calling: the holder of the node's token or of a pass, or one live attempt.

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use jobproof_model::lifecycle::{AttemptId, JobId};

use super::{Api, ApiError, Code};

/// Every route but `/health` and the page's files takes one of these three, before it reads
/// anything else.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    Operator,
    /// Somebody at the web page.
    Page,
    Attempt(AttemptId),
}

/// Has the token.
pub(super) struct Operator;

/// Has the token or a pass.
pub(super) struct Person {
    pub has_token: bool,
}

impl Caller {
    pub fn attempt(self) -> Result<AttemptId, ApiError> {
        match self {
            Self::Attempt(attempt) => Ok(attempt),
            Self::Operator | Self::Page => {
                Err(Code::Forbidden
                    .because("only a running job can do this, with its own credential"))
            }
        }
    }

    pub async fn check_reach(self, api: &Api, job: JobId) -> Result<(), ApiError> {
        match self {
            Self::Attempt(attempt) if attempt.job != job => {
                let place = api.manager().job(job).await?.spec.place;
                place.filter(|place| place.parent == attempt.job).map(drop).ok_or_else(out_of_reach)
            }
            _ => Ok(()),
        }
    }
}

fn out_of_reach() -> ApiError {
    Code::Forbidden.because("a job's credential reaches only that job and its children, and can only show and stop them")
}

pub(super) fn needs_token() -> ApiError {
    Code::Forbidden.because("a pass cannot choose what runs; that takes the node's token")
}

/// A browser says so itself, or else names the site. Other clients send neither header.
fn is_from_another_site(Parts { headers, uri, .. }: &Parts) -> bool {
    let host = headers.get(HOST).and_then(|host| host.to_str().ok());
    let host = host.or(uri.authority().map(|authority| authority.as_str()));
    match (headers.get("sec-fetch-site"), headers.get(ORIGIN)) {
        (Some(site), _) => site != "same-origin" && site != "none",
        (None, Some(origin)) => {
            origin.to_str().ok().and_then(|origin| Some(origin.split_once("://")?.1)) != host
        }
        (None, None) => false,
    }
}

impl FromRequestParts<Api> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        if is_from_another_site(parts) {
            return Err(Code::Forbidden.because("the request comes from a page of another site"));
        }
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Code::Unauthorized.because("send the header `Authorization: Bearer TOKEN`"));
        };
        if api.has_token(token) {
            return Ok(Self::Operator);
        } else if api.signer().is_valid(token, crate::wall_clock()) {
            return Ok(Self::Page);
        }
        let attempt = api.manager().attempt_with_credential(token).await?;
        attempt.map(Self::Attempt).ok_or_else(|| {
            Code::Unauthorized
                .because("that is not this node's token, a current pass, or the credential of a live attempt")
        })
    }
}

impl FromRequestParts<Api> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        match Caller::from_request_parts(parts, api).await? {
            Caller::Operator => Ok(Self),
            Caller::Page => Err(needs_token()),
            Caller::Attempt(_) => Err(out_of_reach()),
        }
    }
}

impl FromRequestParts<Api> for Person {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        match Caller::from_request_parts(parts, api).await? {
            Caller::Operator => Ok(Self { has_token: true }),
            Caller::Page => Ok(Self { has_token: false }),
            Caller::Attempt(_) => Err(out_of_reach()),
        }
    }
}
