//! `POST /api/v2/abuse` (CIP-15).

use std::sync::Arc;

use axum::{Extension, body::Body, extract::State};
use precast_node::Requester;

use crate::{
    App,
    body::{self, MAX_REQUEST_BYTES},
    client_address::ClientAddress,
    error::ApiResult,
};

pub(super) const PATH: &str = "/api/v2/abuse";

pub(super) async fn post(
    State(app): State<Arc<App>>,
    Extension(requester): Extension<Requester>,
    Extension(client): Extension<ClientAddress>,
    body: Body,
) -> ApiResult {
    app.node.report_abuse(&requester, client.0, &body::read(body, MAX_REQUEST_BYTES).await?).await?;
    Ok(body::ok())
}
