//! The operator's tags on entities and servers (CIP-12 §4.2.6). `_blocked` shuts either out.

use std::collections::BTreeMap;

use precast_protocol::Host;
use precast_store::{Effect, Entity, Shelf};

use crate::{
    Error, Node, Requester, Result,
    view::View,
    writer::{Decision, Write},
};

/// The tag that the Go reference server blocks with, too.
pub const BLOCKED: &str = "_blocked";
const MAX_TAGS_BYTES: usize = 1024;

pub(crate) struct Retagging {
    name: String,
    tags: Vec<String>,
    are_added: bool,
}

impl Node {
    /// Gives a CCID or a domain these tags, each `key` or `key:value`, in place of any with the same key. Says
    /// whether that changed anything.
    pub async fn tag(&self, name: &str, tags: &[String]) -> Result<bool> {
        let is_word =
            |text: &str| !text.is_empty() && !text.contains([',', ':']) && !text.contains(char::is_control);
        if let Some(odd) = tags.iter().find(|tag| !tag.splitn(2, ':').all(is_word)) {
            return Err(Error::Invalid(format!(
                "{odd:?} is no tag; write key or key:value, with no other , or :"
            )));
        }
        let change = Retagging { name: name.to_owned(), tags: tags.to_vec(), are_added: true };
        Ok(self.write_one(Write::Tags(change)).await?.is_applied)
    }

    /// Takes the tags with these keys off a CCID or a domain, and says whether it had any of them.
    pub async fn untag(&self, name: &str, tags: &[String]) -> Result<bool> {
        let change = Retagging { name: name.to_owned(), tags: tags.to_vec(), are_added: false };
        let is_changed = self.write_one(Write::Tags(change)).await?.is_applied;
        self.resend_held_back(name).await?;
        Ok(is_changed)
    }

    /// Fails if the operator has blocked a server.
    pub(crate) async fn check_peer_allowed(&self, peer: &Host) -> Result<()> {
        let tags = self.core.store.snapshot().await?.note(Shelf::Tags, peer.as_str()).await?;
        check_unblocked(peer.as_str(), tags.as_deref())
    }
}

pub(crate) async fn decide(view: &mut View<'_>, change: &Retagging) -> Result<Decision> {
    if view.core.is_this_server(&change.name) {
        return Err(Error::Invalid(format!("{} is this server", change.name)));
    }
    let before = view.tags(&change.name).await?.unwrap_or_default();
    let mut by_key: BTreeMap<&str, &str> =
        before.split_terminator(',').map(|tag| (key_of(tag), tag)).collect();
    for tag in &change.tags {
        _ = if change.are_added { by_key.insert(key_of(tag), tag) } else { by_key.remove(key_of(tag)) };
    }
    let text = Vec::from_iter(by_key.into_values()).join(",");
    if text.len() > MAX_TAGS_BYTES {
        return Err(Error::Invalid(format!("the tags would have more than {MAX_TAGS_BYTES} bytes")));
    }
    if text == before {
        return Ok(Decision::default());
    }
    Ok(Decision::apply(vec![Effect::Note {
        shelf: Shelf::Tags,
        name: change.name.clone(),
        text: Some(text).filter(|text| !text.is_empty()),
    }]))
}

impl View<'_> {
    /// An entity as policies see it. Fails if it or its home server is blocked.
    pub(crate) async fn requester(&mut self, ccid: &str, entity: &Entity) -> Result<Requester> {
        self.check_allowed(&entity.domain).await?;
        let tags = self.tags(ccid).await?;
        check_unblocked(ccid, tags.as_deref())?;
        Ok(Requester::entity(ccid, entity, tags))
    }

    /// Fails if this CCID or domain is blocked.
    pub(crate) async fn check_allowed(&mut self, name: &str) -> Result<()> {
        if self.core.is_this_server(name) {
            return Ok(());
        }
        check_unblocked(name, self.tags(name).await?.as_deref())
    }

    async fn tags(&mut self, name: &str) -> Result<Option<String>> {
        Ok(self.snapshot.note(Shelf::Tags, name).await?)
    }
}

pub(crate) fn is_blocked(tags: Option<&str>) -> bool {
    tags.is_some_and(|tags| tags.split(',').any(|tag| key_of(tag) == BLOCKED))
}

fn check_unblocked(name: &str, tags: Option<&str>) -> Result<()> {
    if is_blocked(tags) { Err(Error::Refused(blocked_message(name))) } else { Ok(()) }
}

/// Stored deliveries are recognised by this text, so it is part of the store's format.
pub(crate) fn blocked_message(name: &str) -> String {
    format!("{name} is blocked on this server")
}

fn key_of(tag: &str) -> &str {
    tag.split_once(':').map_or(tag, |(key, _)| key)
}
