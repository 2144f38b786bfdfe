//! Notices that a peer sends again. Nothing of a notice is logged, so a repeat is recognised only in memory.

use moka::sync::Cache;
use precast_protocol::Cdid;

const MAX_REMEMBERED_NOTICES: u64 = 16_384;

#[derive(Clone)]
pub(super) struct SeenNotices(Cache<Cdid, ()>);

/// Marks a notice as seen. The mark goes with this, unless it is confirmed: a transaction can fail or be run again,
/// and the notice must then count as new.
pub(super) struct NoticeClaim {
    notices: SeenNotices,
    cdid: Option<Cdid>,
}

impl SeenNotices {
    pub(super) fn new() -> Self {
        Self(Cache::new(MAX_REMEMBERED_NOTICES))
    }

    /// `None` for a repeat.
    pub(super) fn claim(&self, cdid: Cdid) -> Option<NoticeClaim> {
        self.0
            .entry(cdid)
            .or_default()
            .is_fresh()
            .then(|| NoticeClaim { notices: self.clone(), cdid: Some(cdid) })
    }
}

impl NoticeClaim {
    /// Says that the notice's events are on disk.
    pub(super) fn confirm(mut self) {
        self.cdid = None;
    }
}

impl Drop for NoticeClaim {
    fn drop(&mut self) {
        if let Some(cdid) = self.cdid {
            self.notices.0.invalidate(&cdid);
        }
    }
}
