//! Users' files, for the commands that check or copy a store.

use anyhow::{Context, Result};
use precast_node::{FileInventory, FileLocation};

use crate::{output::terminal, settings::storage::Storage};

/// A store, and where its files are or are to be.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub(super) storage: &'a Storage,
    pub(super) files: Option<&'a FileLocation>,
    /// The flag that names `files`.
    pub(super) flag: &'static str,
}

impl<'a> Place<'a> {
    pub(super) fn new(storage: &'a Storage, files: &'a Option<FileLocation>) -> Self {
        Self { storage, files: files.as_ref(), flag: "--files" }
    }

    /// For a store that has files.
    pub(super) fn location(&self) -> Result<&'a FileLocation> {
        self.files.with_context(|| {
            format!(
                "users have files, and {} cannot hold those; give their folder or bucket as {}",
                self.storage, self.flag
            )
        })
    }
}

/// Says what is wrong with any file.
pub(super) async fn check(inventory: &FileInventory, place: Place<'_>) -> Result<Vec<String>> {
    if inventory.is_empty().await? {
        return Ok(Vec::new());
    }
    let progress = terminal::progress("files verified", None);
    Ok(inventory.check(place.location()?, || progress.inc(1)).await?)
}

/// Fails before anything is written if the files could not be copied.
pub(super) async fn prepare_copy(source: &FileInventory, from: Place<'_>, to: Place<'_>) -> Result<()> {
    if source.is_empty().await? {
        return Ok(());
    }
    for location in [from.location()?, to.location()?] {
        FileInventory::reach(location).await.with_context(|| format!("cannot use {location}"))?;
    }
    Ok(())
}

/// For a store that has just been copied. Says what is wrong with any file.
pub(super) async fn copy(
    (source, from): (&FileInventory, Place<'_>),
    (copy, to): (&FileInventory, Place<'_>),
) -> Result<Vec<String>> {
    if copy.is_empty().await? {
        return Ok(Vec::new());
    }
    let progress = terminal::progress("files copied", None);
    Ok(copy.copy(source, from.location()?, to.location()?, || progress.inc(1)).await?)
}
