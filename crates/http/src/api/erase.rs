//! `POST /api/v2/erase`: closes an account, and removes what its user has written elsewhere on this server.

use std::sync::Arc;

use axum::extract::State;
use precast_node::Node;
use precast_protocol::endpoint;

use crate::{
    base::{body, caller::Caller, error::ApiResult},
    routing::{
        endpoint::Endpoint,
        openapi::{Operation, named},
    },
};

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new(
        "eraseAccount",
        "Close the account, and remove its files, follows and documents in other namespaces",
    )
    .answers(named("Ok"))
    .fails_with(&[404]);
    Endpoint::new("/api/v2/erase").advertised_as(endpoint::ERASE, "").post(post, operation)
}

async fn post(State(node): State<Arc<Node>>, Caller { requester, .. }: Caller) -> ApiResult {
    node.accounts().erase(&requester).await?;
    Ok(body::ok())
}
