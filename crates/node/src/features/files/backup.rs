//! Checking and copying the bytes of all files, for an operator's commands.

use data_encoding::HEXLOWER;
use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};

use super::{
    catalog::{FILES, File},
    object_storage::{INCOMING, ObjectStorage, failure},
    object_writer::ObjectWriter,
    removal::DeleteFile,
};
use crate::{
    base::{Error, FileLocation, Result},
    engine::Database,
};

const FILES_PER_READ: usize = 256;
/// A bucket answers slowly, but to many at once.
const FILES_AT_ONCE: usize = 8;

/// All the files that a store has rows for, withdrawn ones included.
pub struct FileInventory(pub(super) Database);

impl FileInventory {
    pub(crate) fn new(database: Database) -> Self {
        Self(database)
    }

    /// Whether there is none.
    pub async fn is_empty(&self) -> Result<bool> {
        Ok(self.page("").await?.is_empty())
    }

    /// Fails if it is a bucket that does not answer, or refuses us.
    pub async fn reach(location: &FileLocation) -> Result<()> {
        if let FileLocation::Bucket { .. } = location {
            ObjectStorage::open(location)?
                .objects
                .list_with_delimiter(Some(&INCOMING.into()))
                .await
                .map_err(failure)?;
        }
        Ok(())
    }

    /// Fails unless `location` answers, and has the first file if there is one.
    pub async fn probe(&self, location: &FileLocation) -> Result<()> {
        Self::reach(location).await?;
        let Some((key, _)) = self.page("").await?.into_iter().next() else { return Ok(()) };
        ObjectStorage::open(location)?
            .read(&key, Some(0..1))
            .await?
            .map(drop)
            .ok_or_else(|| Error::NotFound(format!("{location} lacks the file {key}")))
    }

    /// Reads each file, and says what is wrong with those that are missing or damaged. The server may be running.
    pub async fn check(&self, location: &FileLocation, report: impl Fn()) -> Result<Vec<String>> {
        if matches!(location, FileLocation::Folder(folder) if !folder.exists()) {
            return Ok(vec![format!("the folder {location} is missing, with all files")]);
        }
        Self::reach(location).await?;
        let storage = ObjectStorage::open(location)?;
        let check = async |file: &File| {
            report();
            match fault_of(&storage, file).await? {
                Some(_) if !self.has(file).await? => Ok(None),
                fault => Ok(fault),
            }
        };
        self.for_each(check).await
    }

    /// For a store that has just been copied from `source`: copies each of its files, reads that back, and says what is
    /// wrong with any. `report` is told whether it was there already. A file that has been deleted in `source` meanwhile is deleted here too.
    pub async fn copy(
        &self,
        source: &Self,
        from: &FileLocation,
        to: &FileLocation,
        report: impl Fn(bool),
    ) -> Result<Vec<String>> {
        let is_same_place = from == to;
        let (from, to) = (ObjectStorage::open(from)?, ObjectStorage::open(to)?);
        let copy = async |file: &File| {
            let was_there = fault_of(&to, file).await?.is_none();
            report(was_there);
            if was_there {
                return if is_same_place { Ok(None) } else { fault_of(&from, file).await };
            }
            match from.read(&file.key(), None).await? {
                Some(mut bytes) => {
                    let mut writer = ObjectWriter::new(&to, &file.key());
                    while let Some(piece) = bytes.try_next().await.map_err(Error::internal)? {
                        writer.write(&piece).await?;
                    }
                    writer.finish().await?;
                }
                None if !source.has(file).await? => {
                    return self.0.write(DeleteFile(file.key())).await.map(|_| None);
                }
                None => {}
            }
            fault_of(&to, file).await
        };
        self.for_each(copy).await
    }

    async fn for_each(&self, visit: impl AsyncFn(&File) -> Result<Option<String>>) -> Result<Vec<String>> {
        let (mut faults, mut after) = (Vec::new(), String::new());
        loop {
            let page = self.page(&after).await?;
            let Some((last, _)) = page.last() else { return Ok(faults) };
            let mut visits = stream::iter(&page).map(|(_, file)| visit(file)).buffered(FILES_AT_ONCE);
            while let Some(fault) = visits.try_next().await? {
                faults.extend(fault);
            }
            after.clone_from(last);
        }
    }

    async fn page(&self, after: &str) -> Result<Vec<(String, File)>> {
        FILES.page(&mut *self.0.raw_snapshot().await?, after, FILES_PER_READ).await
    }

    async fn has(&self, file: &File) -> Result<bool> {
        Ok(self.0.get(&FILES, &file.key()).await?.is_some())
    }
}

async fn fault_of(storage: &ObjectStorage, file: &File) -> Result<Option<String>> {
    let Some(mut bytes) = storage.read(&file.key(), None).await? else {
        return Ok(Some(format!("the file {} is missing", file.key())));
    };
    let mut hash = Sha256::new();
    while let Some(piece) = bytes.try_next().await.map_err(Error::internal)? {
        hash.update(piece);
    }
    Ok((HEXLOWER.encode(&hash.finalize()) != file.sha256)
        .then(|| format!("the file {} does not have its SHA-256", file.key())))
}
