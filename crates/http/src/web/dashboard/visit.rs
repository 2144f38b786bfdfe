//! A request from someone who is signed in. A handler that takes a [`Visit`] is reached by nobody else.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::FromRequestParts,
    http::{
        self, HeaderMap,
        header::{HOST, ORIGIN},
        request::Parts,
    },
    response::Response,
};
use maud::html;
use precast_node::{AdminRole, Administration, Node, SESSION_LIFETIME, Session, form_token};

use crate::{
    base::{
        certificate_expiry::CertificateExpiry,
        cookies::CookieKind,
        dashboard_path::DASHBOARD_PATH,
        error::{ApiError, ApiResult},
        parameters::Parameters,
        public_url::PublicUrl,
    },
    gateway::Gateway,
    web::markup,
};

pub(super) const SESSION: CookieKind =
    CookieKind { name: "precast_admin", path: DASHBOARD_PATH, lifetime: SESSION_LIFETIME };
/// What the last action has done, for the page that follows it.
pub(super) const OUTCOME: CookieKind =
    CookieKind { name: "precast_outcome", path: DASHBOARD_PATH, lifetime: Duration::from_mins(1) };

/// The state of the dashboard's routes.
pub(super) struct Dashboard {
    pub(super) node: Node,
    pub(super) public_url: PublicUrl,
    pub(super) gateway: Arc<Gateway>,
    pub(super) certificate_expiry: CertificateExpiry,
}

pub(super) struct Visit {
    pub(super) dashboard: Arc<Dashboard>,
    pub(super) session: Session,
    pub(super) form_token: String,
    pub(super) target: http::Uri,
    pub(super) outcome: Option<String>,
}

impl FromRequestParts<Arc<Dashboard>> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, dashboard: &Arc<Dashboard>) -> Result<Self, Response> {
        Self::of(parts, dashboard).await.map_err(|error| dashboard.page_for_guests(Err(error)))
    }
}

impl Visit {
    async fn of(parts: &Parts, dashboard: &Arc<Dashboard>) -> ApiResult<Self> {
        if !parts.method.is_safe() {
            dashboard.check_origin(&parts.headers, &parts.uri)?;
        }
        let token = SESSION.read(&parts.headers).unwrap_or_default();
        let session =
            dashboard.node.administration().session(&token).await?.filter(|session| !session.is_link);
        let advice = "sign in with a link from `precast admin-link`, or from an operator. If you are signed in, open this address again";
        let session = session.ok_or_else(|| ApiError::Forbidden(advice.into()))?;
        let (target, outcome) = (parts.uri.clone(), OUTCOME.read(&parts.headers));
        Ok(Self { dashboard: dashboard.clone(), session, form_token: form_token(&token), target, outcome })
    }

    pub(super) fn node(&self) -> &Node {
        &self.dashboard.node
    }

    pub(super) fn administration(&self) -> &Administration {
        self.node().administration()
    }

    pub(super) fn role(&self) -> AdminRole {
        self.session.actor.role
    }

    pub(super) fn is_operator(&self) -> bool {
        self.role() == AdminRole::Operator
    }

    pub(super) fn may_open(&self, is_for_moderators: bool) -> bool {
        is_for_moderators || self.is_operator()
    }

    /// Empty if it is not given.
    pub(super) fn parameter(&self, name: &str) -> ApiResult<String> {
        Ok(Parameters::of(&self.target).text(name)?.unwrap_or_default().trim().to_owned())
    }
}

impl Dashboard {
    /// Fails if a browser says that another origin has caused the request.
    pub(super) fn check_origin(&self, headers: &HeaderMap, target: &http::Uri) -> ApiResult<()> {
        let host = headers
            .get(HOST)
            .and_then(|host| host.to_str().ok())
            .or(target.authority().map(|it| it.as_str()));
        let is_ours = |origin: &str| {
            self.public_url.join("/").starts_with(&format!("{origin}/"))
                || origin.split_once("://").is_some_and(|it| Some(it.1) == host)
        };
        let is_same_site = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin");
        match is_same_site && headers.get(ORIGIN).is_none_or(|origin| origin.to_str().is_ok_and(is_ours)) {
            true => Ok(()),
            false => Err(ApiError::Forbidden("this form was sent from another site".into())),
        }
    }

    pub(super) fn page_for_guests(&self, content: ApiResult<maud::Markup>) -> Response {
        let (title, (status, content)) =
            (format!("Dashboard of {}", self.node.settings().domain), markup::or_notice(content));
        markup::document(status, &title, html! {}, html! { main.narrow { h1 { (title) } (content) } })
    }
}

pub(super) fn for_operators() -> ApiError {
    ApiError::Forbidden("only an operator can open this page".into())
}
