//! Gives a picture from the cache, or has it read and converted once for all who want it.

use std::{num::NonZero, sync::Arc, time::Duration};

use bytes::Bytes;
use moka::future::Cache;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    convert::{Picture, Resize, convert},
    download::{Downloader, MAX_WAIT, busy, parse_url},
    picture_cache::{CacheKey, PictureCache},
};
use crate::{
    base::{Error, MediaSettings, Result},
    engine::Database,
};

/// The largest picture that is read.
pub const MAX_PICTURE_BYTES: usize = 32 << 20;
/// For all pictures that are being fetched, or wait to be converted.
const MEMORY_BYTES: usize = 128 << 20;
/// Each may hold a few hundred MiB.
const MAX_CONVERSIONS: usize = 4;
const FAILURE_KNOWN_FOR: Duration = Duration::from_mins(1);
const MAX_FAILURES_KNOWN: u64 = 10_000;

/// The picture proxy.
pub struct Pictures {
    database: Database,
    downloader: Downloader,
    cache: Arc<PictureCache>,
    conversions: Arc<Semaphore>,
    /// A success never enters this. It only makes requests for one picture wait for each other.
    failures: Cache<CacheKey, Error>,
}

/// A picture as it was read, with the memory that it takes.
type Original = (Bytes, Option<mime::Mime>, OwnedSemaphorePermit);

impl Pictures {
    pub(crate) fn open(database: Database, settings: &MediaSettings) -> Result<Self> {
        let cache = PictureCache::open(settings);
        let cache = cache.map_err(|error| {
            Error::Invalid(format!("cannot use {}: {error}", settings.cache_folder.display()))
        })?;
        // Half of the cores stay free for other requests.
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        Ok(Self {
            downloader: Downloader::new(database.remote.outbound.clone(), MEMORY_BYTES),
            cache: cache.into(),
            conversions: Semaphore::new((cores / 2).clamp(1, MAX_CONVERSIONS)).into(),
            failures: Cache::builder()
                .max_capacity(MAX_FAILURES_KNOWN)
                .time_to_live(FAILURE_KNOWN_FOR)
                .build(),
            database,
        })
    }

    /// The picture at a URL on another host.
    pub async fn fetch(&self, url: &str, resize: Resize) -> Result<Picture> {
        let download = async {
            let download = self.downloader.get(&parse_url(url)?, MAX_PICTURE_BYTES).await?;
            match download.is_whole {
                true => Ok((download.bytes.into(), download.mime, download.memory)),
                false => Err(Error::TooLarge(format!("the picture has more than {MAX_PICTURE_BYTES} bytes"))),
            }
        };
        self.cached(PictureCache::key([&resize.name(), url]), download, resize).await
    }

    /// A picture of our own, of at most [`MAX_PICTURE_BYTES`]. `read` is run only if its id is not in the cache.
    pub async fn convert(
        &self,
        id: &str,
        mime: &str,
        size: usize,
        read: impl Future<Output = Result<Bytes>>,
        resize: Resize,
    ) -> Result<Picture> {
        let read = async {
            let memory =
                timeout(MAX_WAIT, self.downloader.memory.clone().acquire_many_owned(size as u32)).await;
            let memory = memory.map_err(|_| busy())?.map_err(Error::internal)?;
            Ok((read.await?, mime.parse().ok(), memory))
        };
        self.cached(PictureCache::key([id, &resize.name()]), read, resize).await
    }

    async fn cached(
        &self,
        key: CacheKey,
        read: impl Future<Output = Result<Original>>,
        resize: Resize,
    ) -> Result<Picture> {
        if let Some(picture) = self.cache.get(&key, self.database.now()).await {
            return Ok(picture);
        }
        let make = async {
            match async { self.make(key, read.await?, resize).await }.await {
                Err(
                    error @ (Error::Invalid(_) | Error::Refused(_) | Error::NotFound(_) | Error::TooLarge(_)),
                ) => Ok(error),
                passing => Err(passing),
            }
        };
        Box::pin(self.failures.try_get_with(key, make)).await.map_or_else(Arc::unwrap_or_clone, Err)
    }

    async fn make(&self, key: CacheKey, (bytes, mime, memory): Original, resize: Resize) -> Result<Picture> {
        let turn = timeout(MAX_WAIT, self.conversions.clone().acquire_owned()).await.map_err(|_| busy())?;
        let (cache, now) = (self.cache.clone(), self.database.now());
        let work = move || {
            // The thread goes on even if the client has left.
            let _held = (turn, memory);
            convert(bytes, mime.as_ref(), resize).inspect(|picture| cache.put(key, picture, now))
        };
        tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
    }
}
