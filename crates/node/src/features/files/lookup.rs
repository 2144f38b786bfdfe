//! Finding files for the operator, whether or not they are served.

use precast_protocol::{Resource, Uri};
use uuid::Uuid;

use super::{
    backup::FileInventory,
    catalog::{FILES, File, copies_of},
    object_storage::{ByteStream, ObjectStorage},
    usage::USAGE,
};
use crate::base::{Error, FileLocation, Result};

impl FileInventory {
    /// The blob's URI for a file's URL, also behind the picture proxy, or for that URI itself. `None` if the text is neither.
    pub(crate) async fn blob_named_by(&self, text: &str) -> Result<Option<Uri>> {
        let mut snapshot = self.0.raw_snapshot().await?;
        let file = match (text.parse::<Uri>(), text.rsplit_once("/api/v2/files/")) {
            (Ok(Uri { owner, resource: Resource::Blob(sha256), .. }), _) => {
                copies_of(&mut *snapshot, &owner.to_string(), &sha256).await?.pop()
            }
            (Err(_), Some((_, path))) => {
                let (owner, name) = path.split_once('/').unwrap_or_default();
                match name.split(['.', '?', '#']).next().unwrap_or_default().parse::<Uuid>() {
                    Ok(id) if owner.len() < 64 => FILES.get(&mut *snapshot, &format!("{owner}/{id}")).await?,
                    _ => None,
                }
            }
            _ => return Ok(None),
        };
        let file = file.ok_or_else(|| Error::NotFound(format!("this server has no file at {text}")))?;
        Ok(Some(file.blob_uri().parse()?))
    }

    /// What each of these users' files take.
    pub(crate) async fn bytes_of(&self, ccids: &[String]) -> Result<Vec<u64>> {
        let rows = USAGE.get_all(&mut *self.0.raw_snapshot().await?, ccids).await?;
        Ok(rows.into_iter().map(|row| row.map_or(0, |row| row.stored_bytes)).collect())
    }

    /// What all files take. It reads a row for each user who has any.
    pub(crate) async fn total_bytes(&self) -> Result<u64> {
        let mut total = 0;
        self.0.for_each_row(&USAGE, "", |_, row| total += row.stored_bytes).await.map(|()| total)
    }

    /// All of one user's files, oldest first.
    pub async fn files_of(&self, ccid: &str) -> Result<Vec<File>> {
        let mut files = Vec::new();
        self.0.for_each_row(&FILES, &format!("{ccid}/"), |_, file| files.push(file)).await.map(|()| files)
    }

    /// The bytes of one of those.
    pub async fn read(location: &FileLocation, file: &File) -> Result<ByteStream> {
        let bytes = ObjectStorage::open(location)?.read(&file.key(), None).await?;
        bytes.ok_or_else(|| Error::NotFound(format!("{location} lacks the file {}", file.key())))
    }
}
