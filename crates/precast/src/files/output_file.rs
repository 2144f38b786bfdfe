//! Files that a command writes. They go where the path leads, and never over a key.

use std::{
    fs::{self, Metadata},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use precast_protocol::{Phrase, SecretKey};
use precast_store::Lmdb;
use tempfile::NamedTempFile;

use crate::files::text_file;

/// With another lock file, two processes could write to the store at once.
const STORE_FILES: [&str; 3] = [Lmdb::FILE, "lock.mdb", "backup.json"];

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A key file with its Entity Document has about one kilobyte.
const MAX_KEY_FILE_BYTES: u64 = 64 << 10;

/// Where a path leads. Renaming onto a symbolic link would replace the link, even one whose target is missing.
pub(crate) fn destination(path: &Path) -> Result<PathBuf> {
    // Collecting drops a final slash, with which the link would not be seen.
    let mut current: PathBuf = std::path::absolute(path)?.components().collect();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&current) {
            Ok(target) => current = current.with_file_name("").join(target).components().collect(),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotFound) => {
                return Ok(current);
            }
            Err(error) => return Err(error).with_context(|| format!("cannot write {}", path.display())),
        }
    }
    bail!("{} is a loop of symbolic links", path.display())
}

/// A file with mode 0600 that can take the place of `destination`, whole or not at all.
pub(crate) fn stage(destination: &Path) -> Result<NamedTempFile> {
    NamedTempFile::new_in(destination.with_file_name(""))
        .with_context(|| format!("cannot write {}", destination.display()))
}

pub(crate) fn is_key_file(path: &Path) -> bool {
    let is_small = fs::metadata(path).is_ok_and(|file| file.len() <= MAX_KEY_FILE_BYTES);
    let text = is_small.then(|| text_file::read(path).ok()).flatten().unwrap_or_default();
    // Inside an export's signed text every quote is escaped, so these cannot occur there.
    [r#""secretKey""#, r#""phrase""#].iter().any(|member| text.contains(member))
        || (text.contains("PRIVATE KEY-----") && !text.starts_with('{'))
        || text.starts_with("concrnt-subkey ")
        || text.trim().parse::<SecretKey>().is_ok()
        || text.parse::<Phrase>().is_ok()
}

/// Fails if the file holds a key or a server's store, of which there may be no other copy.
pub(crate) fn check_replaceable(destination: &Path) -> Result<()> {
    ensure!(
        !is_key_file(destination),
        "{} is a key file, and is never overwritten; choose another name",
        destination.display()
    );
    ensure!(
        !(STORE_FILES.iter().any(|name| destination.ends_with(name))
            && destination.with_file_name(Lmdb::FILE).exists()),
        "{} is part of a server's store, and is never overwritten; choose another name",
        destination.display()
    );
    Ok(())
}

pub(crate) fn is_same_file(left: &Metadata, right: &Metadata) -> bool {
    (left.dev(), left.ino()) == (right.dev(), right.ino())
}
