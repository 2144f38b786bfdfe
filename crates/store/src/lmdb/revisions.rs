//! The scopes that the latest transactions have changed. A revision is LMDB's own number of a transaction.

use serde_bytes::Bytes;

use super::{
    layout::{decode, encode, revision_key},
    reader::Reader,
    writer::Writer,
};
use crate::{Result, Scope, scope::KEPT_REVISIONS};

/// The revision, which shows whether its slot has been used again, and its scopes.
type StoredRevision<'a> = (u64, Option<&'a Bytes>);

impl Writer<'_> {
    pub(super) fn store_revision(&mut self) -> Result<()> {
        let (revision, scopes) = (self.txn.id() as u64, self.changed.encode());
        let stored: StoredRevision<'_> = (revision, scopes.as_deref().map(Bytes::new));
        Ok(self.tables.counters.put(&mut self.txn, &revision_key(revision), &encode(&stored))?)
    }
}

impl Reader<'_> {
    pub(super) fn changed_since(self, earlier: u64) -> Result<Option<Vec<Scope>>> {
        let (latest, mut scopes) = (self.txn.id() as u64, Vec::new());
        if latest.checked_sub(earlier).is_none_or(|count| count > KEPT_REVISIONS) {
            return Ok(None);
        }
        for revision in earlier + 1..=latest {
            let stored = self.tables.counters.get(self.txn, &revision_key(revision))?;
            match stored.map(decode::<StoredRevision<'_>>).transpose()? {
                Some((found, Some(bytes))) if found == revision => scopes.extend(Scope::decode_all(bytes)),
                _ => return Ok(None),
            }
        }
        Ok(Some(scopes))
    }
}
