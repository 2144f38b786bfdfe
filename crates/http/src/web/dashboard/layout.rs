//! The frame of the dashboard's pages.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::{
    visit::{OUTCOME, Visit},
    widgets::{USER_PATH, button, form},
};
use crate::{
    base::{dashboard_path::DASHBOARD_PATH, error::ApiResult},
    web::markup::{self, ICON_PATH},
};

pub(super) const STYLE_PATH: &str = "/admin/style.css";

pub(super) struct Page {
    pub(super) path: &'static str,
    pub(super) title: &'static str,
    pub(super) is_for_moderators: bool,
}

/// In the order of the menu, which leaves out the last.
pub(super) static PAGES: [Page; 10] = [
    Page { path: DASHBOARD_PATH, title: "Overview", is_for_moderators: true },
    Page { path: "/admin/reports", title: "Reports", is_for_moderators: true },
    Page { path: "/admin/users", title: "Users", is_for_moderators: true },
    Page { path: "/admin/takedowns", title: "Take-downs", is_for_moderators: true },
    Page { path: "/admin/invites", title: "Invites", is_for_moderators: false },
    Page { path: "/admin/peers", title: "Peers", is_for_moderators: false },
    Page { path: "/admin/jobs", title: "Add-ons and jobs", is_for_moderators: false },
    Page { path: "/admin/sessions", title: "Sessions", is_for_moderators: false },
    Page { path: "/admin/audit", title: "Audit log", is_for_moderators: false },
    Page { path: USER_PATH, title: "User", is_for_moderators: true },
];

/// If `content` failed, the page says why and has that status.
pub(super) fn page(visit: &Visit, title: &str, content: ApiResult<Markup>) -> Response {
    let (status, content) = markup::or_notice(content);
    let (domain, actor) = (&visit.node().settings().domain, &visit.session.actor);
    let menu = PAGES.iter().filter(|page| page.path != USER_PATH && visit.may_open(page.is_for_moderators));
    let body = html! {
        header.site {
            a.brand href=(DASHBOARD_PATH) { img src=(ICON_PATH) alt="" width="20" height="20"; (domain) }
            span.muted { bdi { (actor.name) } ", " (actor.role) }
            (form(visit, &[], button("sign-out", "Sign out")))
        }
        div.dashboard {
            nav.menu aria-label="Dashboard" {
                @for page in menu {
                    a href=(page.path) aria-current=[(page.path == visit.target.path()).then_some("page")] { (page.title) }
                }
            }
            main {
                h1 { (title) }
                @if let Some(outcome) = &visit.outcome { p.notice.good #outcome role="status" { bdi { (outcome) } } }
                (content)
            }
        }
    };
    let head = html! { link rel="stylesheet" href=(STYLE_PATH); };
    let shown = visit.outcome.as_ref().map(|_| [OUTCOME.set(&visit.dashboard.public_url, "")]);
    (shown, markup::document(status, &format!("{title} · {domain}"), head, body)).into_response()
}
