//! `GET /api/v2/policy`: lets a client see a policy as this server will, before it signs a record that depends on it.

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::Node;
use precast_protocol::endpoint;
use serde_json::json;

use crate::{
    base::{
        body,
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{endpoint::Endpoint, openapi::Operation},
};

const PATH: &str = "/api/v2/policy";

pub(super) fn endpoint() -> Endpoint {
    let operation =
        Operation::new("policy", "The Policy Document that this server applies for a URL. For residents")
            .required_parameter("url", "The url of an entry in a policy member.")
            .answers(json!({ "type": "object" }))
            .fails_with(&[400, 404]);
    Endpoint::new(PATH).advertised_as(endpoint::POLICY, "{?url}").get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let url = Parameters::of(&target).text("url")?;
    let url = url.ok_or_else(|| ApiError::invalid("url", "missing; give the URL of a Policy Document"))?;
    Ok(body::json(node.reader().policy_document(&requester, &url).await?.into_bytes()))
}
