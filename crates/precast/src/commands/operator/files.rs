//! Users' files, for the commands that check or copy a store.

use std::cell::Cell;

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
    let faults = inventory.check(place.location()?, || progress.inc(1)).await?;
    progress.finish_and_clear();
    terminal::note(format_args!("Read {} files in {}.", progress.position(), place.location()?));
    Ok(faults)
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
    let (progress, found) = (terminal::progress("files copied", None), Cell::new(0));
    let report = |was_there: bool| {
        progress.inc(1);
        found.set(found.get() + u64::from(was_there));
    };
    let faults = copy.copy(source, from.location()?, to.location()?, report).await?;
    progress.finish_and_clear();
    terminal::note(format_args!("Copied {} files.", progress.position() - found.get()));
    if found.get() > 0 {
        terminal::warn(format_args!(
            "{} files were in {} already. If another server still uses that place, give this one its own: each would delete the other's files",
            found.get(),
            to.location()?
        ));
    }
    Ok(faults)
}
