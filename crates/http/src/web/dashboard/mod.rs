//! `/admin`: the dashboard. Like the explorer it is rendered here and needs no script.
//!
//! A page is a function from a [`Visit`] to its content, and every button posts to one route.

mod actions;
mod audit;
mod chart;
mod invites;
mod jobs;
mod layout;
mod overview;
mod peers;
mod reports;
mod sessions;
mod sign_in;
mod takedowns;
mod user;
mod users;
mod visit;
mod widgets;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{
        HeaderValue,
        header::{CACHE_CONTROL, CONTENT_TYPE, REFERRER_POLICY},
    },
    middleware::map_response,
    response::{Redirect, Response},
    routing::{MethodRouter, any, get, post},
};
use futures_util::future::BoxFuture;
use maud::Markup;
use precast_node::Node;
pub use sign_in::sign_in_link;

use self::{
    layout::{PAGES, STYLE_PATH},
    visit::{Dashboard, Visit},
    widgets::ACTION_PATH,
};
use crate::{
    base::{
        certificate_expiry::CertificateExpiry,
        dashboard_path::{DASHBOARD_PATH, DASHBOARD_PREFIX},
        error::{ApiError, ApiResult},
        public_url::PublicUrl,
    },
    gateway::Gateway,
};

type Render = for<'a> fn(&'a Visit) -> BoxFuture<'a, ApiResult<Markup>>;

pub(super) fn router(
    node: Node,
    public_url: PublicUrl,
    gateway: Arc<Gateway>,
    certificate_expiry: CertificateExpiry,
) -> Router {
    let dashboard = Arc::new(Dashboard { node, public_url, gateway, certificate_expiry });
    let renderers: [Render; PAGES.len()] = [
        |visit| Box::pin(overview::render(visit)),
        |visit| Box::pin(reports::render(visit)),
        |visit| Box::pin(users::render(visit)),
        |visit| Box::pin(takedowns::render(visit)),
        |visit| Box::pin(invites::render(visit)),
        |visit| Box::pin(peers::render(visit)),
        |visit| Box::pin(jobs::render(visit)),
        |visit| Box::pin(sessions::render(visit)),
        |visit| Box::pin(audit::render(visit)),
        |visit| Box::pin(user::render(visit)),
    ];
    let mut router = Router::new();
    for (page, render) in PAGES.iter().zip(renderers) {
        let answer = async move |visit: Visit| {
            let content = if visit.may_open(page.is_for_moderators) {
                render(&visit).await
            } else {
                Err(visit::for_operators())
            };
            layout::page(&visit, page.title, content)
        };
        router = router.route(page.path, get(answer));
    }
    let missing: MethodRouter<Arc<Dashboard>> = any(async |visit: Visit, _: Request| {
        layout::page(&visit, "Not found", Err(ApiError::NotFound("the dashboard has no such page".into())))
    });
    router
        .route(ACTION_PATH, post(actions::post))
        .route(sign_in::PATH, get(sign_in::get).post(sign_in::post))
        .route(STYLE_PATH, get(async || ([(CONTENT_TYPE, "text/css")], include_str!("style.css"))))
        .route(DASHBOARD_PREFIX, get(async || Redirect::to(DASHBOARD_PATH)))
        .route(&format!("{DASHBOARD_PREFIX}{{*rest}}"), missing)
        .layer(map_response(keep_private))
        .with_state(dashboard)
}

async fn keep_private(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    // With `no-referrer`, a form would be sent with `Origin: null`.
    headers.insert(REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
