//! Who is calling: the holder of the node's token, or one live attempt.

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use jobproof_model::lifecycle::{AttemptId, JobId};

use super::{Api, ApiError, Code};

/// Every route but `/health` takes one of these two, before it reads anything else.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    Operator,
    Attempt(AttemptId),
}

pub(super) struct Operator;

impl Caller {
    pub fn attempt(self) -> Result<AttemptId, ApiError> {
        match self {
            Self::Attempt(attempt) => Ok(attempt),
            Self::Operator => {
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

impl FromRequestParts<Api> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer = header.and_then(|header| header.split_once(' '));
        let Some((_, token)) = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Err(Code::Unauthorized.because("send the header `Authorization: Bearer TOKEN`"));
        };
        if api.has_token(token) {
            return Ok(Self::Operator);
        }
        let attempt = api.manager().attempt_with_credential(token).await?;
        attempt.map(Self::Attempt).ok_or_else(|| {
            Code::Unauthorized
                .because("that is neither this node's token nor the credential of a live attempt")
        })
    }
}

impl FromRequestParts<Api> for Operator {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        match Caller::from_request_parts(parts, api).await? {
            Caller::Operator => Ok(Self),
            Caller::Attempt(_) => Err(out_of_reach()),
        }
    }
}
