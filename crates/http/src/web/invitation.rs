//! An invite as a link.
//!
//! The official app opens its sign-up form in a new tab, and takes a code only from that tab's fragment. So the link's page
//! keeps the code in a cookie, and a request for the form is redirected to have it.

use std::time::Duration;

use axum::{
    Router,
    extract::Request,
    http::{self, StatusCode, header::CACHE_CONTROL},
    response::{IntoResponse, Redirect},
    routing::get,
};
use maud::html;
use precast_node::Node;
use precast_protocol::Token;

use super::markup;
use crate::base::{
    cookies::CookieKind,
    error::{ApiError, ApiResult},
    parameters::Parameters,
    public_url::PublicUrl,
};

pub(super) const PATH: &str = "/invitation";
pub(super) const FORM_PATH: &str = "/register";
const CODE: CookieKind =
    CookieKind { name: "precast_invite", path: FORM_PATH, lifetime: Duration::from_hours(24) };
/// Keeps the redirect from being a loop.
const MARK: &str = "&invited=1";

/// The link for an invite, on the server at `public_url`.
pub fn invitation_link(public_url: &str, code: &str) -> String {
    format!("{}{PATH}?code={code}", public_url.trim_end_matches('/'))
}

pub(super) fn router(node: Node, public_url: PublicUrl, has_web_app: bool) -> Router {
    let domain = node.settings().domain.to_string();
    Router::new()
        .route(PATH, get(async move |target: http::Uri| page(&domain, &public_url, has_web_app, &target)))
}

fn page(domain: &str, public_url: &PublicUrl, has_web_app: bool, target: &http::Uri) -> ApiResult {
    let code = Parameters::of(target).text("code")?.filter(|code| is_code(code));
    let content = code
        .as_ref()
        .ok_or_else(|| ApiError::invalid("code", "is missing or cut short; ask for the link again"));
    let (status, content) = markup::or_notice(content.map(|code| {
        html! {
            @if has_web_app { p.pager { a href="/signup" { "Create your account" } } }
            section.curl { h2 { "Your invite code, if an app asks for it" } pre { code { (code) } } }
            section.curl {
                h2 { "On the command line" }
                pre { code { "precast register --server " (domain) " --invite " (code) } }
            }
        }
    }));
    let body = html! { main.narrow { h1 { "You are invited to " (domain) } (content) } };
    let cookie = code.filter(|_| status == StatusCode::OK).map(|code| [CODE.set(public_url, &code)]);
    Ok((cookie, [(CACHE_CONTROL, "no-store")], markup::document(status, "Invitation", html! {}, body))
        .into_response())
}

/// For a request for the app's sign-up form from someone who has opened an invitation.
pub(super) fn fill_in_code(request: &Request) -> Option<Redirect> {
    let query =
        request.uri().query().filter(|query| request.uri().path() == FORM_PATH && !query.ends_with(MARK))?;
    let code = CODE.read(request.headers()).filter(|code| is_code(code))?;
    Some(Redirect::to(&format!("{FORM_PATH}?{query}{MARK}#{code}")))
}

fn is_code(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        && text.parse::<Token>().is_ok()
}
