//! `GET /api/v2/associations` (CIP-9 §4).

use std::sync::Arc;

use axum::{extract::State, http};
use precast_node::{Associations, Node};
use precast_protocol::endpoint;

use super::common::{
    identifiers::{parse_ccid, plain_uri},
    paging::{self, parse_time},
};
use crate::{
    base::{caller::Caller, error::ApiResult, parameters::Parameters},
    routing::{endpoint::Endpoint, openapi::Operation},
};

const PATH: &str = "/api/v2/associations";

pub(super) fn endpoint() -> Endpoint {
    let operation = Operation::new("associations", "One page of a record's associations (CIP-9)")
        .required_parameter("uri", "The target's key.")
        .parameter("schema", "Only this schema.")
        .parameter("variant", "Only this variant. Empty means those that have none.")
        .parameter("author", "Only this CCID.")
        .paged("desc")
        .fails_with(&[400]);
    Endpoint::new(PATH)
        .advertised_as(endpoint::ASSOCIATIONS, "{?uri,schema,variant,author,since,until,limit,order}")
        .get_shared(get, operation)
}

async fn get(
    State(node): State<Arc<Node>>,
    Caller { requester, basis, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let which = Associations {
        target: plain_uri(parameters)?,
        schema: parameters.text("schema")?,
        // §4.1: here an empty value is not an absent one.
        variant: parameters.text("variant")?.or(parameters.is_empty("variant").then(String::new)),
        author: parameters.parse_with("author", parse_ccid)?,
    };
    let window = paging::window(parameters, parse_time)?;
    let page = node.reader().associations(&requester, &which, &window, &basis).await?;
    paging::respond(page, PATH, parameters, &["uri", "schema", "variant", "author"], window.order)
}
