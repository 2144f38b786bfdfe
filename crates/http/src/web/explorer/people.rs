//! The names and avatars of the users on a page. They come from public profiles, and are only each user's own word.

use std::collections::{BTreeSet, HashMap};

use maud::{Markup, html};
use precast_client::world::Profile;
use precast_protocol::{Ccid, key::SCHEME};

use super::{paths::key_url, source::Explorer};
use crate::{
    base::error::ApiResult,
    web::{markup::shorten, media::Media},
};

const MAX_NAME_CHARS: usize = 24;
const AVATAR_WIDTH: u32 = 96;

#[derive(Default)]
struct Person {
    name: Option<String>,
    avatar: Option<String>,
}

/// By CCID.
pub(super) struct People(HashMap<String, Person>);

impl People {
    /// What is no CCID is passed over.
    pub(super) async fn load(explorer: &Explorer, ccids: BTreeSet<&str>) -> ApiResult<Self> {
        let ccids = Vec::from_iter(ccids.into_iter().filter_map(|ccid| ccid.parse::<Ccid>().ok()));
        let keys = Vec::from_iter(ccids.iter().map(|ccid| Profile::of(ccid).key()));
        let profiles = explorer.documents(&Vec::from_iter(keys.iter().map(String::as_str))).await?;
        let person = |profile: precast_protocol::Document| Person {
            name: profile.value["username"].as_str().map(shown_name).filter(|name| !name.is_empty()),
            avatar: profile.value["avatar"]
                .as_str()
                .and_then(Media::picture)
                .and_then(|avatar| avatar.source(&explorer.node, &explorer.public_url, AVATAR_WIDTH)),
        };
        let people = profiles.into_iter().map(|profile| profile.map(person).unwrap_or_default());
        Ok(Self(ccids.iter().map(Ccid::to_string).zip(people).collect()))
    }

    pub(super) fn name_of(&self, ccid: &str) -> Option<&str> {
        self.0.get(ccid)?.name.as_deref()
    }

    pub(super) fn ccids(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// An owner or any other segment of a key. A name never stands without its CCID.
    pub(super) fn label(&self, segment: &str) -> Markup {
        html! { @if let Some(name) = self.name_of(segment) { bdi.username { (name) } " " bdi.ccid { (shorten(segment)) } } @else { bdi { (shorten(segment)) } } }
    }

    /// The avatar and the label, which lead to the user's namespace.
    pub(super) fn link(&self, ccid: &str) -> Markup {
        let avatar = self.0.get(ccid).and_then(|person| person.avatar.as_deref());
        html! {
            a.person href=(key_url(&format!("{SCHEME}{ccid}"))) {
                @if let Some(avatar) = avatar { img.avatar src=(avatar) alt="" loading="lazy"; } @else { span.avatar {} }
                span { (self.label(ccid)) }
            }
        }
    }
}

pub(super) fn shown_name(name: &str) -> String {
    name.trim().chars().take(MAX_NAME_CHARS).collect::<String>().trim_end().to_owned()
}
