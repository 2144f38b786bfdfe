//! Who can use the dashboard.

use maud::{Markup, html};

use super::{
    visit::Visit,
    widgets::{button, form, main_button, time},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let sessions = visit.administration().sessions().await?;
    Ok(html! {
        (form(visit, &[], html! {
            input.words name="name" placeholder="Name, for the audit log" aria-label="Name" maxlength="100" required;
            select name="role" aria-label="Role" { option value="moderator" { "Moderator" } option value="operator" { "Operator" } }
            (main_button("sign-in-link", "Make a sign-in link"))
        }))
        p.muted { "A moderator handles reports and users. A link works once, for ten minutes, and a session lasts 30 days." }
        ul.rows {
            @for session in &sessions {
                li {
                    div.heading {
                        bdi { (session.actor.name) } span.tag { (session.actor.role) }
                        @if session.is_link { span.tag { "unused link" } }
                        @if session.id == visit.session.id { span.tag { "this one" } }
                    }
                    div.facts { span { "since " (time(&session.began_at)) } span { "until " (time(&session.expires_at)) } }
                    @if session.id != visit.session.id { (form(visit, &[("target", &session.id)], button("end-session", "End"))) }
                }
            }
        }
    })
}
