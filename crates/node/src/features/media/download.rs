//! Fetches from any host, within ceilings on time, on requests at once and on the memory of all downloads together.

use std::{sync::Arc, time::Duration};

use reqwest::{Response, StatusCode, header::CONTENT_TYPE};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, timeout},
};
use url::Url;

use crate::{
    base::{Error, InProgress, Result},
    remote::{Failure, Outbound},
};

/// The official app waits ten seconds for a summary.
const TIMEOUT: Duration = Duration::from_secs(8);
/// For memory, or for a turn to be converted.
pub(super) const MAX_WAIT: Duration = Duration::from_secs(20);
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
        let downloaded = self.read(url, max_bytes).await;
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
        let began = Instant::now();
        let opened = timeout(TIMEOUT, self.outbound.open_media(url.clone())).await;
        let (url, response) = opened.or(Err(Failure::Unreachable))??;
        let time_left = TIMEOUT.saturating_sub(began.elapsed());

        // A page of large photos has to take turns. Waiting with a part of the bytes in memory could be a deadlock.
        let declared = response.content_length().unwrap_or(0).min(max_bytes as u64);
        let memory = timeout(MAX_WAIT, self.memory.clone().acquire_many_owned(declared as u32)).await;
        let memory = memory.ok().and_then(std::result::Result::ok).ok_or(Failure::Busy)?;

        let mime = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.parse().ok());
        let download =
            Download { url, mime, bytes: Vec::with_capacity(declared as usize), is_whole: true, memory };
        timeout(time_left, self.read_body(response, download, max_bytes))
            .await
            .or(Err(Failure::Unreachable))?
    }

    async fn read_body(
        &self,
        mut response: Response,
        mut download: Download,
        max_bytes: usize,
    ) -> std::result::Result<Download, Failure> {
        while download.is_whole
            && let Some(chunk) = response.chunk().await?
        {
            let kept = &chunk[..chunk.len().min(max_bytes - download.bytes.len())];
            let undeclared =
                (download.bytes.len() + kept.len()).saturating_sub(download.memory.num_permits());
            let more = self.memory.clone().try_acquire_many_owned(undeclared as u32);
            download.memory.merge(more.or(Err(Failure::Busy))?);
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
