use axum::{
    extract::{FromRequestParts, Path},
    http::request::Parts,
};
use serde::de::DeserializeOwned;

use super::error::{ApiError, ApiResult};

/// axum's `Path`, which refuses in our own form.
pub(crate) struct PathVariables<T>(pub(crate) T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for PathVariables<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let variables = Path::from_request_parts(parts, state).await;
        variables
            .map(|Path(variables)| Self(variables))
            .map_err(|_| ApiError::invalid("path", "is not percent-encoded UTF-8"))
    }
}
