//! One user, and all that can be done to them.

use maud::{Markup, html};
use precast_node::UserDetails;
use precast_protocol::Ccid;

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, audit_rows, button, form, note_field, nothing, size, time},
};
use crate::base::{
    error::{ApiError, ApiResult},
    parameters::encode,
};

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let ccid: Ccid = visit.parameter("ccid")?.parse().map_err(|error| ApiError::invalid("ccid", error))?;
    let administration = visit.administration();
    let details = administration.user(&ccid, visit.role()).await?;
    let quota = administration.record_quota(&ccid).await?;
    let history = administration.audit_log(Some(ccid.as_str()), "", ROWS_PER_PAGE).await?;
    let (user, about) = (&details.user, [("ccid", ccid.as_str())]);
    let block =
        if user.account == "blocked" { button("unblock", "Unblock") } else { button("block", "Block") };
    let hide = if details.hidden { button("unhide", "Unhide") } else { button("hide", "Hide") };
    Ok(html! {
        (facts(&details, quota))
        section {
            h2 { "Moderate" }
            p.muted { "A block stops new writes. Hiding takes all that the user has written out of sight, and deletes nothing." }
            (form(visit, &about, html! { (note_field()) (block) (hide) }))
        }
        section {
            h2 { "Quota" }
            p.muted { "An empty size gives the user the server's quota again." }
            (form(visit, &about, html! {
                input name="size" placeholder="5GiB" aria-label="Size";
                (note_field())
                (button("record-quota", "Set for documents")) (button("file-quota", "Set for files"))
            }))
        }
        @if visit.is_operator() {
            section {
                h2 { "Tags" }
                (form(visit, &about, html! {
                    input name="tags" placeholder="role:helper" aria-label="Tags" required;
                    (note_field())
                    (button("tag", "Add")) (button("untag", "Remove"))
                }))
            }
            section { h2 { "Export" } (form(visit, &about, html! { (note_field()) (button("export", "Download all documents")) })) }
        }
        section {
            h2 { "Remove" }
            (form(visit, &about, html! {
                (note_field())
                label.choice { input type="checkbox" name="confirm" required; " Only the user's own import can bring its records back" }
                (button("remove", "Remove the account"))
            }))
        }
        section {
            h2 { "History" }
            @if history.is_empty() { (nothing("Nothing has been done to this user.")) }
            (audit_rows(&history))
        }
    })
}

fn facts(details: &UserDetails, quota: Option<u64>) -> Markup {
    let user = &details.user;
    let texts = [
        ("Name", &details.name),
        ("Alias", &user.alias),
        ("Home", &user.domain),
        ("Invited by", &details.inviter),
        ("Tags", &user.tags),
    ];
    html! {
        dl {
            dt { "CCID" } dd { a href={ "/explore?uri=" (encode(&format!("cckv://{}", user.ccid))) } { (user.ccid) } }
            dt { "Account" } dd #account { (user.account) @if details.hidden { ", hidden" } }
            @for (name, text) in texts { @if let Some(text) = text { dt { (name) } dd { bdi { (text) } } } }
            @for (name, at) in [("Joined", &details.joined_at), ("Last active", &details.active_at)] {
                @if let Some(at) = at { dt { (name) } dd { (time(at)) } }
            }
            dt { "Posts" } dd { (details.posts) }
            dt { "Documents" } dd { (size(details.record_bytes)) @if let Some(quota) = quota { " of " (size(quota)) } }
            dt { "Files" } dd { (size(details.file_bytes)) }
            @if !user.meta.is_null() { dt { "Sign-up answers" } dd.words { bdi { (format!("{:#}", user.meta)) } } }
        }
    }
}
