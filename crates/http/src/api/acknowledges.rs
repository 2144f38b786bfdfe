//! `GET /api/v2/acknowledges` (CIP-10 §6).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{Acks, Node, Side};
use precast_protocol::endpoint;

use super::common::{
    identifiers::parse_ccid,
    paging::{self, parse_time},
};
use crate::{
    base::{
        caller::Caller,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::{endpoint::Endpoint, openapi::Operation},
};

const PATH: &str = "/api/v2/acknowledges";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("acknowledges", "One page of the acks that are on (CIP-10)");
    Endpoint::new(PATH)
        .advertised_as(endpoint::ACKNOWLEDGES, "{?from,to,schema,since,until,limit,order}")
        .get(get, with_selection(operation).paged("desc").fails_with(&[400]))
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let (which, window) = (parse_selection(parameters)?, paging::window(parameters, parse_time)?);
    let page = node.reader().acks(&requester, &which, &window).await?;
    paging::respond(page, PATH, parameters, &["from", "to", "schema"], window.order)
}

/// Describes the parameters that [`parse_selection`] reads.
pub(super) fn with_selection(operation: Operation) -> Operation {
    operation
        .parameter("from", "The acknowledging CCID. Give this or to.")
        .parameter("to", "The acknowledged CCID. Give this or from.")
        .parameter("schema", "Only this schema.")
}

pub(super) fn parse_selection(parameters: Parameters<'_>) -> ApiResult<Acks> {
    let from = parameters.parse_with("from", parse_ccid)?;
    let to = parameters.parse_with("to", parse_ccid)?;
    let (side, ccid) = match (from, to) {
        (Some(from), None) => (Side::From, from),
        (None, Some(to)) => (Side::To, to),
        _ => return Err(ApiError::Invalid("give exactly one of from and to".into())),
    };
    Ok(Acks { side, ccid, schema: parameters.text("schema")? })
}
