//! What a read or a write works on: one snapshot of the store, the time, and what has been fetched from elsewhere.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use precast_protocol::{SignedDocument, Time, Uri};
use precast_store::{Entity, Entry, Name, Role, Snapshot};

use super::{
    closed_snapshot::ClosedSnapshot,
    deferred_checks::DeferredChecks,
    recording_snapshot::{ReadScopes, RecordingSnapshot},
    revisions::{Dependencies, Revision},
    stored_uri::StoredUri,
};
use crate::{
    base::{Error, Result, ThisServer},
    remote::Lookups,
};

/// Anything that reads from one snapshot. It is run again if something that it lacked has been fetched.
pub(crate) trait Read: Sync {
    type Answer: Send;

    fn run(&self, view: View<'_>) -> impl Future<Output = Result<Self::Answer>> + Send;
}

pub(crate) struct View<'a> {
    pub(crate) server: &'a ThisServer,
    pub(crate) snapshot: Box<dyn Snapshot + 'a>,
    pub(crate) now: Time,
    pub(crate) lookups: &'a mut Lookups,
    /// Set on the writer's thread, which checks no signature itself.
    pub(super) deferred_checks: Option<&'a mut DeferredChecks>,
    /// What caches are asked for. A write has none, and uses no cache.
    pub(crate) revision: Option<Revision>,
    /// Set once [`Self::record_reads`] has been called.
    read_scopes: Option<ReadScopes>,
    /// The entities read so far, and one that the commit being decided brought along.
    pub(crate) entities: HashMap<String, Option<Entity>>,
}

impl<'a> View<'a> {
    pub(super) fn new(
        server: &'a ThisServer,
        snapshot: Box<dyn Snapshot + 'a>,
        now: Time,
        lookups: &'a mut Lookups,
    ) -> Self {
        Self {
            server,
            snapshot,
            now,
            lookups,
            deferred_checks: None,
            revision: None,
            read_scopes: None,
            entities: HashMap::default(),
        }
    }

    pub(crate) fn is_write(&self) -> bool {
        self.deferred_checks.is_some()
    }

    /// Whether something is missing, so that the work's result will be thrown away and the work done again.
    pub(crate) fn is_waiting(&self) -> bool {
        self.lookups.is_missing_any()
            || self.deferred_checks.as_ref().is_some_and(|checks| checks.is_missing_any())
    }

    /// The result of a signature check. In a write it fails until the request's own task has made the check.
    pub(crate) fn check_signature<T: Send + Sync + 'static>(
        &mut self,
        signed: &SignedDocument,
        check: fn(&SignedDocument) -> Result<T>,
    ) -> Result<Arc<T>> {
        match &mut self.deferred_checks {
            Some(checks) => checks.get(signed, check),
            None => check(signed).map(Arc::new),
        }
    }

    /// Begins to note what is read. Call it before anything has been.
    pub(crate) fn record_reads(&mut self) {
        let inner = std::mem::replace(&mut self.snapshot, Box::new(ClosedSnapshot));
        let scopes = self.read_scopes.insert(ReadScopes::new()).clone();
        self.snapshot = Box::new(RecordingSnapshot { inner, scopes });
    }

    /// What has been read since then. `None` if a change to that could go unnoticed.
    pub(crate) fn dependencies(&mut self) -> Option<Dependencies> {
        Some(Dependencies::new(self.revision?, self.read_scopes.take()?.take()?))
    }

    pub(crate) async fn entity(&mut self, ccid: &str) -> Result<Option<&Entity>> {
        self.load_entities(&[ccid]).await?;
        Ok(self.entities[ccid].as_ref())
    }

    /// Reads at once what would otherwise be read one by one.
    pub(crate) async fn load_entities(&mut self, ccids: &[&str]) -> Result<()> {
        let unread: HashSet<&str> =
            ccids.iter().copied().filter(|ccid| !self.entities.contains_key(*ccid)).collect();
        if unread.is_empty() {
            return Ok(());
        }
        let names: Vec<Name<'_>> = unread.iter().copied().map(Name::Entity).collect();
        for (ccid, entry) in unread.iter().zip(self.snapshot.entries(&names).await?) {
            let entity = match entry {
                Some(Entry { role: Role::Entity(entity), .. }) => Some(entity),
                _ => None,
            };
            self.entities.insert(ccid.to_string(), entity);
        }
        Ok(())
    }

    /// The document that each URI names, if it is held here. Nobody has been allowed to read them yet.
    pub(crate) async fn held(&mut self, uris: &[Uri]) -> Result<Vec<Option<Entry>>> {
        let uris = Vec::from_iter(uris.iter().map(StoredUri::of));
        let entries = self.snapshot.entries(&Vec::from_iter(uris.iter().map(StoredUri::name))).await?;
        Ok(uris.iter().zip(entries).map(|(uri, entry)| uri.accept(entry)).collect())
    }

    /// As [`Self::held`], for the target of each of these References.
    pub(crate) async fn held_targets(&mut self, references: &[&Entry]) -> Result<Vec<Option<Entry>>> {
        let uris = Vec::from_iter(references.iter().map(|it| StoredUri::parse(&it.reference()?.href)));
        let names =
            uris.iter().zip(references).filter_map(|(uri, it)| Some((uri.as_ref()?.name(), it.received_at)));
        let mut entries = self.snapshot.targets(&Vec::from_iter(names)).await?.into_iter();
        Ok(uris.iter().map(|uri| uri.as_ref()?.accept(entries.next()?)).collect())
    }
}

pub(crate) fn signed_document(entry: &Entry) -> Result<SignedDocument> {
    serde_json::from_slice(&entry.signed)
        .map_err(|error| Error::internal(format!("entry {}: {error}", entry.cdid)))
}
