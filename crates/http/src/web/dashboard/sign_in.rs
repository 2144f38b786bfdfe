//! A sign-in link's page. Opening it spends nothing, since a chat's link preview opens it too.

use std::sync::Arc;

use axum::{
    extract::State,
    http::{self, HeaderMap},
    response::{IntoResponse, Redirect, Response},
};
use maud::html;

use super::visit::{Dashboard, SESSION};
use crate::{
    base::{
        dashboard_path::DASHBOARD_PATH,
        error::{ApiError, ApiResult},
        parameters::Parameters,
    },
    routing::request_body::BufferedBody,
};

pub(super) const PATH: &str = "/admin/sign-in";

/// The link for a token, on the server at `public_url`.
pub fn sign_in_link(public_url: &str, token: &str) -> String {
    format!("{}{PATH}?link={token}", public_url.trim_end_matches('/'))
}

pub(super) async fn get(State(dashboard): State<Arc<Dashboard>>, target: http::Uri) -> Response {
    let content = async {
        let token = Parameters::of(&target).text("link")?.unwrap_or_default();
        let link = dashboard.node.administration().session(&token).await?.filter(|session| session.is_link);
        let advice = "this sign-in link has been used, or is over ten minutes old; ask for a new one";
        let actor = link.ok_or_else(|| ApiError::Forbidden(advice.into()))?.actor;
        Ok(html! {
            p { "This link signs you in as " strong { bdi { (actor.name) } } ", " (actor.role) ". It works once." }
            form method="post" action=(PATH) { input type="hidden" name="link" value=(token); button { "Sign in" } }
        })
    };
    dashboard.page_for_guests(content.await)
}

pub(super) async fn post(
    State(dashboard): State<Arc<Dashboard>>,
    target: http::Uri,
    headers: HeaderMap,
    BufferedBody(body): BufferedBody,
) -> Response {
    let signed_in: ApiResult<String> = async {
        dashboard.check_origin(&headers, &target)?;
        let link = Parameters::new(&String::from_utf8_lossy(&body)).text("link")?.unwrap_or_default();
        Ok(dashboard.node.administration().sign_in(&link).await?)
    }
    .await;
    match signed_in {
        Ok(token) => {
            ([SESSION.set(&dashboard.public_url, &token)], Redirect::to(DASHBOARD_PATH)).into_response()
        }
        Err(error) => dashboard.page_for_guests(Err(error)),
    }
}
