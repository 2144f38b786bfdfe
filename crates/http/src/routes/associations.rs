//! `GET /api/v2/associations` and `/api/v2/association-counts` (CIP-9 §4).

use std::sync::Arc;

use axum::{Json, extract::State, http};
use precast_node::{Associations, Counts};

use super::{
    paging::{self, parse_time},
    query::parse_ccid,
    resolve,
};
use crate::{App, error::ApiResult, front::Caller, parameters::Parameters};

pub(super) const PATH: &str = "/api/v2/associations";
pub(super) const COUNTS_PATH: &str = "/api/v2/association-counts";

pub(super) async fn list(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let parameters = Parameters::of(&target);
    let which = Associations {
        target: resolve::plain_uri(parameters)?,
        schema: parameters.text("schema")?,
        // §4.1: here an empty value is not an absent one.
        variant: parameters.text("variant")?.or(parameters.is_empty("variant").then(String::new)),
        author: parameters.parse_with("author", parse_ccid)?,
    };
    let window = paging::window(parameters, parse_time)?;
    let page = app.node.associations(&requester, &which, &window).await?;
    paging::respond(page, PATH, parameters, &["uri", "schema", "variant", "author"], window.order)
}

pub(super) async fn count(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult<Json<Counts>> {
    let parameters = Parameters::of(&target);
    let (uri, schema) = (resolve::plain_uri(parameters)?, parameters.text("schema")?);
    Ok(Json(app.node.association_counts(&requester, &uri, schema.as_deref()).await?))
}
