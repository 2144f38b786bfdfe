//! Reading the change feed. Positions start at 1, have no gaps, and survive restarts, backups and a move to the other
//! store, so a reader can store how far it has come.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use tokio::sync::watch;

use super::{
    changes::{CHANGES, ChangeSet, last_position},
    database::Database,
    record_history::EDITS,
    retirements::{RETIREMENTS, Retirement},
};
use crate::base::{Error, Result, Tasks};

/// A reader may be away for this long. Every document that a row names is in the log for longer.
pub(crate) const RETENTION: Duration = Duration::from_hours(7 * 24);

const ROWS_PER_TRIM: usize = 256;

/// LMDB cannot tell us of an operator's command, which writes from another process.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Every committed change, in order.
#[derive(Clone)]
pub struct ChangeFeed {
    database: Database,
}

impl ChangeFeed {
    /// `notifications` are the store's, if replicas share it.
    pub(crate) fn start(
        database: Database,
        notifications: Option<BoxStream<'static, ()>>,
        tasks: &Tasks,
    ) -> Self {
        if let Some(notifications) = notifications {
            let notifications = Arc::new(tokio::sync::Mutex::new(notifications));
            let wakeups = database.wakeups.clone();
            tasks.spawn("database notifications", move || {
                let (notifications, wakeups) = (notifications.clone(), wakeups.clone());
                async move {
                    let mut notifications = notifications.lock().await;
                    while notifications.next().await.is_some() {
                        wakeups.changes.send_replace(());
                    }
                }
            });
        }
        Self { database }
    }

    /// The position of the newest row, or 0.
    pub async fn last_position(&self) -> Result<u64> {
        Ok(last_position(&mut *self.database.raw_snapshot().await?).await?)
    }

    /// Up to `limit` rows, the first of which has the position `after + 1`. `None` if the reader cannot go on from
    /// there: those rows have been trimmed, or an older backup has been restored.
    pub async fn read(&self, after: u64, limit: usize) -> Result<Option<Vec<ChangeSet>>> {
        let mut snapshot = self.database.raw_snapshot().await?;
        let rows = CHANGES.page(&mut *snapshot, &format!("{after:019}"), limit).await?;
        let (next_or_last, expected) = match rows.first() {
            Some((key, _)) => (Some(key.clone()), after + 1),
            None => (snapshot.last_key(CHANGES.id).await?, after),
        };
        let is_continuous = next_or_last.as_deref().map_or(Ok(0), parse_position)? == expected;
        Ok(is_continuous.then(|| rows.into_iter().map(|(_, row)| row).collect()))
    }

    pub(crate) fn watch(&self) -> ChangeWatcher {
        ChangeWatcher(self.database.wakeups.changes.subscribe())
    }

    /// Removes what is past its retention, in the feed and in the tables beside it.
    pub(crate) async fn trim(&self) -> Result<()> {
        // Replicas' clocks may differ, so these have a day to spare.
        let oldest = (self.database.now() - RETENTION - Duration::from_hours(24)).unix_nanos();
        let old_retirement =
            |key: &str, row: Retirement| Vec::from_iter((row.at < oldest).then(|| RETIREMENTS.remove(key)));
        self.database.update_rows(&RETIREMENTS, "", old_retirement).await?;
        let old_edit = |key: &str, at: i64| Vec::from_iter((at < oldest).then(|| EDITS.remove(key)));
        self.database.update_rows(&EDITS, "", old_edit).await?;
        self.trim_rows().await
    }

    /// The newest stays, since the next position follows from it.
    async fn trim_rows(&self) -> Result<()> {
        let (oldest_kept, mut after) = ((self.database.now() - RETENTION).unix_nanos(), String::new());
        loop {
            let mut rows =
                CHANGES.page(&mut *self.database.raw_snapshot().await?, &after, ROWS_PER_TRIM + 1).await?;
            rows.pop();
            let old: Vec<&String> =
                rows.iter().take_while(|(_, row)| row.at < oldest_kept).map(|(key, _)| key).collect();
            let Some(&last) = old.last() else { return Ok(()) };
            after.clone_from(last);
            self.database.write(Vec::from_iter(old.iter().map(|key| CHANGES.remove(key)))).await?;
        }
    }
}

pub(crate) struct ChangeWatcher(watch::Receiver<()>);

impl ChangeWatcher {
    /// Returns when the feed may have grown.
    pub(crate) async fn wait(&mut self) {
        _ = tokio::time::timeout(POLL_INTERVAL, self.0.changed()).await;
    }
}

fn parse_position(key: &str) -> Result<u64> {
    key.parse().map_err(|_| Error::internal(format!("{key:?} is no position in the change feed")))
}
