//! `POST /api/v2/abuse` (CIP-15).

use std::sync::Arc;

use axum::extract::State;
use precast_node::Node;
use precast_protocol::endpoint;
use serde_json::json;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, as_json, named, object, text},
        request_body::BufferedBody,
    },
};

const PATH: &str = "/api/v2/abuse";

pub(super) fn endpoint() -> Endpoint {
    let report = object(&["target", "body"], json!({ "target": text(), "body": text() }));
    let operation = Operation::new("reportAbuse", "Report something to the operator (CIP-15)")
        .takes(as_json(report))
        .answers(named("Ok"))
        .fails_with(&[400, 413]);
    Endpoint::new(PATH).advertised_as(endpoint::ABUSE, "").post(post, operation)
}

async fn post(
    State(node): State<Arc<Node>>,
    Caller { requester, client, .. }: Caller,
    BufferedBody(bytes): BufferedBody,
) -> ApiResult {
    node.reports().add(&requester, client.0, &bytes).await?;
    Ok(body::ok())
}
