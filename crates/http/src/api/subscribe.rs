//! `/api/v2/subscribe/{owner}/{vendor_id}`: subscriptions to web push.

use std::sync::Arc;

use axum::{
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use precast_node::{Device, Node};
use precast_protocol::{Time, endpoint};
use serde_json::json;

use crate::{
    base::{body, caller::Caller, error::ApiResult, path::PathVariables},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, list_of, object, ok_with, text},
        request_body::BufferedBody,
    },
};

/// The owner and the vendor.
pub(super) type Variables = PathVariables<(String, String)>;

pub(super) fn endpoint() -> Endpoint {
    let members = json!({ "prefixes": list_of(text()), "schemas": list_of(text()), "subscription": text() });
    let subscription = object(&["prefixes", "subscription"], members);
    let subscribe = operation("subscribe", "Add or renew one device's subscription")
        .takes(as_json(subscription.clone()))
        .also(201, "Success.", as_json(ok_with(subscription.clone())))
        .fails_with(&[413]);
    let show = operation("subscription", "The latest subscription")
        .answers(ok_with(subscription))
        .fails_with(&[404]);
    let unsubscribe =
        operation("unsubscribe", "Remove the subscriptions of all devices").also(204, "Success.", json!({}));
    Endpoint::new("/api/v2/subscribe/{owner}/{vendor_id}")
        .advertised_as(endpoint::PUSH_SUBSCRIBE, "")
        .post(post, subscribe)
        .get(get, show)
        .delete(delete, unsubscribe)
}

pub(super) fn operation(id: &str, summary: &str) -> Operation {
    Operation::new(id, summary)
        .path_parameter("owner", "The requester's CCID.")
        .path_parameter("vendor_id", "The name of the app.")
        .fails_with(&[400])
}

async fn post(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    PathVariables((owner, vendor)): Variables,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult {
    let device = node.push().subscribe(&requester, &owner, &vendor, &bytes).await?;
    Ok((StatusCode::CREATED, respond(&owner, device)).into_response())
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    PathVariables((owner, vendor)): Variables,
) -> ApiResult {
    Ok(respond(&owner, node.push().get(&requester, &owner, &vendor).await?))
}

async fn delete(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    PathVariables((owner, vendor)): Variables,
) -> ApiResult<StatusCode> {
    node.push().unsubscribe(&requester, &owner, &vendor).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn respond(owner: &str, device: Device) -> Response {
    body::ok_with(json!({
        "vendorID": device.vendor,
        "owner": owner,
        "schemas": device.schemas,
        "prefixes": device.prefixes,
        "subscription": device.subscription,
        "cdate": Time::from_unix_nanos(device.created_at_nanos).to_string(),
        "mdate": Time::from_unix_nanos(device.updated_at_nanos).to_string(),
    }))
}
