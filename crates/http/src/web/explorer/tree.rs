//! The key tree beside every page, opened along the path to the key in view.

use maud::{Markup, html};
use precast_node::{Query, Selection, Window};
use precast_protocol::{Item, Order, key::SCHEME};

use super::{
    layout::{key_url, path_to, shorten},
    source::Explorer,
};
use crate::base::error::{ApiError, ApiResult};

const NAMES_PER_LEVEL: usize = 10;

pub(super) async fn render(explorer: &Explorer, uri: &str) -> ApiResult<Markup> {
    let path = path_to(uri);
    let mut below = html! {};
    // Innermost first, so that each level can wrap the one below it.
    for depth in (0..=path.len()).rev() {
        let parent = depth.checked_sub(1).map(|above| path[above].0);
        below = level(explorer, parent, path.get(depth).map(|(key, _)| *key), depth + 1 == path.len(), below)
            .await?;
    }
    Ok(below)
}

/// The first names below `parent`, with `open` among them and `below` under that.
async fn level(
    explorer: &Explorer,
    parent: Option<&str>,
    open: Option<&str>,
    is_last: bool,
    below: Markup,
) -> ApiResult<Markup> {
    let window = Window { since: None, until: None, cursor: None, order: Order::Asc, limit: NAMES_PER_LEVEL };
    let selection = match parent {
        Some(parent) => Selection::Keys(parent.to_owned(), window),
        None => Selection::Owners(window),
    };
    let (page, next) = explorer.page(&Query { selection, schema: None, author: None }).await?;
    let mut keys: Vec<&str> = page.items.iter().filter_map(Item::cckv).chain(open).collect();
    keys.sort_unstable();
    keys.dedup();
    Ok(html! {
        @if !keys.is_empty() {
            ul {
                @for key in keys {
                    @let is_open = open == Some(key);
                    li {
                        a href=(key_url(key)) aria-current=[(is_open && is_last).then_some("page")] {
                            (label(explorer, key, key.rsplit('/').next().unwrap_or_default()).await)
                        }
                        @if is_open { (below) }
                    }
                }
                @if next.is_some() { li { a.muted href=(key_url(parent.unwrap_or(SCHEME))) { "more…" } } }
            }
        }
    })
}

/// A key's name. An entity also gets the name in its public profile, which is only its own word.
pub(super) async fn label(explorer: &Explorer, key: &str, name: &str) -> Markup {
    let is_namespace = key.strip_prefix(SCHEME) == Some(name);
    let username = if is_namespace { username(explorer, key).await } else { None };
    html! { bdi { (shorten(name)) } @if let Some(username) = username { " " bdi.muted { (username) } } }
}

async fn username(explorer: &Explorer, namespace: &str) -> Option<String> {
    let profile_uri = format!("{namespace}/concrnt.world/profiles/main").parse().ok()?;
    let signed = explorer.resolve(&profile_uri).await.inspect_err(ApiError::log_if_server_failure).ok()?;
    let profile = signed.parse().ok()?;
    Some(profile.value["username"].as_str()?.chars().take(24).collect())
}
