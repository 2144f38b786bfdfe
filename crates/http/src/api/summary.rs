//! `GET /api/v2/summary`: what a link's card shows.

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::{Node, Summary};
use precast_protocol::endpoint;
use serde_json::json;

use super::common::proxy_loop;
use crate::{
    base::{error::ApiResult, parameters::Parameters},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, object, text},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let members = json!({ "title": text(), "icon": text(), "description": text(), "thumbnail": text() });
    let operation = Operation::new("summary", "The title, description and picture of a web page")
        .required_parameter("url", "An http or https URL.")
        .answers(object(&["title", "icon", "description"], members))
        .fails_with(&[400]);
    Endpoint::new("/api/v2/summary").advertised_as(endpoint::LINK_SUMMARY, "{?url}").get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    target: http::Uri,
    headers: http::HeaderMap,
) -> ApiResult<Json<Summary>> {
    proxy_loop::refuse(&headers)?;
    let url = Parameters::of(&target).text("url")?.unwrap_or_default();
    Ok(Json(node.summaries().expect("the route is there only with them").get(&url).await?))
}
