//! `GET /api/v2/export`: an account's export, and what its user has written in other namespaces.

use std::sync::Arc;

use axum::extract::State;
use precast_node::Node;
use precast_protocol::endpoint;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        caching::CacheRule,
        endpoint::Endpoint,
        openapi::{Operation, plain_text},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation =
        Operation::new("exportAll", "The requester's commits, and then its documents in other namespaces")
            .also(200, "One Signed Document a line.", plain_text());
    Endpoint::new("/api/v2/export")
        .advertised_as(endpoint::EXPORT_ALL, "")
        .cache(CacheRule::Streamed)
        .get(get, operation)
}

async fn get(State(node): State<Arc<Node>>, Caller { requester, .. }: Caller) -> ApiResult {
    Ok(body::exported_lines(node.exporter().export_all(&requester)?))
}
