//! Other servers: how deliveries to them go, and blocking or hiding one.

use maud::{Markup, html};
use precast_node::PeerReport;

use super::{
    visit::Visit,
    widgets::{ROWS_PER_PAGE, button, form, next_page, note_field, nothing, time},
};
use crate::base::error::ApiResult;

pub(super) async fn render(visit: &Visit) -> ApiResult<Markup> {
    let (mut all, skipped) =
        (visit.node().peers().list().await?, visit.parameter("skip")?.parse().unwrap_or(0));
    all.sort_by_key(|peer| std::cmp::Reverse((peer.backlog, peer.given_up)));
    let shown = all.get(skipped..).unwrap_or_default();
    Ok(html! {
        (form(visit, &[], html! {
            input name="peer" placeholder="example.org" aria-label="A server's domain" required;
            (note_field()) (button("block-peer", "Block")) (button("hide-peer", "Hide"))
        }))
        @if shown.is_empty() { (nothing("This server has met no other.")) }
        ul.rows { @for peer in shown.iter().take(ROWS_PER_PAGE) { (row(visit, peer)) } }
        @if shown.len() > ROWS_PER_PAGE { (next_page(visit, &[("skip", &(skipped + ROWS_PER_PAGE).to_string())])) }
    })
}

fn row(visit: &Visit, peer: &PeerReport) -> Markup {
    html! {
        li {
            div.heading { span.name { (peer.peer) } span.tag { (peer.state) } @if peer.hidden { span.tag { "hidden" } } }
            div.facts {
                span { (peer.backlog) " waiting" } span { (peer.given_up) " given up" }
                @if let Some(at) = &peer.delivered_at { span { "last delivery " (time(at)) } }
                @if let Some(at) = &peer.retry_at { span { "next try " (time(at)) } }
            }
            @if let Some(error) = &peer.error { p.muted { bdi { (error) } } }
            (form(visit, &[("peer", &peer.peer)], html! {
                (note_field())
                @if peer.backlog + peer.given_up > 0 { (button("retry-deliveries", "Retry")) }
                @if peer.state == "blocked" { (button("unblock-peer", "Unblock")) } @else { (button("block-peer", "Block")) }
                @if peer.hidden { (button("unhide-peer", "Unhide")) } @else { (button("hide-peer", "Hide")) }
            }))
        }
    }
}
