//! `GET /api/v2/acknowledges` and `/api/v2/acknowledge-counts` (CIP-10 §6).

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::{Acks, Counts, Side};

use super::{
    paging::{self, parse_time},
    query::parse_ccid,
};
use crate::{
    App,
    error::{ApiError, ApiResult},
    front::Caller,
    parameters::Parameters,
};

pub(super) const PATH: &str = "/api/v2/acknowledges";
pub(super) const COUNTS_PATH: &str = "/api/v2/acknowledge-counts";

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let (which, window) = (parse(parameters)?, paging::window(parameters, parse_time)?);
    let page = app.node.acks(&requester, &which, &window).await?;
    paging::respond(page, PATH, parameters, &["from", "to", "schema"], window.order)
}

pub(super) async fn count(State(app): State<Arc<App>>, target: http::Uri) -> ApiResult<Json<Counts>> {
    Ok(Json(app.node.ack_counts(&parse(Parameters::of(&target))?).await?))
}

fn parse(parameters: Parameters<'_>) -> ApiResult<Acks> {
    let (side, ccid) =
        match (parameters.parse_with("from", parse_ccid)?, parameters.parse_with("to", parse_ccid)?) {
            (Some(from), None) => (Side::From, from),
            (None, Some(to)) => (Side::To, to),
            _ => return Err(ApiError::Invalid("give exactly one of from and to".into())),
        };
    Ok(Acks { side, ccid, schema: parameters.text("schema")? })
}
