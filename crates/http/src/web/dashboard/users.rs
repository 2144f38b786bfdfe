//! The list of users, and the search in it.

use maud::{Markup, html};
use precast_node::UserDetails;
use precast_protocol::{Ccid, key::SCHEME};

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, next_page, nothing, size, time, user_link},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (words, administration) = (visit.parameter("q")?, visit.administration());
    let owner = words.strip_prefix(SCHEME).unwrap_or(&words).split(['/', '@']).next().unwrap_or_default();
    let (users, next) = match owner.to_ascii_lowercase().parse::<Ccid>() {
        // That finds a user of another server too.
        Ok(ccid) => (vec![administration.user(&ccid, visit.role()).await?], None),
        Err(_) => {
            let page = administration
                .find_users(&words, &visit.parameter("after")?, ROWS_PER_PAGE, visit.role())
                .await?;
            (page.users, page.next)
        }
    };
    Ok(html! {
        form.bar role="search" {
            input type="search" name="q" value=(words) placeholder="Name or CCID" aria-label="Name or CCID";
            button { "Search" }
        }
        @if users.is_empty() { (nothing("No user was found.")) }
        ul.rows { @for user in &users { (row(user)) } }
        @if let Some(after) = &next { (next_page(visit, &[("q", &words), ("after", after)])) }
    })
}

fn row(details: &UserDetails) -> Markup {
    let user = &details.user;
    html! {
        li {
            div.heading {
                (user_link(&user.ccid, details.name.as_deref()))
                @if user.account != "active" { span.tag { (user.account) } }
                @if details.hidden { span.tag { "hidden" } }
            }
            div.facts {
                @if let Some(joined_at) = &details.joined_at { span { "joined " (time(joined_at)) } }
                @if let Some(active_at) = &details.active_at { span { "active " (time(active_at)) } }
                span { (size(details.record_bytes + details.file_bytes)) }
                @if let Some(inviter) = &details.inviter { span { "invited by " bdi { (inviter) } } }
                @if let Some(tags) = &user.tags { code { bdi { (tags) } } }
            }
        }
    }
}
