//! Finding files, and reading them.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::TryStreamExt;
use moka::future::Cache;
use precast_protocol::Ccid;
use uuid::Uuid;

use super::{
    catalog::{self, FILES, File, FileCursor, FilePage},
    object_storage::{ByteStream, ObjectStorage},
    usage::{Allowance, Usage, quota_bytes},
};
use crate::{
    access::Requester,
    base::{Error, FileSettings, InProgress, Result},
    engine::{Database, Read, View},
};

/// Small files that are asked for often, such as avatars, are kept in memory.
const CACHE_BYTES: u64 = 16 << 20;
const MAX_CACHED_FILE_BYTES: u64 = 256 << 10;

/// Users' files. Clones share it.
#[derive(Clone)]
pub struct Files {
    pub(super) database: Database,
    pub(super) storage: ObjectStorage,
    pub(super) max_file_bytes: u64,
    /// By owner.
    pub(super) uploads: Arc<InProgress>,
    /// A file never changes, and its row is read before this.
    cache: Cache<Uuid, Bytes>,
}

impl Files {
    pub(crate) fn open(database: Database, settings: &FileSettings) -> Result<Self> {
        let cache = Cache::builder()
            .max_capacity(CACHE_BYTES)
            .weigher(|_, bytes: &Bytes| 256 + bytes.len() as u32)
            .build();
        let storage = ObjectStorage::open(&settings.location)?;
        Ok(Self {
            database,
            storage,
            max_file_bytes: settings.max_file_bytes,
            uploads: Arc::default(),
            cache,
        })
    }

    /// The file with this owner and id, if it is served. Anyone who knows those may read it.
    pub async fn get(&self, owner: &str, id: &str) -> Result<File> {
        self.database
            .read(Find::ById(owner, id.parse().map_err(|_| not_found())?))
            .await?
            .ok_or_else(not_found)
    }

    /// One of the requester's own files, even if it is not served.
    pub async fn own(&self, requester: &Requester, id: &str) -> Result<File> {
        let key = format!("{}/{}", requester.ccid()?, id.parse::<Uuid>().map_err(|_| not_found())?);
        self.database.get(&FILES, &key).await?.ok_or_else(not_found)
    }

    /// A file with this hash, of one owner or of any.
    pub async fn with_hash(&self, sha256: &str, owner: Option<&str>) -> Result<File> {
        self.database.read(Find::ByHash(sha256, owner)).await?.ok_or_else(not_found)
    }

    /// The requester's files, from a cursor towards the newer ones, or else towards the older ones.
    pub async fn list(
        &self,
        requester: &Requester,
        after: Option<FileCursor>,
        before: Option<FileCursor>,
        limit: usize,
    ) -> Result<FilePage> {
        let (owner, mut snapshot) = (requester.ccid()?, self.database.raw_snapshot().await?);
        match (after, before) {
            (Some(_), Some(_)) => Err(Error::Invalid("give only one of after and before".into())),
            (Some(after), None) => catalog::newer(&mut *snapshot, owner, after, limit).await,
            (None, before) => catalog::older(&mut *snapshot, owner, before, limit).await,
        }
    }

    /// What the requester's files take.
    pub async fn usage(&self, requester: &Requester) -> Result<Usage> {
        self.database.read(ReadUsage(requester.ccid()?)).await
    }

    /// Whether [`Self::read_whole`] has it in memory, once it has been read.
    pub fn is_small(file: &File) -> bool {
        file.size <= MAX_CACHED_FILE_BYTES
    }

    /// All its bytes at once. The caller has to bound its size.
    pub async fn read_whole(&self, file: &File) -> Result<Bytes> {
        if let Some(bytes) = self.cache.get(&file.id).await {
            return Ok(bytes);
        }
        let read = async {
            if let Some(bytes) =
                self.storage.read_local(&file.key()).await.filter(|it| it.len() as u64 == file.size)
            {
                return Ok(bytes);
            }
            let (mut stream, mut bytes) =
                (self.read(file, 0..file.size).await?, Vec::with_capacity(file.size as usize));
            while let Some(piece) = stream.try_next().await.map_err(Error::internal)? {
                bytes.extend_from_slice(&piece);
            }
            if bytes.len() as u64 == file.size {
                Ok(Bytes::from(bytes))
            } else {
                Err(Error::internal(format!("the file {} has been cut short", file.key())))
            }
        };
        let bytes = Box::pin(read).await?;
        if Self::is_small(file) {
            self.cache.insert(file.id, bytes.clone()).await;
        }
        Ok(bytes)
    }

    /// Some of its bytes, piece by piece.
    pub async fn read(&self, file: &File, range: Range<u64>) -> Result<ByteStream> {
        if let Some(stream) = self.storage.read(&file.key(), Some(range)).await? {
            return Ok(stream);
        }
        // It may have been deleted just now.
        self.get(&file.owner, &file.id.to_string()).await?;
        Err(Error::internal(format!(
            "the bytes of the file {} are missing; is `files` set right?",
            file.key()
        )))
    }
}

pub(super) fn not_found() -> Error {
    Error::NotFound("file not found".into())
}

enum Find<'a> {
    ById(&'a str, Uuid),
    ByHash(&'a str, Option<&'a str>),
}

impl Read for Find<'_> {
    type Answer = Option<File>;

    async fn run(&self, mut view: View<'_>) -> Result<Option<File>> {
        match *self {
            Self::ByHash(sha256, owner) => catalog::with_hash(&mut view, sha256, owner).await,
            Self::ById(owner, _) if owner.parse::<Ccid>().is_err() => Ok(None),
            Self::ById(owner, id) => match FILES.get(&mut *view.snapshot, &format!("{owner}/{id}")).await? {
                Some(file) if catalog::is_served(&mut view, &file).await? => Ok(Some(file)),
                _ => Ok(None),
            },
        }
    }
}

struct ReadUsage<'a>(&'a str);

impl Read for ReadUsage<'_> {
    type Answer = Usage;

    async fn run(&self, mut view: View<'_>) -> Result<Usage> {
        Ok(Allowance::read(&mut view, self.0).await?.usage(quota_bytes(&mut view, self.0).await?))
    }
}
