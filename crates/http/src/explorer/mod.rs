//! `/explore`: pages that show what a guest may see. They are rendered here and need no script.
//!
//! The explorer is a client of the gate like any other: it reads the JSON that the API would send a guest,
//! whatever credentials the request has.

mod browse;
mod document;
mod form;
mod layout;
mod tree;

use std::sync::Arc;

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::Redirect,
    routing::get,
};
use precast_node::{Next, Query, Requester, Resolved};
use precast_protocol::{Page, SignedDocument, Uri};

use crate::{
    App,
    error::{ApiError, ApiResult},
};

pub(crate) const PATH: &str = "/explore";

pub(crate) fn router() -> Router<Arc<App>> {
    let asset = |content_type: &'static str, text: &'static str| {
        get(async move || ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=600")], text))
    };
    Router::new()
        .route(PATH, get(browse::get))
        .route("/explore/", get(async || Redirect::to(PATH)))
        .route(document::PATH, get(document::get))
        .route(layout::STYLE_PATH, asset("text/css", include_str!("style.css")))
        .route(layout::ICON_PATH, asset("image/svg+xml", include_str!("icon.svg")))
}

async fn page(app: &App, query: &Query) -> ApiResult<(Page, Option<Next>)> {
    let page = app.node.query(&Requester::guest(), query).await?;
    Ok((parse(&page.json)?, page.next))
}

/// A Reference is given as itself.
async fn resolve(app: &App, uri: &Uri) -> ApiResult<SignedDocument> {
    match app.node.resolve(&Requester::guest(), uri).await? {
        Resolved::Document(json) | Resolved::Reference { json, .. } => parse(&json),
        _ => Err(ApiError::NotFound(format!("{uri} is a server, not a document"))),
    }
}

fn parse<T: serde::de::DeserializeOwned>(json: &[u8]) -> ApiResult<T> {
    serde_json::from_slice(json).map_err(|error| ApiError::Internal(format!("the node's own JSON: {error}")))
}
