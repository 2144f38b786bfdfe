//! The frame that the explorer, the dashboard and invitations share. maud escapes all that is put into it.

use axum::{
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS},
    },
    response::{Html, IntoResponse, Response},
};
use maud::{DOCTYPE, Markup, html};

use crate::base::error::ApiResult;

pub(super) const STYLE_PATH: &str = "/explore/style.css";
pub(super) const ICON_PATH: &str = "/explore/icon.svg";

/// No script runs, and nothing loads from anywhere else.
const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// `more_head` follows the usual style sheet.
pub(super) fn document(status: StatusCode, title: &str, more_head: Markup, body: Markup) -> Response {
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="robots" content="noindex, nofollow";
                title { (title) }
                link rel="stylesheet" href=(STYLE_PATH);
                link rel="icon" href=(ICON_PATH);
                (more_head)
            }
            body { (body) }
        }
    };
    let headers = [
        // What a page may show changes with any policy or take-down.
        (CACHE_CONTROL, "no-cache"),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
    ];
    (status, headers, Html(markup.into_string())).into_response()
}

/// The content, or a notice of why there is none with its status.
pub(super) fn or_notice(content: ApiResult<Markup>) -> (StatusCode, Markup) {
    match content {
        Ok(content) => (StatusCode::OK, content),
        Err(error) => {
            let (status, _, message) = error.report();
            (status, html! { p.notice.bad role="alert" { strong { (status) } " " bdi { (message) } } })
        }
    }
}

/// Cuts the middle out of a CCID, CSID or CKID.
pub(super) fn shorten(name: &str) -> String {
    let is_identifier = name.len() == 42 && name.is_ascii() && ["con1", "ccs1", "cck1"].contains(&&name[..4]);
    if is_identifier { format!("{}…{}", &name[..9], &name[38..]) } else { name.to_owned() }
}
