//! How the writer wakes this process's background tasks once a transaction is on disk.

use std::sync::{
    Arc, Mutex, PoisonError, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use precast_store::TableId;
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub(crate) struct Wakeups {
    /// Changes whenever the change feed has grown.
    pub(super) changes: watch::Sender<()>,
    /// Whether this process has realtime subscribers.
    pub(crate) has_listeners: Arc<AtomicBool>,
    /// Whether another process may have some.
    pub(crate) has_other_servers: bool,
    /// Whether events go to Redis.
    has_event_feed: bool,
    tables: Mutex<Vec<(TableId, Weak<WrittenKeys>)>>,
}

/// The keys that have been written in one table since its watcher last looked.
#[derive(Default)]
pub(super) struct WrittenKeys {
    keys: Mutex<Vec<String>>,
    notify: Notify,
}

impl Wakeups {
    pub(super) fn new(has_other_servers: bool, has_event_feed: bool) -> Self {
        Self { has_other_servers, has_event_feed, ..Self::default() }
    }

    /// If not, the change feed leaves events out.
    pub(super) fn may_have_listeners(&self) -> bool {
        self.has_other_servers || self.has_event_feed || self.has_listeners.load(Relaxed)
    }

    pub(super) fn watch_table(&self, table: TableId) -> Arc<WrittenKeys> {
        let written = Arc::new(WrittenKeys::default());
        let mut tables = self.tables.lock().unwrap_or_else(PoisonError::into_inner);
        tables.retain(|(_, watcher)| watcher.strong_count() > 0);
        tables.push((table, Arc::downgrade(&written)));
        written
    }

    pub(super) fn rows_written(&self, rows: &[(TableId, String)]) {
        for (table, watcher) in self.tables.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            let keys: Vec<String> =
                rows.iter().filter(|(id, _)| id == table).map(|(_, key)| key.clone()).collect();
            if let Some(watcher) = watcher.upgrade().filter(|_| !keys.is_empty()) {
                watcher.keys.lock().unwrap_or_else(PoisonError::into_inner).extend(keys);
                watcher.notify.notify_one();
            }
        }
    }
}

impl WrittenKeys {
    pub(super) async fn take(&self) -> Vec<String> {
        self.notify.notified().await;
        std::mem::take(&mut self.keys.lock().unwrap_or_else(PoisonError::into_inner))
    }
}
