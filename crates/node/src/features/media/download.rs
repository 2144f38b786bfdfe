//! Fetches from any host, within ceilings on time, on requests at once and on the memory of all downloads together.

use std::{sync::Arc, time::Duration};

use reqwest::{StatusCode, header::CONTENT_TYPE};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use url::Url;

use crate::{
    base::{Error, InProgress, Result},
    remote::{Failure, Outbound},
};

/// The official app waits ten seconds for a summary.
const TIMEOUT: Duration = Duration::from_secs(8);
const MAX_URL_BYTES: usize = 8192;
/// A page of a timeline can have a hundred emoji from one host.
const MAX_DOWNLOADS_FROM_ONE: usize = 128;
const MAX_DOWNLOADS: usize = 512;

pub(super) struct Downloader {
    outbound: Arc<Outbound>,
    /// By host.
    downloads: Arc<InProgress>,
    /// A permit for each byte.
    pub(super) memory: Arc<Semaphore>,
}

pub(super) struct Download {
    /// After redirects.
    pub(super) url: Url,
    pub(super) mime: Option<mime::Mime>,
    pub(super) bytes: Vec<u8>,
    /// False if it has been cut off at the ceiling.
    pub(super) is_whole: bool,
    pub(super) memory: OwnedSemaphorePermit,
}

impl Downloader {
    pub(super) fn new(outbound: Arc<Outbound>, memory_bytes: usize) -> Self {
        Self { outbound, downloads: Arc::default(), memory: Semaphore::new(memory_bytes).into() }
    }

    pub(super) async fn get(&self, url: &Url, max_bytes: usize) -> Result<Download> {
        let host = url.host_str().unwrap_or_default();
        let _place = self.downloads.enter(host, MAX_DOWNLOADS_FROM_ONE, MAX_DOWNLOADS).ok_or_else(busy)?;
        let downloaded = tokio::time::timeout(TIMEOUT, self.read(url, max_bytes))
            .await
            .unwrap_or(Err(Failure::Unreachable));
        // Another host's failure is never passed on as a 5xx, on which the official app marks us as offline.
        downloaded.map_err(|failure| match failure {
            Failure::Busy => busy(),
            Failure::Forbidden => Error::Refused(format!("{host}: only public addresses are fetched")),
            Failure::Status(StatusCode::NOT_FOUND | StatusCode::GONE) => {
                Error::NotFound(format!("{host}: {failure}"))
            }
            _ => Error::invalid(host, failure),
        })
    }

    async fn read(&self, url: &Url, max_bytes: usize) -> std::result::Result<Download, Failure> {
        let take_memory =
            |bytes: usize| self.memory.clone().try_acquire_many_owned(bytes as u32).or(Err(Failure::Busy));
        let (url, mut response) = self.outbound.open_media(url.clone()).await?;
        let mime = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
        let mut download = Download { url, mime, bytes: Vec::new(), is_whole: true, memory: take_memory(0)? };
        while download.is_whole
            && let Some(chunk) = response.chunk().await?
        {
            let kept = &chunk[..chunk.len().min(max_bytes - download.bytes.len())];
            download.memory.merge(take_memory(kept.len())?);
            download.bytes.extend_from_slice(kept);
            download.is_whole = kept.len() == chunk.len();
        }
        Ok(download)
    }
}

pub(super) fn parse_url(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && text.len() <= MAX_URL_BYTES);
    let mut url = url.ok_or_else(|| {
        Error::invalid("url", format!("must be an http or https URL of at most {MAX_URL_BYTES} bytes"))
    })?;
    url.set_fragment(None);
    Ok(url)
}

pub(super) fn busy() -> Error {
    Error::Limited("this server is fetching or converting too much just now".into(), Duration::from_secs(1))
}
