//! `GET /api/v2/replication` (CIP-16).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_protocol::{Order, Owner};

use super::paging::{self, parse_time};
use crate::{App, error::ApiResult, front::Caller, parameters::Parameters};

pub(super) const PATH: &str = "/api/v2/replication";

pub(super) async fn get(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let owner = parameters.parse::<Owner>("owner")?.map(|owner| owner.to_string());
    let window = paging::window_in(Order::Asc, parameters, parse_time)?;
    let page = app.node.replication(&requester, owner.as_deref(), &window).await?;
    paging::respond(page, PATH, parameters, &["owner"], window.order)
}
