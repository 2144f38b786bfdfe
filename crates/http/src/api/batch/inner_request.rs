//! Turns a part into the request that the routes see.

use axum::{
    body::Bytes,
    http::{HeaderName, Method, Request, Uri, header::UPGRADE},
};
use precast_protocol::Host;

use crate::{
    api::commit,
    base::error::{ApiError, ApiResult},
    routing::{
        endpoint::{BatchRule, Rules},
        routes::Routes,
    },
};

/// §8: a part has no identity of its own. Nor has it a host (§5), an address or an encoding.
const DROPPED_HEADERS: [&str; 8] = [
    "authorization",
    "proxy-authorization",
    "cookie",
    "captcha",
    "host",
    "forwarded",
    "x-real-ip",
    "accept-encoding",
];

/// A part's request, and the rules for its path.
pub(super) struct InnerRequest {
    pub(super) request: Request<Bytes>,
    pub(super) rules: Rules,
}

/// What a part may be aimed at.
pub(super) struct Targets<'a> {
    pub(super) domain: &'a Host,
    pub(super) routes: &'a Routes,
}

impl InnerRequest {
    pub(super) fn is_commit(&self) -> bool {
        self.request.method() == Method::POST && self.request.uri().path() == commit::PATH
    }
}

impl Targets<'_> {
    pub(super) fn prepare(&self, mut request: Request<Bytes>) -> ApiResult<InnerRequest> {
        *request.uri_mut() = origin_form(request.uri(), self.domain)?;
        let rules = self.routes.rules_for(request.uri().path());
        if rules.batch == BatchRule::Container {
            return Err(ApiError::Invalid(
                "batches do not nest; put the inner parts into the outer batch".into(),
            ));
        }
        if rules.batch == BatchRule::Alone {
            return Err(ApiError::Invalid(
                "files, pictures, add-ons and the dashboard cannot be parts of a batch; send it alone".into(),
            ));
        }
        if request.headers().contains_key(UPGRADE) {
            return Err(ApiError::Invalid("a part cannot upgrade the connection; send it alone".into()));
        }
        let is_dropped = |name: &&HeaderName| {
            DROPPED_HEADERS.contains(&name.as_str()) || name.as_str().starts_with("x-forwarded-")
        };
        for name in request.headers().keys().filter(is_dropped).cloned().collect::<Vec<_>>() {
            request.headers_mut().remove(name);
        }
        Ok(InnerRequest { request, rules })
    }
}

/// §5: an absolute target has to name this server. Nothing is ever forwarded.
fn origin_form(target: &Uri, domain: &Host) -> ApiResult<Uri> {
    match (target.scheme_str(), target.host()) {
        (None, None) if target.path().starts_with('/') => Ok(target.clone()),
        (Some("http" | "https"), Some(host)) if host.eq_ignore_ascii_case(domain.name()) => {
            let query = target.query().map(|query| format!("?{query}")).unwrap_or_default();
            format!("{}{query}", target.path()).parse().map_err(|error| ApiError::invalid("target", error))
        }
        (Some(_), Some(_)) => {
            Err(ApiError::Misdirected(format!("this is {domain}, and a batch is not a proxy")))
        }
        _ => Err(ApiError::invalid("target", "must be a path that starts with /")),
    }
}
