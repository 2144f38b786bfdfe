//! `GET /api/v2/known-servers`.

use std::sync::Arc;

use axum::extract::State;
use precast_node::Node;
use precast_protocol::endpoint;

use crate::{
    base::{body, error::ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, list_of, named},
    },
};

const PATH: &str = "/api/v2/known-servers";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("knownServers", "The home servers of the entities held here")
        .answers(list_of(named("Discovery")));
    Endpoint::new(PATH).advertised_as(endpoint::KNOWN_SERVERS, "").get(get, operation)
}

async fn get(State(node): State<Arc<Node>>) -> ApiResult {
    Ok(body::json(node.reader().known_servers().await?))
}
