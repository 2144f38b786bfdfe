//! Keeps whole folders, such as backups, in a bucket.

use std::{
    io,
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use futures_util::{StreamExt, TryStreamExt};
use sha2::{Digest, Sha256};
use tokio::{fs, io::AsyncWriteExt};
use tokio_util::io::ReaderStream;

use super::{
    object_storage::{ByteStream, ObjectStorage, failure},
    object_writer::ObjectWriter,
};
use crate::base::{Error, FileLocation, Result};

const READ_BYTES: usize = 1 << 20;

/// Folders below one place, each under a name.
pub struct FolderArchive(ObjectStorage);

impl FolderArchive {
    /// Calls nothing yet.
    pub fn open(location: &FileLocation) -> Result<Self> {
        ObjectStorage::open(location).map(Self)
    }

    /// In byte order.
    pub async fn names(&self) -> Result<Vec<String>> {
        let listing = self.0.objects.list_with_delimiter(None).await.map_err(failure)?;
        let mut names = Vec::from_iter(listing.common_prefixes.iter().map(ToString::to_string));
        names.sort();
        Ok(names)
    }

    /// Whether the folder `name` has this file.
    pub async fn has(&self, name: &str, file: &str) -> Result<bool> {
        Ok(self.0.read(&format!("{name}/{file}"), None).await?.is_some())
    }

    /// Copies a folder, and reads each file back. The file `last` comes after all others, and so shows that those are there.
    pub async fn upload(&self, folder: &Path, name: &str, last: &str) -> Result<()> {
        let mut paths = files_below(folder).await.map_err(Error::internal)?;
        paths.sort_by_key(|path| *path == folder.join(last));
        for path in paths {
            let key = format!("{name}/{}", path.strip_prefix(folder).map_err(Error::internal)?.display());
            let mut writer = ObjectWriter::new(&self.0, &key);
            let mut pieces = ReaderStream::with_capacity(
                fs::File::open(&path).await.map_err(Error::internal)?,
                READ_BYTES,
            );
            while let Some(piece) = pieces.try_next().await.map_err(Error::internal)? {
                writer.write(&piece).await?;
            }
            let written = writer.sha256();
            writer.finish().await?;
            let hash = self
                .read(&key)
                .await?
                .try_fold(Sha256::new(), async |hash, piece| Ok(hash.chain_update(piece)));
            if HEXLOWER.encode(&hash.await.map_err(Error::internal)?.finalize()) != written {
                return Err(Error::internal(format!("{key} differs from what was written")));
            }
        }
        Ok(())
    }

    /// Copies all that the place holds into a folder.
    pub async fn download(&self, folder: &Path) -> Result<()> {
        for key in self.keys("").await? {
            let (path, mut pieces) = (folder.join(&key), self.read(&key).await?);
            let write = async {
                fs::create_dir_all(path.parent().unwrap_or(folder)).await?;
                let mut file = fs::File::create(&path).await?;
                while let Some(piece) = pieces.try_next().await? {
                    file.write_all(&piece).await?;
                }
                file.flush().await
            };
            write.await.map_err(Error::internal)?;
        }
        Ok(())
    }

    /// Removes a folder, starting with the file `first`.
    pub async fn remove(&self, name: &str, first: &str) -> Result<()> {
        self.0.delete(&format!("{name}/{first}")).await?;
        for key in self.keys(name).await? {
            self.0.delete(&key).await?;
        }
        Ok(())
    }

    /// The library refuses a key with `..` in it.
    async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let objects = self.0.objects.list(Some(&prefix.into()));
        objects.map(|object| object.map(|it| it.location.to_string()).map_err(failure)).try_collect().await
    }

    async fn read(&self, key: &str) -> Result<ByteStream> {
        self.0.read(key, None).await?.ok_or_else(|| Error::internal(format!("{key} is missing")))
    }
}

async fn files_below(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut folders) = (Vec::new(), vec![folder.to_owned()]);
    while let Some(folder) = folders.pop() {
        let mut entries = fs::read_dir(folder).await?;
        while let Some(entry) = entries.next_entry().await? {
            if entry.file_type().await?.is_dir() { &mut folders } else { &mut files }.push(entry.path());
        }
    }
    Ok(files)
}
