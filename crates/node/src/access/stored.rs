//! The stacks of stored documents.

use std::collections::{BTreeMap, BTreeSet};

use precast_policy::{Action, Verdict};
use precast_store::{Entry, Name, Record, Role, Status};

use super::{
    case::{ActedOn, Case},
    requester::Requester,
    view::AccessView,
};
use crate::base::Result;

/// What can be done to a stored document.
#[derive(Clone, Copy)]
pub(crate) enum Permission {
    Read,
    Delete,
}

impl Permission {
    /// CIP-12 §4.3. Only records and associations are under policy.
    pub(crate) fn action(self, entry: &Entry) -> Option<Action> {
        match (self, &entry.role) {
            (Self::Read, Role::Record(_)) => Some(Action::RecordRead),
            (Self::Delete, Role::Record(_)) => Some(Action::RecordDelete),
            (Self::Read, Role::Association(_)) => Some(Action::AssociationRead),
            (Self::Delete, Role::Association(_)) => Some(Action::AssociationDelete),
            _ => None,
        }
    }
}

impl AccessView<'_> {
    /// The verdict on each entry.
    ///
    /// An association has its target's stack (CIP-12 §5.3). A version that no longer holds its key has to pass
    /// its own policy and that of the key's last version: locking a record locks its past, and unlocking it
    /// does not unlock what was written in private.
    pub(crate) async fn authorize_stored(
        &mut self,
        requester: &Requester,
        access: Permission,
        entries: &[&Entry],
    ) -> Result<Vec<Verdict>> {
        let keys: BTreeSet<&str> = entries.iter().filter_map(|entry| governing_key(entry)).collect();
        let names: Vec<Name<'_>> =
            keys.iter().flat_map(|key| [Name::Record(key), Name::Deleted(key)]).collect();
        let found = if names.is_empty() { Vec::new() } else { self.snapshot.entries(&names).await? };
        let last_versions = found.chunks(2).map(|pair| pair.iter().flatten().find_map(Entry::record));
        let today: BTreeMap<&str, Option<&Record>> = keys.into_iter().zip(last_versions).collect();

        let (mut cases, mut indexes) = (Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
        for (index, entry) in entries.iter().enumerate() {
            let Some(action) = access.action(entry) else { continue };
            cases.extend(Case::stored(action, entry));
            cases.extend(governing_key(entry).map(|uri| Case {
                action,
                uri,
                own: today[uri],
                acted: ActedOn::Stored(entry),
            }));
            indexes.resize(cases.len(), index);
        }
        let mut verdicts = vec![Verdict::Permitted; entries.len()];
        for (index, verdict) in indexes.into_iter().zip(self.authorize(requester, &cases).await?) {
            if verdict != Verdict::Permitted {
                verdicts[index] = verdict;
            }
        }
        Ok(verdicts)
    }
}

/// The key whose record, other than the entry itself, has a say.
fn governing_key(entry: &Entry) -> Option<&str> {
    match &entry.role {
        Role::Record(record) if entry.status != Status::Current => Some(&record.key),
        Role::Association(association) => Some(&association.target),
        _ => None,
    }
}
