//! The one shape of every error, with a stable code.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use jobproof_model::lifecycle::Refusal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Error;
use crate::store::{StoreError, TemplateRefusal};

/// The kind of an error, for programs to match on. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The request is malformed, or what it describes is not valid.
    BadRequest,
    /// The body is past the size limit.
    TooLarge,
    /// The bearer token is missing, wrong or out of date.
    Unauthorized,
    /// This caller may not do that, or the request came from a page of another site.
    Forbidden,
    /// Nothing answers to this method and path.
    NoSuchRoute,
    /// The job never existed, or has passed its retention time.
    NoSuchJob,
    /// The job has no attempt with this number.
    NoSuchAttempt,
    /// No template has this name.
    NoSuchTemplate,
    /// The key belongs to a job with a different spec.
    KeyInUse,
    /// The job has to end first.
    NotEnded,
    /// The job succeeded, so there is nothing to restart.
    Succeeded,
    /// The job has been closed to restarts.
    Abandoned,
    /// The attempt that was named is not the job's latest.
    NotLatest,
    /// The job was submitted with `restartable` off.
    NotRestartable,
    /// The job is part of another, which is the one to restart or abandon.
    NotRoot,
    /// The attempt has ended, or has been told to, so it can commit nothing more.
    Superseded,
    /// The attempt has committed another checkpoint meanwhile.
    CheckpointPassed,
    /// No schedule has this name.
    NoSuchSchedule,
    /// A different schedule has this name.
    ScheduleExists,
    /// A different template has this name.
    TemplateExists,
    /// A job that was made from the template has not ended.
    TemplateInUse,
    /// The store gave no answer. The request may have taken effect.
    StoreFailed,
    /// The node is ending. The request may have taken effect, and another node can take it.
    ShuttingDown,
    /// A record in the store cannot be read.
    Damaged,
}

/// Why a request failed, and whether to send it again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// Stable, for programs to match on.
    pub code: Code,
    /// For people. Its wording may change.
    pub message: String,
    /// True: the request may have taken effect, and sending it again is safe, provided that a
    /// submission has a key. False: nothing was changed, and the same request will not do better.
    pub retry: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct ErrorBody {
    pub error: ApiError,
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::BadRequest => StatusCode::BAD_REQUEST,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NoSuchRoute
            | Self::NoSuchJob
            | Self::NoSuchAttempt
            | Self::NoSuchTemplate
            | Self::NoSuchSchedule => StatusCode::NOT_FOUND,
            Self::StoreFailed | Self::ShuttingDown => StatusCode::SERVICE_UNAVAILABLE,
            Self::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::CONFLICT,
        }
    }

    pub(super) fn because(self, message: impl Display) -> ApiError {
        let retry = self.status() == StatusCode::SERVICE_UNAVAILABLE;
        ApiError { code: self, message: message.to_string(), retry }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let code = match &error {
            Error::Refused(Refusal::NoSuchJob) => Code::NoSuchJob,
            Error::Refused(Refusal::NoSuchAttempt) => Code::NoSuchAttempt,
            Error::Refused(Refusal::KeyInUse) => Code::KeyInUse,
            Error::Refused(Refusal::NotEnded) => Code::NotEnded,
            Error::Refused(Refusal::Succeeded) => Code::Succeeded,
            Error::Refused(Refusal::Abandoned) => Code::Abandoned,
            Error::Refused(Refusal::NotLatest) => Code::NotLatest,
            Error::Refused(Refusal::NotRestartable) => Code::NotRestartable,
            Error::Refused(Refusal::NotRoot) => Code::NotRoot,
            Error::Refused(Refusal::Superseded) => Code::Superseded,
            Error::Refused(Refusal::CheckpointPassed) => Code::CheckpointPassed,
            Error::Refused(Refusal::NoSuchSchedule) => Code::NoSuchSchedule,
            Error::Refused(Refusal::ScheduleExists) => Code::ScheduleExists,
            Error::Refused(Refusal::NotApplication) => Code::Forbidden,
            Error::Refused(Refusal::NeverFires) => Code::BadRequest,
            Error::Template(TemplateRefusal::Unknown) => Code::NoSuchTemplate,
            Error::Template(TemplateRefusal::Exists) => Code::TemplateExists,
            Error::Template(TemplateRefusal::InUse(_)) => Code::TemplateInUse,
            Error::Invalid(_) | Error::Definition(_) | Error::Config(_) => Code::BadRequest,
            Error::Store(StoreError::Failed(_)) => Code::StoreFailed,
            Error::Store(StoreError::Damaged(..)) => Code::Damaged,
            Error::ShutDown => Code::ShuttingDown,
        };
        code.because(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.code.status(), Json(ErrorBody { error: self })).into_response()
    }
}
