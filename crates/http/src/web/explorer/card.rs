//! One document as people read it: who, when, the words and the pictures.

use maud::{Markup, html};
use precast_client::world::schema;
use precast_protocol::{Document, Kind, key};

use super::{
    layout::{link, time},
    paths::{document_url, key_url},
    people::{People, shown_name},
    rows::Row,
    source::Explorer,
};
use crate::web::{markup::shorten, media::Media};

const PREVIEW_CHARS: usize = 500;
const JSON_PREVIEW_CHARS: usize = 200;
const QUOTED_CHARS: usize = 100;
const PICTURE_WIDTH: u32 = 1024;

/// The associations that a post's page has a section for: the schema, and the word for one and for several.
pub(super) const RESPONSES: [(&str, &str, &str); 4] = [
    (schema::LIKE, "like", "likes"),
    (schema::REACTION, "reaction", "reactions"),
    (schema::REROUTE_ASSOCIATION, "reroute", "reroutes"),
    (schema::REPLY_ASSOCIATION, "reply", "replies"),
];

pub(super) struct Cards<'a> {
    pub(super) explorer: &'a Explorer,
    pub(super) people: &'a People,
    /// What the keys are shown without.
    pub(super) base: &'a str,
}

impl Cards<'_> {
    /// With the start of a long text.
    pub(super) fn preview(&self, row: &Row) -> Markup {
        self.render(row, PREVIEW_CHARS)
    }

    pub(super) fn whole(&self, row: &Row) -> Markup {
        self.render(row, usize::MAX)
    }

    fn render(&self, row: &Row, max_chars: usize) -> Markup {
        let (document, url) = (&row.document, document_url(&row.uri()));
        let counts = RESPONSES
            .iter()
            .filter_map(|(schema, one, many)| Some(count_of(*row.counts.get(*schema)?, one, many)));
        html! {
            div.byline {
                (self.people.link(document.author.as_str()))
                // A bridge writes for the users of another network.
                @if let Some(name) = document.value["profileOverride"]["username"].as_str() { span.muted { "for " bdi { (shown_name(name)) } } }
                a.when href=(url) { (time(document.created_at)) }
            }
            (words(row, self.people, max_chars))
            (self.media(document))
            p.facts {
                a.name href=(url) { bdi { (self.short_key(row)) } }
                @for count in counts { a.count href={ (url) "#responses" } { (count) } }
                @if !document.schema.is_empty() { bdi.tag title=(document.schema) { (short_schema(&document.schema)) } }
                @if document.policy.is_some() { span.tag { "has a policy" } }
                @if let Some(key) = document.key.as_ref().filter(|key| is_timeline(document) && self.base != format!("{key}/")) { a href=(key_url(key.as_str())) { "Open this timeline" } }
                @if let Some(reference) = row.reference.as_ref().filter(|_| !row.is_generated) {
                    a href=(document_url(&reference.key.as_ref().map(ToString::to_string).unwrap_or_default())) { "linked by " (self.people.label(reference.author.as_str())) }
                }
            }
        }
    }

    fn media(&self, document: &Document) -> Markup {
        let show = |media: &Media| match media.source(
            &self.explorer.node,
            &self.explorer.public_url,
            PICTURE_WIDTH,
        ) {
            Some(source) => {
                html! { img src=(source) alt=(media.alt.as_deref().unwrap_or("A picture with no description")) loading="lazy"; }
            }
            None => {
                html! { a href=(media.url) rel="nofollow noreferrer" { "Open the file " bdi { (media.file_name()) } } }
            }
        };
        // The byline has the avatar.
        let all = Vec::from_iter(
            Media::all_of(document).into_iter().filter(|it| document.value["avatar"] != it.url.as_str()),
        );
        html! {
            @if !all.is_empty() {
                div.pictures {
                    @for media in &all {
                        @if let Some(flag) = &media.flag { details { summary { "Marked " bdi { (shown_name(flag)) } } (show(media)) } } @else { (show(media)) }
                    }
                }
            }
        }
    }

    fn short_key(&self, row: &Row) -> String {
        let Some(key) = &row.document.key else { return row.document.cdid.to_string() };
        match key.as_str().strip_prefix(self.base).filter(|rest| !rest.is_empty() && !self.base.is_empty()) {
            Some(rest) => Vec::from_iter(rest.split('/').map(shorten)).join("/"),
            None => key.as_str()
                [key::parent(key.as_str()).and_then(key::parent).map_or(0, |it| it.len() + 1)..]
                .to_owned(),
        }
    }
}

/// What a document says, or what it does.
fn words(row: &Row, people: &People, max_chars: usize) -> Markup {
    let document = &row.document;
    let (value, schema) = (&document.value, document.schema.as_str());
    let verb = match (schema, document.kind) {
        (schema::LIKE, _) => "Liked",
        (schema::REACTION, _) => "Reacted to",
        (schema::REPLY | schema::REPLY_ASSOCIATION, _) => "Replied to",
        (schema::REROUTE | schema::REROUTE_ASSOCIATION, _) => "Rerouted",
        (schema::FOLLOW, Kind::Ack) => "Followed",
        _ if document.is_reference() => "Points at",
        _ => "Attached to",
    };
    let object = row.object_uri().or(document.href());
    let text = value["body"].as_str().or(value.as_str()).or(value["description"].as_str());
    html! {
        @if let Some(object) = object { p.context {
            (verb) " "
            @if let Some(found) = &row.object {
                a href=(document_url(object)) {
                    (people.label(found.author.as_str()))
                    @if let Some(body) = found.value["body"].as_str() { ": " bdi { (cut(body, QUOTED_CHARS)) } }
                }
            } @else { (link(object)) }
        } }
        @if let Some(name) = value["name"].as_str().filter(|_| is_timeline(document)) { p.username { bdi { (cut(name, QUOTED_CHARS)) } } }
        @if let Some(text) = text {
            p.words { bdi { (cut(text, max_chars)) } }
        } @else if object.is_none() && value.as_object().is_none_or(|members| !members.is_empty()) {
            p.json { code { bdi { (cut(&value.to_string(), JSON_PREVIEW_CHARS)) } } }
        }
    }
}

fn cut(text: &str, max_chars: usize) -> String {
    text.char_indices()
        .nth(max_chars)
        .map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn is_timeline(document: &Document) -> bool {
    [schema::USER_TIMELINE, schema::COMMUNITY].contains(&document.schema.as_str())
}

pub(super) fn short_schema(schema: &str) -> &str {
    let name = schema.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
    name.strip_suffix(".json").unwrap_or(name)
}

pub(super) fn count_of(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
