//! `GET /api/v2/storage/resolve/{hash}`.

use axum::{
    extract::State,
    http::{StatusCode, header::LOCATION},
    response::IntoResponse,
};
use precast_node::Files;
use precast_protocol::endpoint;

use super::view;
use crate::{
    base::{
        body,
        error::{ApiError, ApiResult},
        path::PathVariables,
        public_url::PublicUrl,
    },
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, named, ok_with},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("resolveFile", "Any user's file with this content")
        .path_parameter("hash", "Its SHA-256 in hex.")
        .also(301, "Location is the file's URL.", as_json(ok_with(named("File"))))
        .fails_with(&[400, 404]);
    Endpoint::new("/api/v2/storage/resolve/{hash}")
        .advertised_as(endpoint::STORAGE_RESOLVE, "")
        .get(get, operation)
}

async fn get(
    State(files): State<Files>,
    State(public_url): State<PublicUrl>,
    PathVariables(hash): PathVariables<String>,
) -> ApiResult {
    if hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(ApiError::invalid("hash", "must be 64 hex characters"));
    }
    let file = files.with_hash(&hash.to_ascii_lowercase(), None).await?;
    let location = [(LOCATION, view::url_of(&public_url, &file))];
    Ok((StatusCode::MOVED_PERMANENTLY, location, body::ok_with(view::to_json(&public_url, &file)))
        .into_response())
}
