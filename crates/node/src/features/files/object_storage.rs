//! The bytes of files, in a folder or an S3 bucket.

use std::{
    fs::DirBuilder,
    io::{self, ErrorKind, SeekFrom},
    ops::Range,
    os::unix::fs::DirBuilderExt,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream::BoxStream};
use object_store::{
    ClientConfigKey, GetOptions, GetResultPayload, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    local::LocalFileSystem,
    prefix::PrefixStore,
};
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use tokio_util::io::ReaderStream;
use uuid::Uuid;

use crate::base::{Error, FileLocation, Result};

/// In a folder, uploads are written here first, so that what a kill leaves behind can be found.
pub(super) const INCOMING: &str = "incoming";
const READ_BYTES: usize = 128 << 10;

/// The bytes of a file, piece by piece.
pub type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// Clones share it.
#[derive(Clone)]
pub(super) struct ObjectStorage {
    pub(super) objects: Arc<dyn ObjectStore>,
    /// `None` for a bucket.
    pub(super) folder: Option<PathBuf>,
}

impl ObjectStorage {
    /// A folder is made if there is none. A bucket is not called yet.
    pub(super) fn open(location: &FileLocation) -> Result<Self> {
        let failure = |problem: &dyn std::fmt::Display| {
            Error::Invalid(format!("files: cannot use {location}: {problem}"))
        };
        match location {
            FileLocation::Folder(folder) => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(folder)
                    .map_err(|error| failure(&error))?;
                let objects = LocalFileSystem::new_with_prefix(folder).map_err(|error| failure(&error))?;
                Ok(Self { objects: Arc::new(objects.with_fsync(true)), folder: Some(folder.clone()) })
            }
            FileLocation::Bucket { name, prefix } => {
                let builder = bucket_builder(name);
                check_endpoint(&builder).map_err(|problem| failure(&problem))?;
                let bucket = builder.build().map_err(|error| failure(&error))?;
                Ok(Self { objects: Arc::new(PrefixStore::new(bucket, prefix.as_str())), folder: None })
            }
        }
    }

    /// All of it without a range. `None` if there is no such object.
    pub(super) async fn read(&self, key: &str, range: Option<Range<u64>>) -> Result<Option<ByteStream>> {
        let found = match self.objects.get_opts(&key.into(), GetOptions::new().with_range(range)).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            found => found.map_err(failure)?,
        };
        Ok(Some(match found.payload {
            GetResultPayload::Stream(stream) => stream.map_err(io::Error::other).boxed(),
            // The library's own stream goes to another thread for each 8 KiB.
            GetResultPayload::File(file, _) => {
                let mut file = tokio::fs::File::from_std(file);
                file.seek(SeekFrom::Start(found.range.start)).await.map_err(Error::internal)?;
                ReaderStream::with_capacity(file.take(found.range.end - found.range.start), READ_BYTES)
                    .boxed()
            }
        }))
    }

    /// All of an object in a folder, with one trip to another thread where [`Self::read`] takes four. That one says what is
    /// wrong if this gives `None`.
    pub(super) async fn read_local(&self, key: &str) -> Option<Bytes> {
        tokio::fs::read(self.folder.as_ref()?.join(key)).await.ok().map(Bytes::from)
    }

    /// Succeeds also if there is no such object.
    pub(super) async fn delete(&self, key: &str) -> Result<()> {
        match self.objects.delete(&key.into()).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failure(error)),
        }
    }

    /// Removes the unfinished uploads that nothing has been written to for this long.
    pub(super) async fn remove_unfinished(&self, idle_for: Duration) -> io::Result<()> {
        let Some(incoming) =
            self.folder.as_ref().map(|folder| folder.join(INCOMING)).filter(|it| it.exists())
        else {
            return Ok(());
        };
        let mut entries = tokio::fs::read_dir(incoming).await?;
        while let Some(entry) = entries.next_entry().await? {
            // The folder may be one that the operator has used for something else. The library adds a suffix after a #.
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.split('#').next().is_none_or(|id| id.parse::<Uuid>().is_err()) {
                continue;
            }
            let remove = async {
                let is_idle = entry.metadata().await?.modified()?.elapsed().unwrap_or_default() >= idle_for;
                if is_idle { tokio::fs::remove_file(entry.path()).await } else { Ok(()) }
            };
            // It may have been finished meanwhile.
            remove
                .await
                .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}

fn bucket_builder(name: &str) -> AmazonS3Builder {
    let client = AmazonS3ConfigKey::Client;
    // A client waits for the answer, so the usual three minutes are too long.
    let retries =
        RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..RetryConfig::default() };
    AmazonS3Builder::from_env()
        .with_bucket_name(name)
        .with_retry(retries)
        // A download lasts as long as our own client takes for it.
        .with_config(client(ClientConfigKey::Timeout), "24h")
        .with_config(client(ClientConfigKey::ReadTimeout), "90s")
}

/// The library finds these mistakes only at its first request, and does not name them.
fn check_endpoint(builder: &AmazonS3Builder) -> std::result::Result<(), &'static str> {
    let Some(endpoint) = builder.get_config_value(&AmazonS3ConfigKey::Endpoint) else { return Ok(()) };
    let allows_http = builder.get_config_value(&AmazonS3ConfigKey::Client(ClientConfigKey::AllowHttp));
    match endpoint.to_ascii_lowercase().split_once("://") {
        Some(("http", _)) if allows_http.as_deref() == Some("false") => {
            Err("a plain http AWS_ENDPOINT needs AWS_ALLOW_HTTP=true")
        }
        Some(("http" | "https", _)) => Ok(()),
        _ => Err("AWS_ENDPOINT has to start with https:// or http://"),
    }
}

/// Never [`Error::StoreAway`]: on a 503 the official client would mark the whole server as offline.
pub(super) fn failure(error: object_store::Error) -> Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let mut kinds = causes.filter_map(|cause| cause.downcast_ref::<io::Error>().map(io::Error::kind));
    let text = format!("file storage: {error}").into();
    match kinds.any(|kind| {
        matches!(kind, ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge)
    }) {
        true => Error::StoreFull(text),
        false => Error::Internal(text),
    }
}
