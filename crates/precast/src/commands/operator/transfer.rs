//! Copies a store with its key, for `backup`, `restore` and `migrate-store`.
//!
//! A damaged source is still copied, since it may be all that is left. The caller then reports the damage.

use anyhow::{Context, Result, bail, ensure};
use precast_node::{Error, Node, StoredSettings};
use precast_protocol::{Order, Time};
use precast_store::{Listing, Set, Source};

use super::{
    backup_manifest::{self, StoreChecksum},
    files::{self, Place},
    store_copy::{StoreCopy, copy_store},
};
use crate::{
    output::{print_line, terminal},
    settings::storage::Storage,
};

pub(super) struct Transferred {
    /// The copy, unless it is too damaged to open. A process can open a data folder only once.
    pub(super) node: Option<Node>,
    /// What was copied, in words.
    pub(super) amount: String,
    /// That of the copy's file, if it has been read already.
    pub(super) checksum: Option<StoreChecksum>,
    /// When the source was taken, if it is a backup with checksums.
    pub(super) taken_at: Option<String>,
    pub(super) last_commit_at: Option<Time>,
    /// What is wrong with the source's documents or files, and so with the copy.
    pub(super) damage: Vec<String>,
    /// What is wrong with the source's indexes. The copy has new ones.
    damaged_indexes: Vec<String>,
}

pub(super) async fn transfer(
    (source_place, state): (Place<'_>, Source),
    destination: Place<'_>,
) -> Result<Transferred> {
    let (from, to) = (source_place.storage, destination.storage);
    let manifest = match from {
        Storage::Folder(folder) => backup_manifest::verify(folder)?,
        Storage::Database(_) => Default::default(),
    };
    let (key, source) = from.open().await?;
    ensure!(StoredSettings::domain_of(&*source).await?.is_some(), "{from} holds no server's data");
    // A damaged store or a wrong key may keep the files from being listed. The store is still copied.
    let inventory = Node::attach(key.clone(), source.clone()).await.map(|node| node.file_inventory());
    if let Ok(inventory) = &inventory {
        files::prepare_copy(inventory, source_place, destination).await?;
    }
    let _lock = to.lock_for_serving()?;
    to.put_key_file(&key)?;
    let StoreCopy { amount, checksum, mut damage, damaged_indexes } =
        copy_store((from, &source, state), to, &key).await?;
    let cannot_open = inventory.as_ref().is_err_and(|error| !matches!(error, Error::StoreAway(_)));
    let is_damaged = !damage.is_empty() || !damaged_indexes.is_empty() || cannot_open;
    let newest = source.snapshot().await?.list(&Listing::first(Set::Log(None), Order::Desc, 1)).await;
    let newest =
        newest.inspect_err(|error| terminal::warn(format_args!("the last commit was not read: {error}")));
    let last_commit_at = newest.ok().and_then(|newest| Some(newest.first()?.received_at));
    damage.extend(manifest.damage);
    let mut node = None;
    let copy_files = async {
        let copy = node.insert(to.attach().await?).file_inventory();
        files::copy((&inventory?, source_place), (&copy, destination)).await
    };
    match copy_files.await {
        Ok(faults) => damage.extend(faults),
        Err(error) if is_damaged => damage.push(format!("its files were not copied: {error:#}")),
        Err(error) => {
            return Err(error).with_context(|| format!("cannot copy the files; empty {to}, and try again"));
        }
    }
    Ok(Transferred {
        node,
        amount,
        checksum,
        taken_at: manifest.taken_at,
        last_commit_at,
        damage,
        damaged_indexes,
    })
}

impl Transferred {
    /// Prints each piece of damage, and fails if there is any.
    pub(super) fn conclude(&self, source: &Storage) -> Result<()> {
        // The exit status tells of it even if nobody reads this.
        _ = self.damage.iter().chain(&self.damaged_indexes).try_for_each(|fault| print_line(fault));
        match (self.damage.first(), self.damaged_indexes.first()) {
            (Some(first), _) => bail!(
                "the copy was finished, but {source} is damaged, and so the copy may be ({first}); keep any older backup"
            ),
            (None, Some(first)) => bail!(
                "the copy is whole, but the indexes of {source} are damaged ({first}); run `precast check --rebuild` there"
            ),
            (None, None) => Ok(()),
        }
    }
}
