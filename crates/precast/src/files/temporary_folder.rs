//! A temporary folder that does not outlast a kill: the next process that makes one removes it.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::TempDir;

const PREFIX: &str = "precast-temporary-";

pub(crate) struct TemporaryFolder {
    folder: TempDir,
    /// Shows that the folder is in use.
    _lock: File,
}

impl TemporaryFolder {
    pub(crate) fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    pub(crate) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(crate) fn new_in(parent: &Path) -> io::Result<Self> {
        for entry in fs::read_dir(parent)?.flatten() {
            let is_ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
                && entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
                // It may be another user's.
                _ = fs::remove_dir_all(entry.path());
            }
        }
        let folder = tempfile::Builder::new()
            .prefix(PREFIX)
            .permissions(fs::Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        Ok(Self { folder, _lock: lock })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_of_ours_that_nobody_holds_are_removed() {
        let parent = tempfile::tempdir().unwrap();
        let in_use = TemporaryFolder::new_in(parent.path()).unwrap();
        let [left, other] = ["precast-temporary-left", "precast-other"].map(|name| parent.path().join(name));
        for folder in [&left, &other] {
            fs::create_dir_all(folder.join("cache")).unwrap();
        }
        TemporaryFolder::new_in(parent.path()).unwrap();
        assert_eq!([in_use.path(), &left, &other].map(Path::exists), [true, false, true]);
    }
}
