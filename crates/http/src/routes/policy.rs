//! `GET /api/v2/policy`: lets a client see a policy as this server will, before it signs a record that depends on it.

use std::sync::Arc;

use axum::{extract::State, http};

use crate::{
    App, body,
    error::{ApiError, ApiResult},
    front::Caller,
    parameters::Parameters,
};

pub(super) const PATH: &str = "/api/v2/policy";

pub(super) async fn get(
    State(app): State<Arc<App>>,
    Caller { requester, .. }: Caller,
    target: http::Uri,
) -> ApiResult {
    let url = Parameters::of(&target).text("url")?;
    let url = url.ok_or_else(|| ApiError::invalid("url", "missing; give the URL of a Policy Document"))?;
    Ok(body::json(app.node.policy_document(&requester, &url).await?.into_bytes()))
}
