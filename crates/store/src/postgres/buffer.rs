//! A transaction's session, with the writes that it has not sent and the reads that it need not repeat.

use std::collections::HashSet;

use super::{
    overlay::{Item, Overlay},
    pending::PendingWrites,
    session::{Session, Statement},
    snapshot::PostgresSnapshot,
};
use crate::{Error, Result};

/// These bound one prefetch, which comes before any commit has been found to be allowed. The rest is read when it is needed.
const MAX_PREVIEWED: usize = 32_768;
const MAX_WANTED: usize = 4096;
const MAX_PREFETCHED_DOCUMENT_BYTES: usize = 4096;

pub(super) struct BufferedSession {
    pub(super) session: Session,
    pub(super) pending: PendingWrites,
    pub(super) overlay: Overlay,
    /// The key of the change feed's last row, unless that has to be read again.
    pub(super) last_change: Option<Option<String>>,
    /// How often it has waited for the database. A listing counts once, and preparing a statement does not.
    pub(super) round_trips: usize,
    /// What previews have missed.
    wanted: HashSet<Item>,
    /// How many items they have asked for since the last prefetch.
    previewed: usize,
    /// Why writes that have left `pending` are not known to have arrived.
    write_failure: Option<Error>,
}

impl BufferedSession {
    pub(super) fn new(session: Session, last_change: Option<String>) -> Self {
        let (pending, overlay, wanted) = Default::default();
        Self {
            session,
            pending,
            overlay,
            last_change: Some(last_change),
            round_trips: 0,
            wanted,
            previewed: 0,
            write_failure: None,
        }
    }

    /// Brings items into the overlay. Those that it lacks take one round trip, which the pending writes share.
    pub(super) async fn load(&mut self, items: Vec<Item>) -> Result<()> {
        if items.iter().all(|item| self.overlay.has(item)) {
            return Ok(());
        }
        self.overlay.forget_if_full();
        let missing = items.into_iter().filter(|item| !self.overlay.has(item)).collect();
        self.fetch(missing, None).await
    }

    /// Notes those of the items that the overlay lacks, for [`Self::load_wanted`]. Fails once there have been enough.
    pub(super) fn want(&mut self, items: Vec<Item>) -> Result<()> {
        self.previewed += items.len();
        if self.previewed > MAX_PREVIEWED || self.wanted.len() >= MAX_WANTED {
            return Err(Error::Postgres("the prefetch is full".into()));
        }
        self.wanted.extend(items.into_iter().filter(|item| !self.overlay.has(item)));
        Ok(())
    }

    /// Says whether there were any.
    pub(super) async fn load_wanted(&mut self) -> Result<bool> {
        let wanted = std::mem::take(&mut self.wanted);
        self.previewed = 0;
        if wanted.is_empty() {
            return Ok(false);
        }
        self.overlay.forget_if_full();
        self.fetch(wanted, Some(MAX_PREFETCHED_DOCUMENT_BYTES)).await.map(|()| true)
    }

    /// Sends the pending writes, and after them any further statements.
    pub(super) async fn flush(&mut self, further: impl IntoIterator<Item = Statement>) -> Result<()> {
        let mut statements = self.take_pending()?;
        statements.extend(further);
        self.round_trips += usize::from(!statements.is_empty());
        let written = async { self.session.in_order(statements).await?.await }.await;
        self.note_outcome(written).map(drop)
    }

    /// The database with all that has been applied, for what the overlay does not keep.
    pub(super) async fn flushed(&mut self) -> Result<PostgresSnapshot<&Session>> {
        self.flush(None).await?;
        self.round_trips += 1;
        Ok(PostgresSnapshot { session: &self.session, revision: None })
    }

    async fn fetch(&mut self, items: HashSet<Item>, max_bytes: Option<usize>) -> Result<()> {
        let statements = self.take_pending()?;
        self.round_trips += 1;
        let sent = async {
            let writes = self.session.in_order(statements).await?;
            let (written, read) =
                futures_util::join!(writes, self.overlay.fetch(&self.session, items, max_bytes));
            written.map(|_| read)
        };
        let outcome = sent.await;
        self.note_outcome(outcome)?
    }

    /// A read that fails is only one commit's error. If it took others' writes with it, nothing may be committed.
    fn take_pending(&mut self) -> Result<Vec<Statement>> {
        if let Some(failure) = &self.write_failure {
            return Err(copy_of(failure));
        }
        self.write_failure = Some(Error::Postgres("a write was abandoned".into()));
        Ok(std::mem::take(&mut self.pending).into_statements())
    }

    fn note_outcome<T>(&mut self, written: Result<T>) -> Result<T> {
        self.write_failure = written.as_ref().err().map(copy_of);
        written
    }
}

/// These are the three that a statement can fail with.
fn copy_of(error: &Error) -> Error {
    match error {
        Error::Away(text) => Error::Away(text.clone()),
        Error::Full(text) => Error::Full(text.clone()),
        Error::Postgres(text) => Error::Postgres(text.clone()),
        other => Error::Postgres(other.to_string()),
    }
}
