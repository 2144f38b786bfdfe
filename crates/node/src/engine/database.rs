//! The store as the rest of the server uses it.

use std::sync::Arc;

use precast_protocol::Time;
use precast_store::{ChecksumReport, Effect, Pace, Snapshot, Store, TableId};

use super::{
    closed_snapshot::ClosedSnapshot,
    masked_snapshot::MaskedSnapshot,
    mutation::{Mutation, Outcome, Plan},
    pending_removals::{PendingRemovals, load_pending_removals},
    revision_cache::SingleValueCache,
    revisions::{Revision, RevisionTracker},
    run::Run,
    shared_tables::{CLOSED_ACCOUNTS, WITHDRAWN_KEPT_FOR},
    table::Table,
    view::{Read, View},
    wakeups::Wakeups,
    writer::Writer,
};
use crate::{
    base::{Clock, Error, Result, ThisServer},
    remote::{Lookups, Remote},
};

const ROWS_PER_READ: usize = 256;

/// Clones share it.
#[derive(Clone)]
pub(crate) struct Database {
    pub(crate) server: Arc<ThisServer>,
    pub(crate) remote: Arc<Remote>,
    pub(crate) wakeups: Arc<Wakeups>,
    pub(crate) revisions: Arc<RevisionTracker>,
    store: Arc<dyn Store>,
    clock: Clock,
    writer: Arc<Writer>,
    pending_removals: Arc<SingleValueCache<Option<Arc<PendingRemovals>>>>,
}

impl Database {
    /// `has_other_servers` says whether another process may be serving from the store.
    pub(crate) fn start(
        store: Arc<dyn Store>,
        has_other_servers: bool,
        server: Arc<ThisServer>,
        clock: Clock,
        remote: Arc<Remote>,
    ) -> Result<Self> {
        let wakeups = Arc::new(Wakeups::new(has_other_servers, server.settings.services.redis.is_some()));
        let writer = Arc::new(Writer::start(store.clone(), server.clone(), clock.clone(), wakeups.clone())?);
        let revisions = Arc::new(RevisionTracker::new());
        let pending_removals = Arc::new(SingleValueCache::new(revisions.clone()));
        Ok(Self { server, remote, wakeups, revisions, store, clock, writer, pending_removals })
    }

    pub(crate) fn now(&self) -> Time {
        self.clock.now()
    }

    pub(crate) async fn size_bytes(&self) -> Result<u64> {
        Ok(self.store.size_bytes().await?)
    }

    pub(crate) async fn verify_checksums(&self) -> Result<Option<ChecksumReport>> {
        Ok(self.store.verify_checksums().await?)
    }

    /// Takes a name for this replica alone, for a minute, and says whether that has worked. Its holder can renew it.
    pub(crate) async fn lease(&self, name: &str) -> Result<bool> {
        Ok(self.store.lease(name).await?)
    }

    pub(crate) async fn release(&self, name: &str) -> Result<()> {
        Ok(self.store.release(name).await?)
    }

    pub(crate) async fn drop_unused_strings(&self) -> Result<()> {
        for strings in self.store.unused_strings().await? {
            self.write(vec![Effect::DropStrings(strings)]).await?;
        }
        Ok(())
    }

