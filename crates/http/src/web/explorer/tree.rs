//! The key tree beside every page, opened along the path to the key in view.

use std::collections::BTreeSet;

use maud::{Markup, html};
use precast_node::KeyPageRequest;
use precast_protocol::{Item, Order, key::SCHEME};

use super::{paths::key_url, people::People, source::Explorer};
use crate::base::error::ApiResult;

/// No key is deeper than this, whatever was typed.
const MAX_DEPTH: usize = 65;
const MIN_ROWS_PER_LEVEL: usize = 10;
/// Every page has this level, so one user with only private records must not make them all slow.
const MAX_ROWS_FOR_OWNERS: usize = 5000;

/// `uri` and every key above it, outermost first, each with its last segment.
pub(super) fn path_to(uri: &str) -> Vec<(&str, &str)> {
    let path = uri.strip_prefix(SCHEME).unwrap_or_default();
    let mut end = SCHEME.len();
    let segments = path.split('/').take_while(|name| !name.is_empty()).take(MAX_DEPTH);
    let steps = segments.map(|name| {
        end += name.len() + 1;
        (&uri[..end - 1], name)
    });
    steps.collect()
}

/// Also gives the people whom it names, among them the owner of `uri`.
pub(super) async fn render(explorer: &Explorer, uri: &str) -> ApiResult<(Markup, People)> {
    let path = Vec::from_iter(path_to(uri).into_iter().map(|(key, _)| key));
    let (mut levels, mut rows_left) = (Vec::new(), KeyPageRequest::MAX_ROWS);
    // The levels share one budget, and the one in view has the first use of it.
    for depth in (0..=path.len()).rev() {
        let parent = depth.checked_sub(1).map_or(SCHEME, |above| path[above]);
        let max_rows = if parent == SCHEME { MAX_ROWS_FOR_OWNERS } else { rows_left.max(MIN_ROWS_PER_LEVEL) };
        let page =
            explorer.keys(&KeyPageRequest { max_rows, ..KeyPageRequest::first(parent, Order::Asc) }).await?;
        rows_left = rows_left.saturating_sub(page.rows_read);
        let keys = page.items.iter().filter_map(Item::cckv).chain(path.get(depth).copied());
        levels.insert(0, (parent, BTreeSet::from_iter(keys.map(str::to_owned)), page.next.is_some()));
    }
    let people = People::load(explorer, levels[0].1.iter().map(|key| &key[SCHEME.len()..]).collect()).await?;
    let mut below = html! {};
    // Innermost first, so that each level can wrap the one below it.
    for (parent, keys, has_more) in
        levels.iter().rev().filter(|(_, keys, has_more)| *has_more || !keys.is_empty())
    {
        below = html! {
            ul {
                @for key in keys {
                    li {
                        a href=(key_url(key)) aria-current=[(path.last() == Some(&&**key)).then_some("page")] {
                            (people.label(key.rsplit('/').next().unwrap_or_default()))
                        }
                        @if path.contains(&&**key) { (below) }
                    }
                }
                @if *has_more { li { a.muted href={ (key_url(parent)) "&view=keys" } { "more…" } } }
            }
        };
    }
    Ok((
        if below.0.is_empty() {
            html! { p.muted { "Nothing is public." } }
        } else {
            below
        },
        people,
    ))
}
