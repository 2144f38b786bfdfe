//! `DELETE /api/v2/storage/file/{id}`.

use axum::extract::State;
use precast_node::Files;
use precast_protocol::endpoint;

use crate::{
    base::{body, caller::Caller, error::ApiResult, path::PathVariables},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, named},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("deleteFile", "Delete one of the requester's files")
        .path_parameter("id", "The file's id.")
        .answers(named("Ok"))
        .fails_with(&[400, 404]);
    Endpoint::new("/api/v2/storage/file/{id}")
        .advertised_as(endpoint::STORAGE_DELETE, "")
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