    /// The store as readers are to see it. Never hold it while waiting for a write or on the network.
    pub(crate) async fn snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(self.open(None).await?.0)
    }

    /// The store's revision as of now, for a look into caches. It opens no snapshot unless something has changed.
    pub(crate) async fn revision(&self) -> Result<Option<Revision>> {
        let before = self.revisions.latest();
        let Some(number) = self.store.revision().await? else { return Ok(None) };
        match self.revisions.known(before, number) {
            Some(revision) => Ok(Some(revision)),
            None => self.revisions.catch_up(before, &mut *self.raw_snapshot().await?).await,
        }
    }

    /// With no `pace`, the read cannot start again.
    async fn open(&self, pace: Option<Pace>) -> Result<(Box<dyn Snapshot + '_>, Option<Revision>)> {
        let before = self.revisions.latest();
        let mut snapshot = match pace {
            Some(pace) => self.store.paced_snapshot(pace).await?,
            None => self.store.snapshot().await?,
        };
        let revision = self.revisions.catch_up(before, &mut *snapshot).await?;
        let pending = match self.pending_removals.get(revision) {
            Some(cached) => cached,
            None => {
                let loaded = Box::pin(load_pending_removals(&mut *snapshot)).await?;
                self.pending_removals.set(revision, loaded.clone());
                loaded
            }
        };
        if let Some(pending) = pending {
            snapshot = Box::new(MaskedSnapshot::new(snapshot, pending));
        }
        Ok((snapshot, revision))
    }

    /// The store as it is, with the documents that pending removals have not reached yet.
    pub(crate) async fn raw_snapshot(&self) -> Result<Box<dyn Snapshot + '_>> {
        Ok(self.store.snapshot().await?)
    }

    pub(crate) async fn view_now<'a>(&'a self, lookups: &'a mut Lookups) -> Result<View<'a>> {
        let (snapshot, revision) = self.open(None).await?;
        Ok(self.view(snapshot, revision, lookups))
    }

    fn view<'a>(
        &'a self,
        snapshot: Box<dyn Snapshot + 'a>,
        revision: Option<Revision>,
        lookups: &'a mut Lookups,
    ) -> View<'a> {
        let mut view = View::new(&self.server, snapshot, self.now(), lookups);
        view.revision = revision;
        view
    }

    pub(crate) async fn read<R: Read>(&self, read: R) -> Result<R::Answer> {
        self.read_with(Lookups::new(&self.remote), read).await
    }

    pub(crate) async fn read_with<R: Read>(&self, mut lookups: Lookups, read: R) -> Result<R::Answer> {
        let mut pace = Pace::Quick;
        loop {
            let answer = match self.open(Some(pace)).await {
                Ok((snapshot, revision)) => read.run(self.view(snapshot, revision, &mut lookups)).await,
                Err(error) => Err(error),
            };
            match answer {
                Err(Error::TooManySlowReads) if pace == Pace::Quick => pace = Pace::Slow,
                answer if !lookups.fetch_missing().await => return answer,
                _ => {}
            }
        }
    }

    /// Tries a read on caches alone, as of `revision`. If those lack anything, it is an ordinary read.
    pub(crate) async fn read_from_caches<R: Read>(&self, revision: Revision, read: R) -> Result<R::Answer> {
        let mut lookups = Lookups::new(&self.remote);
        let answer = read.run(self.view(Box::new(ClosedSnapshot), Some(revision), &mut lookups)).await;
        if !lookups.fetch_missing().await && answer.is_ok() {
            return answer;
        }
        Box::pin(self.read_with(lookups, read)).await
    }

    /// Returns once the mutation is on disk.
    pub(crate) async fn write<M: Mutation>(&self, mutation: M) -> Result<Outcome<M::Output>> {
        self.write_all(vec![mutation]).await.remove(0)
    }

    /// Each sees those before it and fails alone. They share an fsync where they can.
    pub(crate) async fn write_all<M: Mutation>(&self, mutations: Vec<M>) -> Vec<Result<Outcome<M::Output>>> {
        self.writer.write(Run::new(mutations, Lookups::new(&self.remote))).await
    }

    /// Each sees those before it, and all apply or none. If one fails, the others get [`Error::FailedDependency`].
    ///
    /// [`Error::FailedDependency`]: crate::Error::FailedDependency
    pub(crate) async fn write_atomically<M: Mutation>(
        &self,
        mutations: Vec<M>,
    ) -> Vec<Result<Outcome<M::Output>>> {
        self.writer.write(Run::atomic(mutations, Lookups::new(&self.remote))).await
    }

    /// One row, from a snapshot of its own.
    pub(crate) async fn get<V>(&self, table: &Table<V>, key: &str) -> Result<Option<V>> {
        table.get(&mut *self.raw_snapshot().await?, key).await
    }

    /// The accounts that were closed too long ago to come back as they were.
    pub(crate) async fn expired_accounts(&self) -> Result<Vec<String>> {
        let (oldest, mut expired) = ((self.now() - WITHDRAWN_KEPT_FOR).unix_nanos(), Vec::new());
        self.for_each_row(&CLOSED_ACCOUNTS, "", |ccid, closed| {
            expired.extend((closed.closed_at_nanos < oldest).then(|| ccid.to_owned()))
        })
        .await?;
        Ok(expired)
    }

    /// Visits the rows whose keys are longer than `prefix` and start with it. Each page has a snapshot of its own.
    pub(crate) async fn for_each_row<V>(
        &self,
        table: &Table<V>,
        prefix: &str,
        mut visit: impl FnMut(&str, V),
    ) -> Result<()> {
        let update = |key: &str, value: V| {
            visit(key, value);
            Vec::new()
        };
        self.update_rows(table, prefix, update).await.map(drop)
    }

    /// Applies the effects that `update` gives for each such row, unless the row has changed by then. Says for how many
    /// rows it did.
    pub(crate) async fn update_rows<V>(
        &self,
        table: &Table<V>,
        prefix: &str,
        mut update: impl FnMut(&str, V) -> Vec<Effect>,
    ) -> Result<usize> {
        let (mut after, mut updated) = (prefix.to_owned(), 0);
        loop {
            let mut rows = self.raw_snapshot().await?.rows(table.id, &after, ROWS_PER_READ).await?;
            rows.retain(|(key, _)| key.starts_with(prefix));
            let Some((last, _)) = rows.last() else { return Ok(updated) };
            after.clone_from(last);
            let mut updates = Vec::new();
            for (key, text) in rows {
                let effects = update(&key, table.decode(&key, text.clone())?);
                if !effects.is_empty() {
                    updates.push(IfUnchanged { table: table.id, key, text, effects });
                }
            }
            for outcome in self.write_all(updates).await {
                updated += usize::from(outcome?.is_applied);
            }
        }
    }
}

struct IfUnchanged {
    table: TableId,
    key: String,
    text: String,
    effects: Vec<Effect>,
}

impl Mutation for IfUnchanged {
    type Output = ();

    async fn decide(&self, mut view: View<'_>) -> Result<Plan> {
        let is_unchanged = view.snapshot.row(self.table, &self.key).await?.as_ref() == Some(&self.text);
        Ok(if is_unchanged { Plan::apply(self.effects.clone()) } else { Plan::default() })
    }
}
