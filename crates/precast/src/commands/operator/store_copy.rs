//! The two ways of copying a store, and checking it: as a file, or entry by entry.

use std::{
    fs::{self, File},
    io,
    path::Path,
    sync::Arc,
};

use anyhow::{Context, Result};
use precast_node::Node;
use precast_protocol::SecretKey;
use precast_store::{Error, Lmdb, Pages, Source, Stage, Store};
use tokio::task::spawn_blocking;

use super::{backup_manifest::StoreChecksum, check};
use crate::{
    output::terminal,
    settings::storage::{KEY_ROW, Storage},
};

#[derive(Default)]
pub(super) struct StoreCopy {
    /// What was copied, in words.
    pub(super) amount: String,
    /// That of the copy's file, if it has been read already.
    pub(super) checksum: Option<StoreChecksum>,
    /// What is wrong with the source's documents or rows, and so with the copy.
    pub(super) damage: Vec<String>,
    /// What is wrong with the source's indexes. The copy has new ones.
    pub(super) damaged_indexes: Vec<String>,
}

pub(super) async fn copy_store(
    (from, source, state): (&Storage, &Arc<dyn Store>, Source),
    to: &Storage,
    key: &SecretKey,
) -> Result<StoreCopy> {
    let failure = || format!("cannot copy {from} to {to}");
    // Where the source's file could go.
    let new_folder = match (from, to) {
        (Storage::Folder(_), Storage::Folder(folder)) if !Lmdb::exists(folder) => Some(folder),
        _ => None,
    };
    if let Some(folder) = new_folder.filter(|_| state == Source::Live) {
        match copy_file(&**source, folder).await {
            Ok(Some(copy)) => return Ok(copy),
            // The slower way names the damage, and leaves behind any in the indexes.
            Ok(None) | Err(Error::Damaged(_) | Error::Lmdb(_)) => fs::remove_file(folder.join(Lmdb::FILE))?,
            Err(error) => return Err(error).with_context(failure),
        }
    }

    let key_row = matches!(to, Storage::Database(_)).then(|| key.to_hex());
    let copied = copy_entries((&**source, state), &*to.store().await?, key_row).await;
    if !matches!(copied, Ok(_) | Err(Error::CopyDiffers(_) | Error::Damaged(_) | Error::Lmdb(_))) {
        return Err(copied.unwrap_err()).with_context(failure);
    }
    let findings = async { check::verify(&Node::attach(key.clone(), source.clone()).await?).await };
    let (damage, damaged_indexes) = match findings.await {
        Ok(found) => ([found.damaged_documents, found.damaged_tables].concat(), found.damaged_indexes),
        Err(error) => (vec![format!("it cannot be checked: {error:#}")], Vec::new()),
    };
    let is_damaged = !damage.is_empty() || !damaged_indexes.is_empty();
    if !damage.is_empty() && matches!(copied, Ok(_) | Err(Error::CopyDiffers(_))) {
        mark_damaged(&*to.store().await?).await.with_context(failure)?;
    }
    let amount = match (copied, new_folder) {
        (Ok(count), _) => in_words(count),
        // The source's own damage explains any difference.
        (Err(Error::CopyDiffers(_)), _) if is_damaged => "all entries and other rows".into(),
        (Err(Error::Damaged(_) | Error::Lmdb(_)), Some(folder)) if is_damaged => {
            // Leaving out an entry that does not decode could drop a policy, and publish what that protects.
            fs::remove_file(folder.join(Lmdb::FILE))?;
            source.copy_file_to(folder, Pages::All).await.with_context(failure)?;
            File::open(folder.join(Lmdb::FILE))?.sync_all()?;
            "the store's file as it is".into()
        }
        (Err(error), _) => return Err(error).with_context(failure),
    };
    Ok(StoreCopy { amount, checksum: None, damage, damaged_indexes })
}

/// `None` if the copy has no checksums or does not match them.
///
/// The source's writers have kept those checksums, so a copy that matches them shows that the source is as they wrote it.
async fn copy_file(source: &dyn Store, folder: &Path) -> precast_store::Result<Option<StoreCopy>> {
    source.copy_file_to(folder, Pages::InUse).await?;
    let (copy, file) = (Lmdb::open(folder)?, File::open(folder.join(Lmdb::FILE))?);
    // Each of the three takes seconds.
    let folder = folder.to_owned();
    let (synced, checksum) =
        (spawn_blocking(move || file.sync_all()), spawn_blocking(move || StoreChecksum::of(&folder)));
    let report = copy.verify_checksums().await;
    synced.await.map_err(io::Error::other)??;
    let checksum = Some(checksum.await.map_err(io::Error::other)??);
    let whole = report?.filter(|report| report.is_whole());
    Ok(whole.map(|report| StoreCopy { amount: in_words(report.items), checksum, ..StoreCopy::default() }))
}

async fn copy_entries(
    source: (&dyn Store, Source),
    to: &dyn Store,
    key_row: Option<String>,
) -> precast_store::Result<u64> {
    let progress = terminal::progress("copied", None);
    let report = |stage: Stage| match stage {
        Stage::Copying(done) => progress.set_position(done),
        Stage::Committing => progress.set_message("copied; building indexes"),
        Stage::Verifying(done) => {
            progress.set_message("verified");
            progress.set_position(done);
        }
    };
    precast_store::copy(source, to, (KEY_ROW.0, KEY_ROW.1, key_row), report).await
}

/// The copy has checksums of its own, which would hide the damage that it has taken over.
async fn mark_damaged(copy: &dyn Store) -> precast_store::Result<()> {
    let mut transaction = copy.begin().await?;
    transaction.mark_damaged()?;
    transaction.commit().await
}

fn in_words(count: u64) -> String {
    format!("{count} entries and other rows")
}
