//! Finding the subkey that a proof or a token names (CIP-13).

use std::sync::Arc;

use precast_protocol::{SignedDocument, Subkey};
use precast_store::{Entry, Name, Status};

use super::{subkey_records::is_revocation, view::AccessView};
use crate::{
    base::{Error, Result},
    engine::{Home, debug_assert_not_on_writer, signed_document},
};

impl AccessView<'_> {
    /// The subkey whose Enact Document is at `key`, as its owner's home server has it (CIP-13 §6).
    /// An error blames `member`.
    pub(crate) async fn subkey(&mut self, key: &str, member: &str) -> Result<Arc<Subkey>> {
        match self.home(precast_protocol::key::owner(key), None).await? {
            Home::Here => {}
            Home::Peer(home) => {
                return self.lookups.foreign_subkey(home, key).map_err(|error| error.within(member));
            }
            Home::Unknown => {
                return Err(Error::invalid(member, "its owner's home server is not known here"));
            }
        }
        let mut found = self.snapshot.entries(&[Name::Record(key), Name::Deleted(key)]).await?;
        let (removed, current) = (found.remove(1), found.remove(0));
        let revoked_at =
            removed.as_ref().filter(|removed| is_revocation(removed)).map(|removed| removed.created_at);
        let Some(entry) = current else {
            let problem = match (revoked_at, removed) {
                (Some(time), _) => format!("the subkey was revoked at {time}"),
                (_, Some(removed)) if removed.status == Status::Withdrawn => {
                    "the subkey left with its closed account; use the master key".into()
                }
                _ => "there is no Enact Document there; enact the subkey first".into(),
            };
            return Err(Error::invalid(member, problem));
        };
        let mut subkey = self.verified_subkey(&entry, member)?;
        // An import may have brought the Enact Document back without its revocation.
        if subkey.revoked_at.is_none() && revoked_at.is_some() {
            Arc::make_mut(&mut subkey).revoked_at = revoked_at;
        }
        Ok(subkey)
    }

    fn verified_subkey(&mut self, entry: &Entry, member: &str) -> Result<Arc<Subkey>> {
        if let Some(subkey) = self.caches.subkeys.get(&entry.cdid) {
            return Ok(subkey);
        }
        let subkey = self.check_signature(&signed_document(entry)?, verify_subkey_record);
        let subkey = subkey.map_err(|error| Error::invalid(member, format!("no Enact Document: {error}")))?;
        self.caches.subkeys.insert(entry.cdid, subkey.clone());
        Ok(subkey)
    }
}

/// Reads an Enact Document or a revocation, and checks its signature.
pub(crate) fn verify_subkey_record(signed: &SignedDocument) -> Result<Subkey> {
    debug_assert_not_on_writer();
    Ok(Subkey::from_document(signed)?)
}
