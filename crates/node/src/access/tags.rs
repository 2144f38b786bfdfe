//! The operator's tags on entities and servers (CIP-12 §4.2.6). `_blocked` shuts either out.

use precast_store::Entity;

use super::{requester::Requester, view::AccessView};
use crate::{
    base::{Error, Result},
    engine::Table,
};

/// By CCID or domain: `key` or `key:value`, joined by commas.
pub(crate) const TAGS: Table<String> = Table::text(11, "tags");

/// The tag that the Go reference server blocks with, too.
pub const BLOCKED: &str = "_blocked";

/// With a size as its value, it takes the place of the server's quota for one user's files.
pub const FILE_QUOTA: &str = "mediaServerQuota";

/// The same for one author's documents.
pub const RECORD_QUOTA: &str = "_quota";

/// The value of either that sets no limit.
pub(crate) const NO_QUOTA: &str = "none";

impl AccessView<'_> {
    /// An entity as policies see it. Fails if it or its home server is blocked.
    pub(crate) async fn requester(&mut self, ccid: &str, entity: &Entity) -> Result<Requester> {
        self.check_allowed(&entity.domain).await?;
        let tags = TAGS.get(&mut *self.snapshot, ccid).await?;
        check_unblocked(ccid, tags.as_deref())?;
        Ok(Requester::entity(ccid, entity, tags))
    }

    /// Fails if this CCID or domain is blocked.
    pub(crate) async fn check_allowed(&mut self, name: &str) -> Result<()> {
        if self.server.is_named(name) {
            return Ok(());
        }
        check_unblocked(name, TAGS.get(&mut *self.snapshot, name).await?.as_deref())
    }
}

pub(crate) fn is_blocked(tags: Option<&str>) -> bool {
    tags.is_some_and(|tags| tags.split(',').any(|tag| tag_key(tag) == BLOCKED))
}

pub(crate) fn check_unblocked(name: &str, tags: Option<&str>) -> Result<()> {
    if is_blocked(tags) { Err(Error::Refused(blocked_message(name))) } else { Ok(()) }
}

/// Stored deliveries are recognised by this text, so it is part of the store's format.
pub(crate) fn blocked_message(name: &str) -> String {
    format!("{name} is blocked on this server")
}

pub(crate) fn tag_key(tag: &str) -> &str {
    tag.split_once(':').map_or(tag, |(key, _)| key)
}

fn tag_value<'a>(tags: &'a str, key: &str) -> Option<&'a str> {
    tags.split(',').find_map(|tag| tag.strip_prefix(key)?.strip_prefix(':'))
}

pub(crate) fn size_in_tag(tags: &str, key: &str) -> Option<u64> {
    match tag_value(tags, key)? {
        NO_QUOTA => Some(u64::MAX),
        size => size.parse().ok().map(|bytesize::ByteSize(bytes)| bytes),
    }
}
