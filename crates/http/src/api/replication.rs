//! `GET /api/v2/replication` (CIP-16).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::Node;
use precast_protocol::{Order, Owner, endpoint};

use super::common::paging::{self, parse_time};
use crate::{
    base::{caller::Caller, error::ApiResult, parameters::Parameters},
    routing::{endpoint::Endpoint, openapi::Operation},
};

const PATH: &str = "/api/v2/replication";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("replication", "One page of the log, by time of receipt (CIP-16)")
        .parameter("owner", "Only this namespace.")
        .paged("asc")
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::REPLICATION, "{?owner,since,until,limit,order}")
        .get(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let owner = parameters.parse::<Owner>("owner")?.map(|owner| owner.to_string());
    let window = paging::window_in(Order::Asc, parameters, parse_time)?;
    let page = node.reader().replication(&requester, owner.as_deref(), &window).await?;
    paging::respond(page, PATH, parameters, &["owner"], window.order)
}
