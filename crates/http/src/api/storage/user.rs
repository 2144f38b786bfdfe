//! `GET /api/v2/storage/user`.

use axum::extract::State;
use precast_node::Files;
use precast_protocol::endpoint;
use serde_json::json;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, integer, object, ok_with, text},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let members = json!({ "id": text(), "totalBytes": integer(), "quota": integer(), "cdate": text(), "mdate": text() });
    let operation =
        Operation::new("fileUsage", "The requester's quota, and what its files and announced uploads take")
            .answers(ok_with(object(&["id", "totalBytes", "quota"], members)));
    Endpoint::new("/api/v2/storage/user").advertised_as(endpoint::STORAGE_USER, "").get(get, operation)
}

async fn get(State(files): State<Files>, Caller { requester, .. }: Caller) -> ApiResult {
    let usage = files.usage(&requester).await?;
    Ok(body::ok_with(json!({
        "id": requester.ccid()?,
        "totalBytes": usage.total_bytes,
        "quota": usage.quota_bytes,
        "cdate": usage.created_at.to_string(),
        "mdate": usage.updated_at.to_string(),
    })))
}
