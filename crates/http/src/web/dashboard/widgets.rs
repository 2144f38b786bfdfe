//! The small pieces that the dashboard's pages share.

use bytesize::ByteSize;
use maud::{Markup, html};
use precast_node::AuditEntry;

use super::visit::Visit;
use crate::{
    base::parameters::{encode, query_string},
    web::markup::shorten,
};

pub(super) const ACTION_PATH: &str = "/admin/action";
pub(super) const USER_PATH: &str = "/admin/user";
pub(super) const ROWS_PER_PAGE: usize = 50;

/// It leads back to the page that it is on.
pub(super) fn form(visit: &Visit, hidden: &[(&str, &str)], content: Markup) -> Markup {
    let back = visit.target.path_and_query().map_or("", |target| target.as_str());
    html! {
        form.bar method="post" action=(ACTION_PATH) {
            @for (name, value) in [("token", &*visit.form_token), ("back", back)].iter().chain(hidden) {
                input type="hidden" name=(name) value=(value);
            }
            (content)
        }
    }
}

pub(super) fn button(action: &str, label: &str) -> Markup {
    html! { button.plain name="do" value=(action) { (label) } }
}

pub(super) fn main_button(action: &str, label: &str) -> Markup {
    html! { button name="do" value=(action) { (label) } }
}

/// Enter in this field must not press whichever button comes first.
pub(super) fn note_field() -> Markup {
    html! {
        button hidden disabled {}
        input.words name="reason" placeholder="Note for the audit log" aria-label="Note for the audit log" maxlength="1000";
    }
}

pub(super) fn user_link(ccid: &str, name: Option<&str>) -> Markup {
    html! {
        a href={ (USER_PATH) "?ccid=" (encode(ccid)) } title=(ccid) {
            @if let Some(name) = name { bdi { (name) } " " }
            code { (shorten(ccid)) }
        }
    }
}

/// An RFC 3339 time in UTC, to the minute.
pub(super) fn time(text: &str) -> Markup {
    html! { time datetime=(text) { (text.get(..16).unwrap_or(text).replace('T', " ")) " UTC" } }
}

pub(super) fn size(bytes: u64) -> String {
    ByteSize(bytes).to_string()
}

pub(super) fn nothing(text: &str) -> Markup {
    html! { p.notice.muted { (text) } }
}

/// `parameters` are those of the following page.
pub(super) fn next_page(visit: &Visit, parameters: &[(&str, &str)]) -> Markup {
    let href = format!("{}?{}", visit.target.path(), query_string(parameters.iter().copied()));
    html! { nav.pager { a rel="next" href=(href) { "Next page" } } }
}

pub(super) fn audit_rows(entries: &[AuditEntry]) -> Markup {
    html! {
        ul.rows.audit {
            @for entry in entries {
                li {
                    div.facts { (time(&entry.at)) span { bdi { (entry.who) } ", " (entry.role) } span.tag { (entry.action) } }
                    p { bdi {
                        @match &entry.outcome {
                            Some(outcome) => (outcome),
                            None => { (entry.subject) ": the server stopped, so this may not have been done." }
                        }
                    } }
                    @if !entry.reason.is_empty() { p.muted { "Note: " bdi { (entry.reason) } } }
                }
            }
        }
    }
}
