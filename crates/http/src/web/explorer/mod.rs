//! `/explore`: pages that show what a guest may see. They are rendered here and need no script.
//!
//! The explorer is a client of the gate like any other: it reads the JSON that the API would send a guest,
//! whatever credentials the request has.

mod browse;
mod card;
mod document;
mod form;
mod layout;
mod names;
mod pasted;
mod paths;
mod people;
mod responses;
mod rows;
mod selection;
mod source;
mod tree;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::Redirect,
    routing::get,
};
pub(super) use paths::BROWSE_PATH;
use precast_node::Node;

use self::{form::Form, layout::Frame, paths::DOCUMENT_PATH, source::Explorer};
use super::markup::{ICON_PATH, STYLE_PATH};
use crate::base::{
    error::{ApiError, ApiResult},
    public_url::PublicUrl,
};

pub(super) fn router(node: Node, public_url: PublicUrl) -> Router {
    let asset = |content_type: &'static str, text: &'static str| {
        get(async move || ([(CONTENT_TYPE, content_type), (CACHE_CONTROL, "max-age=600")], text))
    };
    Router::new()
        .route(BROWSE_PATH, get(browse::get))
        .route("/explore/", get(async || Redirect::to(BROWSE_PATH)))
        .route(DOCUMENT_PATH, get(document::get))
        .route("/explore/{*unknown}", get(not_found))
        .route(STYLE_PATH, asset("text/css", include_str!("style.css")))
        .route(ICON_PATH, asset("image/svg+xml", include_str!("icon.svg")))
        .with_state(Arc::new(Explorer { node, public_url }))
}

async fn not_found(State(explorer): State<Arc<Explorer>>) -> ApiResult {
    let frame = Frame { explorer: &explorer, place: "", title: "No such page", form: &Form::default() };
    frame.around(Err(ApiError::NotFound("the explorer has no page at this address".into()))).await
}
