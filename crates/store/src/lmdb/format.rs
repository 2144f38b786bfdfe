//! The format's version, and the upgrade from older ones.
//!
//! | Version | Adds |
//! |---|---|
//! | 2 | The count of each table of rows. Writers have to keep the change feed, and readers have to obey pending removals. |
//! | 3 | A checksum for each table, and the scopes of recent revisions in place of one counter for all caches. |

use std::fs::File;

use rustix::process::{Flock, FlockType, fcntl_getlk};

use super::{layout::Counter, writer::Writer};
use crate::{Error, Result, Transaction};

/// Rises whenever an older release could misread what a newer one wrote.
pub(super) const VERSION: u64 = 3;
pub(super) const FIRST_WITH_CHECKSUMS: u64 = 3;

pub(super) fn check(found: u64) -> Result<u64> {
    if found > VERSION {
        return Err(Error::NewerFormat { found, known: VERSION });
    }
    Ok(found)
}

/// Every transaction starts with this, so a process stops writing once a newer one has upgraded the store.
pub(super) fn upgrade(writer: &mut Writer<'_>, lock_file: &File) -> Result<()> {
    let found = check(Counter::Format.get(writer.tables.counters, &writer.txn)?)?;
    if found == VERSION {
        return Ok(());
    }
    // The release that wrote version 1 looks at the version only when it opens the store.
    if is_open_elsewhere(lock_file)? {
        return Err(Error::InUseByOlderRelease);
    }
    tracing::info!(from = found, to = VERSION, "upgrading the store's format");
    writer.count_rows()?;
    writer.accept_as_whole()?;
    writer.reset_checksums(&writer.tables.indexes())?;
    Counter::Format.set(writer.tables.counters, &mut writer.txn, VERSION)
}

/// LMDB holds a shared lock on this file for as long as a process has the store open.
fn is_open_elsewhere(lock_file: &File) -> std::io::Result<bool> {
    Ok(fcntl_getlk(lock_file, &Flock::from(FlockType::WriteLock))?.is_some())
}
