//! What is taken down or hidden, and the way back.

use maud::{Markup, html};
use precast_node::{Subject, Takedown};

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, button, form, main_button, next_page, note_field, nothing, time, user_link},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (all, skipped) =
        (visit.node().takedowns().list().await?, visit.parameter("skip")?.parse().unwrap_or(0));
    let shown = all.get(skipped..).unwrap_or_default();
    Ok(html! {
        (form(visit, &[], html! {
            input name="target" placeholder="A post's URI, or a file's URL" aria-label="URI or URL" required;
            input.words name="reason" placeholder="Note for the audit log" aria-label="Note for the audit log" maxlength="1000";
            (main_button("take-down", "Take down"))
        }))
        @if shown.is_empty() { (nothing("Nothing is taken down or hidden.")) }
        ul.rows #takedowns { @for takedown in shown.iter().take(ROWS_PER_PAGE) { (row(visit, takedown)) } }
        @if shown.len() > ROWS_PER_PAGE { (next_page(visit, &[("skip", &(skipped + ROWS_PER_PAGE).to_string())])) }
    })
}

fn row(visit: &Visit, takedown: &Takedown) -> Markup {
    let name = takedown.subject.name();
    let (kind, field, undo) = match takedown.subject {
        Subject::Peer(_) => {
            ("hidden server", "peer", visit.is_operator().then(|| button("unhide-peer", "Unhide")))
        }
        Subject::Document(_) => {
            ("taken down", "target", takedown.can_be_undone.then(|| button("undo", "Undo")))
        }
        Subject::User(_) | Subject::ErasedUser(_) => {
            ("hidden user", "ccid", Some(button("unhide", "Unhide")))
        }
    };
    html! {
        li {
            @if field == "ccid" { (user_link(name, None)) } @else { span.name { bdi { (name) } } }
            div.facts {
                span.tag { (kind) } (time(&takedown.at.to_string()))
                @if let Some(author) = &takedown.author { span { "written by " (user_link(author, None)) } }
                @if !takedown.can_be_undone { span { "too old to undo" } }
            }
            @if !takedown.reason.is_empty() { p { bdi { (takedown.reason) } } }
            @if let Some(undo) = undo { (form(visit, &[(field, name)], html! { (note_field()) (undo) })) }
        }
    }
}
