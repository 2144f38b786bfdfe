//! `/api/v2/subscribe/{owner}/{vendor_id}/counter`. The counter is the user's, whatever the vendor.

use std::sync::Arc;

use axum::{extract::State, http::StatusCode};
use precast_node::Node;
use precast_protocol::endpoint;
use serde_json::json;

use super::subscribe::{Variables, operation};
use crate::{
    base::{body, caller::Caller, error::ApiResult, path::PathVariables},
    routing::{
        endpoint::Endpoint,
        openapi::{integer, object, ok_with},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let show = operation("unread", "The number of unread notifications")
        .answers(ok_with(object(&["count"], json!({ "count": integer() }))));
    let reset = operation("resetUnread", "Set that number to 0").also(204, "Success.", json!({}));
    Endpoint::new("/api/v2/subscribe/{owner}/{vendor_id}/counter")
        .advertised_as(endpoint::UNREAD_COUNTER, "")
        .get(get, show)
        .delete(delete, reset)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    PathVariables((owner, _)): Variables,
) -> ApiResult {
    Ok(body::ok_with(json!({ "count": node.push().unread(&requester, &owner).await? })))
}

async fn delete(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    PathVariables((owner, _)): Variables,
) -> ApiResult<StatusCode> {
    node.push().reset_unread(&requester, &owner).await?;
    Ok(StatusCode::NO_CONTENT)
}
