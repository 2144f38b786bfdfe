//! Stops writes before the disk is full, since a delete needs some room too.

use std::path::Path;

use super::error::{Error, Result};

/// Uploads stop at this many times the reserve, and so long before posts do.
pub(crate) const UPLOAD_RESERVES: u64 = 4;

/// What an ordinary user can still write on the disk that has this folder. `None` if the system does not say.
pub(crate) fn free_bytes(folder: &Path) -> Option<u64> {
    rustix::fs::statvfs(folder).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

pub(crate) fn check_free(folder: &Path, needed_bytes: u64) -> Result<()> {
    match free_bytes(folder) {
        Some(free) if free < needed_bytes => Err(Error::StoreFull(
            format!(
                "the disk of {} has {free} bytes free, and disk-reserve asks for {needed_bytes}",
                folder.display()
            )
            .into(),
        )),
        _ => Ok(()),
    }
}
