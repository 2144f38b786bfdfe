//! A post's likes, reactions, reroutes and replies.

use std::collections::BTreeSet;

use maud::{Markup, html};
use precast_client::world::schema;
use precast_node::{Associations, BasisSlot, Counts, Requester, Window};
use precast_protocol::{Document, Item, Order, Page};

use super::{
    card::{Cards, RESPONSES, count_of},
    people::{People, shown_name},
    rows::Row,
    source::{Explorer, parse},
};
use crate::{base::error::ApiResult, web::media::Media};

/// Of each kind. The counts are of all.
const MAX_SHOWN: usize = 100;
const EMOJI_WIDTH: u32 = 48;

/// Nothing for a record that is no post and has none.
pub(super) async fn render(explorer: &Explorer, key: &str, is_post: bool) -> ApiResult<Markup> {
    let (reader, guest) = (explorer.node.reader(), Requester::guest());
    let counts = reader.association_counts(&guest, key, None, &BasisSlot::default()).await?;
    let mut sections = Vec::new();
    for (schema, one, many) in RESPONSES {
        let count = counts.get(schema).copied().unwrap_or(0);
        if count == 0 && !is_post {
            continue;
        }
        let newest = if count == 0 { Vec::new() } else { newest(explorer, key, schema).await? };
        let people =
            People::load(explorer, BTreeSet::from_iter(newest.iter().map(|it| it.author.as_str()))).await?;
        let content = match schema {
            schema::REACTION => reactions(
                explorer,
                &people,
                &newest,
                &reader.association_counts(&guest, key, Some(schema), &BasisSlot::default()).await?,
            ),
            schema::REPLY_ASSOCIATION => replies(explorer, &people, &newest).await?,
            _ => authors(&people, newest.iter()),
        };
        sections.push(html! {
            section id=(many) {
                h2 { (count_of(count, one, many)) }
                (content)
                @if count > MAX_SHOWN as u64 { p.muted { "These are the newest " (MAX_SHOWN) "." } }
            }
        });
    }
    Ok(html! { @if !sections.is_empty() { div #responses { @for section in sections { (section) } } } })
}

/// The oldest of them first.
async fn newest(explorer: &Explorer, key: &str, schema: &str) -> ApiResult<Vec<Document>> {
    let which = Associations { target: key.into(), schema: Some(schema.into()), variant: None, author: None };
    let window = Window { since: None, until: None, cursor: None, order: Order::Desc, limit: MAX_SHOWN };
    let page: Page = parse(
        &explorer
            .node
            .reader()
            .associations(&Requester::guest(), &which, &window, &BasisSlot::default())
            .await?
            .json,
    )?;
    let document = |item: &Item| item.document()?.parse().ok();
    Ok(page.items.iter().rev().filter_map(document).collect())
}

fn authors<'a>(people: &People, associations: impl Iterator<Item = &'a Document>) -> Markup {
    html! { ul.people { @for association in associations { li { (people.link(association.author.as_str())) } } } }
}

/// A reaction's variant is the URL of its emoji.
fn reactions(explorer: &Explorer, people: &People, reactions: &[Document], by_variant: &Counts) -> Markup {
    let groups = by_variant.iter().filter_map(|(variant, count)| {
        let with_it = Vec::from_iter(reactions.iter().filter(|it| it.variant == *variant));
        let shortcode = with_it.first()?.value["shortcode"].as_str().unwrap_or("?");
        let emoji = Media::picture(variant).and_then(|it| it.source(&explorer.node, &explorer.public_url, EMOJI_WIDTH));
        Some(html! {
            div.reaction {
                span.tag { @if let Some(emoji) = emoji { img src=(emoji) alt="" loading="lazy"; } bdi { ":" (shown_name(shortcode)) ":" } " " (count) }
                (authors(people, with_it.into_iter()))
            }
        })
    });
    html! { @for group in groups { (group) } }
}

/// Anyone can attach anything, so a reply counts only if it is by the association's author.
async fn replies(explorer: &Explorer, people: &People, associations: &[Document]) -> ApiResult<Markup> {
    let uris =
        Vec::from_iter(associations.iter().map(|it| it.value["targetURI"].as_str().unwrap_or_default()));
    let found = explorer.documents(&uris).await?.into_iter().zip(associations);
    let replies = Vec::from_iter(
        found.filter_map(|(reply, association)| reply.filter(|it| it.author == association.author)),
    );
    let (cards, missing) =
        (Cards { explorer, people, base: "" }, (associations.len() - replies.len()) as u64);
    let without_context = |mut reply: Document| {
        reply.value.as_object_mut().map(|members| members.remove("targetURI"));
        Row::of(reply)
    };
    Ok(html! {
        ul.rows { @for reply in replies { li { (cards.preview(&without_context(reply))) } } }
        @if missing > 0 { p.muted { (count_of(missing, "reply is", "replies are")) " private, deleted or out of reach." } }
    })
}
