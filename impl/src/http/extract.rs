//! Reads the parts of a request, and refuses them in the API's own shape.

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use jobproof_model::lifecycle::Name;
use serde::de::DeserializeOwned;

use super::{ApiError, BODY_BYTES_MAX, Code, IDEMPOTENCY_KEY};

pub(super) struct Path<T>(pub T);
pub(super) struct Query<T>(pub T);
/// JSON, whatever the content type says. An empty body counts as `{}`.
pub(super) struct Body<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, ApiError> {
        let path = extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|why| Code::BadRequest.because(why.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let query = extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|why| Code::BadRequest.because(why.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let bytes =
            Bytes::from_request(request, state).await.map_err(|why| match why.status() {
                StatusCode::PAYLOAD_TOO_LARGE => Code::TooLarge
                    .because(format!("the body is past the limit of {BODY_BYTES_MAX} bytes")),
                _ => Code::BadRequest.because(why.body_text()),
            })?;
        let json = axum::Json::from_bytes(if bytes.is_empty() { b"{}" } else { &bytes });
        json.map(|json| Self(json.0)).map_err(|why| Code::BadRequest.because(why.body_text()))
    }
}

pub(super) fn idempotency_key(headers: &HeaderMap) -> Result<Option<Name>, ApiError> {
    let key = headers.get(IDEMPOTENCY_KEY).map(|key| str::from_utf8(key.as_bytes()).map(Name::new));
    key.transpose().map_err(|_| Code::BadRequest.because("Idempotency-Key is not UTF-8"))
}
