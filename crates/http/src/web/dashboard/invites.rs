//! Making and revoking invites.

use maud::{Markup, html};
use precast_node::{Invite, Registration};

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, button, form, main_button, next_page, nothing, time, user_link},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (all, skipped) =
        (visit.node().accounts().invites().await?, visit.parameter("skip")?.parse().unwrap_or(0));
    let (shown, registration) =
        (all.get(skipped..).unwrap_or_default(), visit.node().settings().registration);
    Ok(html! {
        @if registration != Registration::Invite {
            p.notice { "Invites have no effect, since " code { "registration" } " is " code { (registration) } "." }
        }
        (form(visit, &[], html! {
            div.fields {
                label { "For whom" input.words name="note" maxlength="200"; }
                label { "Accounts" input type="number" name="uses" value="1" min="1" max="1000" required; }
                label { "Days" input type="number" name="days" value="7" min="1" max="365" required; }
            }
            (main_button("invite", "Make a link"))
        }))
        @if shown.is_empty() { (nothing("No invite has been made.")) }
        ul.rows { @for invite in shown.iter().take(ROWS_PER_PAGE) { (row(visit, invite)) } }
        @if shown.len() > ROWS_PER_PAGE { (next_page(visit, &[("skip", &(skipped + ROWS_PER_PAGE).to_string())])) }
    })
}

fn row(visit: &Visit, invite: &Invite) -> Markup {
    let guests = if invite.guests.is_empty() { invite.used_by.as_slice() } else { &invite.guests };
    html! {
        li {
            div.heading { bdi { (invite.note.as_deref().unwrap_or("No note")) } span.tag { (invite.state) } }
            div.facts {
                span { (guests.len()) " of " (invite.uses.unwrap_or(1)) " used" }
                span { "until " (time(&invite.expires_at)) }
                @for guest in guests.iter().take(ROWS_PER_PAGE) { (user_link(guest, None)) }
            }
            @if invite.state == "open" { (form(visit, &[("target", &invite.id)], button("revoke-invite", "Revoke"))) }
        }
    }
}
