//! `/api/v2/storage/file/{id}`: one of the requester's own files.

use axum::{
    extract::State,
    http::{HeaderMap, HeaderValue, Method, header::CACHE_CONTROL},
};
use precast_node::Files;
use precast_protocol::endpoint;

use super::download;
use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        path::PathVariables,
    },
    routing::{
        caching::CacheRule,
        endpoint::Endpoint,
        openapi::{Operation, any_bytes, named},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("deleteFile", "Delete one of the requester's files")
        .path_parameter("id", "The file's id.")
        .answers(named("Ok"))
        .fails_with(&[400, 404]);
    let read =
        Operation::new("getOwnFile", "The bytes of one of the requester's files, even if it is not served")
            .path_parameter("id", "The file's id.")
            .also(200, "The file.", any_bytes())
            .fails_with(&[400, 404]);
    Endpoint::new("/api/v2/storage/file/{id}")
        .advertised_as(endpoint::STORAGE_DELETE, "")
        .cache(CacheRule::NoHeaders)
        .get(get, read)
        .delete(delete, operation)
}

async fn delete(
    State(files): State<Files>,
    Caller { requester, .. }: Caller,
    PathVariables(id): PathVariables<String>,
) -> ApiResult {
    files.delete(&requester, &id).await?;
    Ok(body::ok())
}

async fn get(
    State(files): State<Files>,
    caller: Caller,
    PathVariables(id): PathVariables<String>,
    method: Method,
) -> ApiResult {
    let file = files.own(&caller.requester, &id).await?;
    if caller.is_in_batch {
        return Err(ApiError::Invalid("a file cannot be a part of a batch; ask for it alone".into()));
    }
    let mut response = download::respond(&files, &file, &method, &HeaderMap::new()).await?;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}
