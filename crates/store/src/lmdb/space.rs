//! Tells a full disk from a failing one.
//!
//! LMDB reports a write that was cut short as an I/O error, and a disk that has just filled up cuts a write short. So
//! the file system is asked.

use std::fs::File;

use rustix::{
    fs::fstatvfs,
    io::Errno,
    process::{Resource, getrlimit},
};

use crate::Error;

/// A write that ran out of room leaves less than this.
const MIN_FREE_BYTES: u64 = 1 << 20;

/// `file` is the store's.
pub(super) fn explain(error: Error, file: &File) -> Error {
    explain_with(error, || free_bytes(file))
}

fn explain_with(error: Error, free_bytes: impl FnOnce() -> Option<u64>) -> Error {
    let is_io = matches!(&error, Error::Lmdb(heed::Error::Io(cause)) if Errno::from_io_error(cause) == Some(Errno::IO));
    if is_io && free_bytes().is_some_and(|bytes| bytes < MIN_FREE_BYTES) {
        return Error::Full("a write was cut short, and the disk is full".into());
    }
    error
}

/// By how much the file can still grow.
fn free_bytes(file: &File) -> Option<u64> {
    let (disk, length) = (fstatvfs(file).ok()?, file.metadata().ok()?.len());
    let below_limit =
        getrlimit(Resource::Fsize).current.map_or(u64::MAX, |limit| limit.saturating_sub(length));
    Some(below_limit.min(disk.f_bavail.saturating_mul(disk.f_frsize)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_io_error_is_a_full_disk_only_if_the_disk_is_full() {
        let io_error = || Error::from(heed::Error::Io(Errno::IO.into()));
        assert!(matches!(explain_with(io_error(), || Some(1 << 30)), Error::Lmdb(_)));
        assert!(matches!(explain_with(io_error(), || None), Error::Lmdb(_)));
        assert!(matches!(explain_with(io_error(), || Some(4096)), Error::Full(_)));
    }
}
