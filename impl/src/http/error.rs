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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    BadRequest,
    TooLarge,
    Unauthorized,
    Forbidden,
    NoSuchRoute,
    NoSuchJob,
    NoSuchAttempt,
    NoSuchTemplate,
    KeyInUse,
    NotEnded,
    Succeeded,
    Abandoned,
    NotLatest,
    NotRestartable,
    NotRoot,
    Superseded,
    CheckpointPassed,
    NoSuchSchedule,
    ScheduleExists,
    TemplateExists,
    TemplateInUse,
    StoreFailed,
    ShuttingDown,
    Damaged,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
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
