//! A transaction's session, with the writes that it has not sent and the reads that it need not repeat.

use std::collections::HashSet;

use super::{
    overlay::{Item, Overlay},
    pending::PendingWrites,
    session::{Session, Statement},
    snapshot::PostgresSnapshot,
};
use crate::{Error, Result};

/// Bounds one prefetch. The rest is read when it is needed.
const MAX_WANTED: usize = 4096;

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
    /// Set from when writes leave `pending` until they are known to have arrived.
    has_lost_writes: bool,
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
            has_lost_writes: false,
        }
    }

    /// Brings items into the overlay. Those that it lacks take one round trip, which the pending writes share.
    pub(super) async fn load(&mut self, items: impl IntoIterator<Item = Item>) -> Result<()> {
        self.overlay.forget_if_full();
        let missing = HashSet::from_iter(items.into_iter().filter(|item| !self.overlay.has(item)));
        if missing.is_empty() {
            return Ok(());
        }
        let statements = self.take_pending()?;
        self.round_trips += 1;
        let writes = self.session.in_order(statements).await?;
        let (written, read) = futures_util::join!(writes, self.overlay.fetch(&self.session, missing));
        self.has_lost_writes = written.is_err();
        written.and(read)
    }

    /// Notes those of the items that the overlay lacks, for [`Self::load_wanted`].
    pub(super) fn want(&mut self, items: impl IntoIterator<Item = Item>) {
        let missing = items.into_iter().filter(|item| !self.overlay.has(item));
        self.wanted.extend(missing.take(MAX_WANTED.saturating_sub(self.wanted.len())));
    }

    /// Says whether there were any.
    pub(super) async fn load_wanted(&mut self) -> Result<bool> {
        let wanted = std::mem::take(&mut self.wanted);
        let has_any = !wanted.is_empty();
        self.load(wanted).await.map(|()| has_any)
    }

    /// Sends the pending writes, and after them any further statements.
    pub(super) async fn flush(&mut self, further: impl IntoIterator<Item = Statement>) -> Result<()> {
        let mut statements = self.take_pending()?;
        statements.extend(further);
        self.round_trips += usize::from(!statements.is_empty());
        self.session.in_order(statements).await?.await?;
        self.has_lost_writes = false;
        Ok(())
    }

    /// The database with all that has been applied, for what the overlay does not keep.
    pub(super) async fn flushed(&mut self) -> Result<PostgresSnapshot<&Session>> {
        self.flush(None).await?;
        self.round_trips += 1;
        Ok(PostgresSnapshot { session: &self.session, revision: None })
    }

    /// A failed read is only one commit's error, and the others must not then be committed without their writes.
    fn take_pending(&mut self) -> Result<Vec<Statement>> {
        if std::mem::replace(&mut self.has_lost_writes, true) {
            return Err(Error::Postgres("an earlier statement of this transaction has failed".into()));
        }
        Ok(std::mem::take(&mut self.pending).into_statements())
    }
}
