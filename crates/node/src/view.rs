//! One look at the world: a snapshot of the store, the time, and what has been fetched from elsewhere.

use std::{cell::Cell, sync::Arc};

use foldhash::{HashMap, HashSet};

use precast_protocol::{Owner, Resource, SignedDocument, Subkey, Time, Uri};
use precast_store::{Entity, Entry, Name, Role, Shelf, Snapshot, Standing};

use crate::{
    Core, Error, Node, Result,
    access::{Answers, Guards},
    commit::is_revocation,
    remote::{Home, Lookups},
};

pub(crate) struct View<'a> {
    pub(crate) core: &'a Core,
    pub(crate) snapshot: Box<dyn Snapshot + 'a>,
    pub(crate) now: Time,
    /// The snapshot's generation, once it has been read.
    generation: Option<Option<u64>>,
    pub(crate) lookups: &'a mut Lookups,
    pub(crate) guards: Guards,
    pub(crate) answers: Answers,
    /// What costly policies may still take. Only a write has a limit, since it cannot give way to others.
    pub(crate) spare_steps: Cell<usize>,
    /// The entities read so far, and one that the commit being decided brought along.
    pub(crate) entities: HashMap<String, Option<Entity>>,
}

/// A read that can be repeated once what it lacked has been fetched.
pub(crate) trait Read: Sync {
    type Answer: Send;

    fn run(&self, view: &mut View<'_>) -> impl Future<Output = Result<Self::Answer>> + Send;
}

impl Node {
    /// Answers from one snapshot, which is never held while waiting on the network.
    pub(crate) async fn read<R: Read>(&self, read: R) -> Result<R::Answer> {
        self.read_within(Lookups::default(), read).await
    }

    pub(crate) async fn read_within<R: Read>(&self, mut lookups: Lookups, read: R) -> Result<R::Answer> {
        loop {
            let snapshot = self.core.store.snapshot().await?;
            let answer = read.run(&mut View::new(&self.core, snapshot, &mut lookups)).await;
            if !self.fetch_wanted(&mut lookups).await {
                return answer;
            }
        }
    }
}

impl<'a> View<'a> {
    pub(crate) fn new(core: &'a Core, snapshot: Box<dyn Snapshot + 'a>, lookups: &'a mut Lookups) -> Self {
        Self {
            core,
            snapshot,
            now: core.clock.now(),
            generation: None,
            lookups,
            guards: Guards::default(),
            answers: Answers::default(),
            spare_steps: usize::MAX.into(),
            entities: HashMap::default(),
        }
    }

    pub(crate) async fn generation(&mut self) -> Result<Option<u64>> {
        let generation = match self.generation {
            Some(known) => known,
            None => self.snapshot.generation().await?,
        };
        Ok(*self.generation.insert(generation))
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

    /// Whether this is the authoritative server of a namespace (CIP-3 §3.1).
    pub(crate) async fn manages(&mut self, owner: &str) -> Result<bool> {
        Ok(self.core.is_this_server(owner)
            || (self.names_us(owner).await? && self.is_registered(owner).await?))
    }

    /// Whether an entity's document gives this server as its home. It still does after the account is closed.
    pub(crate) async fn names_us(&mut self, ccid: &str) -> Result<bool> {
        let domain = self.core.settings.domain.as_str();
        Ok(self.entity(ccid).await?.is_some_and(|entity| entity.domain == domain))
    }

    /// Whether an entity still has an account here, and its document gives another server as its home.
    pub(crate) async fn has_moved_away(&mut self, ccid: &str) -> Result<bool> {
        Ok(self.entity(ccid).await?.is_some()
            && !self.names_us(ccid).await?
            && self.is_registered(ccid).await?)
    }

    pub(crate) async fn is_registered(&mut self, ccid: &str) -> Result<bool> {
        Ok(self.snapshot.note(Shelf::Registration, ccid).await?.is_some())
    }

    /// The document that each URI names, if it is held here. Nobody has been allowed to read them yet.
    pub(crate) async fn held(&mut self, uris: &[Uri]) -> Result<Vec<Option<Entry>>> {
        let keys: Vec<String> = uris.iter().map(|uri| uri.without_hint().to_string()).collect();
        let names = uris.iter().zip(&keys).map(|(uri, key)| match (&uri.owner, &uri.resource) {
            (Owner::Entity(ccid), Resource::Owner) => Name::Entity(ccid.as_str()),
            (_, Resource::Document(cdid)) => Name::Cdid(*cdid),
            _ => Name::Record(key),
        });
        let entries = self.snapshot.entries(&names.collect::<Vec<_>>()).await?;
        let is_named = |entry: &Entry, key: &str| {
            entry.is_held()
                && entry.owner() == precast_protocol::key::owner(key)
                && !matches!(entry.role, Role::Delete { .. })
        };
        Ok(entries
            .into_iter()
            .zip(&keys)
            .map(|(entry, key)| entry.filter(|entry| is_named(entry, key)))
            .collect())
    }

    /// The subkey whose Enact Document is at `key`, as its owner's home server has it (CIP-13 §6).
    /// An error blames `member`.
    pub(crate) async fn subkey(&mut self, key: &str, member: &str) -> Result<Arc<Subkey>> {
        match self.home(precast_protocol::key::owner(key), None).await? {
            Home::Here => {}
            Home::Peer(home) => {
                return self.foreign_subkey(home, key).map_err(|error| error.within(member));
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
                (_, Some(removed)) if removed.standing == Standing::Withdrawn => {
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

    fn verified_subkey(&self, entry: &Entry, member: &str) -> Result<Arc<Subkey>> {
        if let Some(subkey) = self.core.subkeys.get(&entry.cdid) {
            return Ok(subkey);
        }
        let subkey = Subkey::from_document(&signed_document(entry)?).map(Arc::new);
        let subkey = subkey.map_err(|error| Error::invalid(member, format!("no Enact Document: {error}")))?;
        self.core.subkeys.insert(entry.cdid, subkey.clone());
        Ok(subkey)
    }
}

pub(crate) fn signed_document(entry: &Entry) -> Result<SignedDocument> {
    serde_json::from_slice(&entry.signed)
        .map_err(|error| Error::internal(format!("entry {}: {error}", entry.cdid)))
}
