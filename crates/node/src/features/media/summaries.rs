//! The cards that the official app shows for links.

use std::{sync::Arc, time::Duration};

use moka::future::Cache;
use precast_protocol::Time;
use serde::Serialize;
use tokio::sync::Semaphore;
use url::Url;

use super::{
    download::{Download, Downloader, parse_url},
    html::read_page,
};
use crate::{
    base::{Error, Result},
    engine::Database,
};

const MAX_PAGE_BYTES: usize = 2 << 20;
/// For all pages that are being fetched, or wait to be parsed.
const MEMORY_BYTES: usize = 32 << 20;
const MAX_TEXT_CHARS: usize = 500;
const MAX_URL_BYTES: usize = 4096;
const CACHE_BYTES: u64 = 16 << 20;
const LIFETIME: Duration = Duration::from_hours(24);
const FAILURE_KNOWN_FOR: Duration = Duration::from_mins(10);

/// What a link's card shows. All of it is plain text, chosen by whoever has the page.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    title: String,
    icon: String,
    description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    thumbnail: Option<String>,
}

/// Makes and caches summaries.
pub struct Summaries {
    database: Database,
    downloader: Downloader,
    /// One page is parsed at a time.
    parser: Arc<Semaphore>,
    /// Each with when it expires.
    cache: Cache<Url, (Summary, Time)>,
}

impl Summaries {
    pub(crate) fn new(database: Database) -> Self {
        let weigh = |url: &Url, (it, _): &(Summary, Time)| {
            (512 + url.as_str().len()
                + it.title.len()
                + it.icon.len()
                + it.description.len()
                + it.thumbnail.as_ref().map_or(0, String::len)) as u32
        };
        Self {
            downloader: Downloader::new(database.remote.outbound.clone(), MEMORY_BYTES),
            parser: Semaphore::new(1).into(),
            cache: Cache::builder().max_capacity(CACHE_BYTES).weigher(weigh).build(),
            database,
        }
    }

    /// A page that cannot be fetched gets a summary that says so.
    pub async fn get(&self, url: &str) -> Result<Summary> {
        let (url, now) = (parse_url(url)?, self.database.now());
        if self.cache.get(&url).await.is_some_and(|(_, expires_at)| expires_at <= now) {
            self.cache.invalidate(&url).await;
        }
        let fetch = async {
            let page = match self.downloader.get(&url, MAX_PAGE_BYTES).await {
                Ok(page) => page,
                Err(busy @ Error::Limited(..)) => return Err(busy),
                Err(error) => {
                    tracing::debug!(reason = ?error.to_string(), "page not fetched");
                    let (title, description) =
                        (url.host_str().unwrap_or_default().into(), "Could not fetch the page".into());
                    return Ok((
                        Summary { title, description, ..Summary::default() },
                        now + FAILURE_KNOWN_FOR,
                    ));
                }
            };
            let turn = self.parser.clone().acquire_owned().await;
            let summary = tokio::task::spawn_blocking(move || (summarize(&page), turn).0).await;
            Ok((summary.map_err(Error::internal)?, now + LIFETIME))
        };
        Ok(self.cache.try_get_with_by_ref(&url, fetch).await.map_err(Arc::unwrap_or_clone)?.0)
    }
}

fn summarize(page: &Download) -> Summary {
    let is_html = page.mime.as_ref().is_none_or(|mime| matches!(mime.subtype().as_str(), "html" | "xhtml"));
    let charset = page.mime.as_ref().and_then(|mime| mime.get_param(mime::CHARSET));
    let facts =
        if is_html { read_page(&page.bytes, charset.map(|name| name.as_str())) } else { Default::default() };

    let text = |names: [&str; 2]| {
        let text = names.iter().find_map(|name| facts.get(name)).map_or("", String::as_str);
        text.split_ascii_whitespace()
            .flat_map(|word| " ".chars().chain(word.chars()))
            .skip(1)
            .take(MAX_TEXT_CHARS)
            .collect()
    };
    let base =
        facts.get("base").and_then(|base| page.url.join(base).ok()).unwrap_or_else(|| page.url.clone());
    let picture = |name: &str| {
        let url = base.join(facts.get(name)?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(String::from).filter(|url| url.len() <= MAX_URL_BYTES)
    };
    let is_large =
        facts.get("twitter:card").is_some_and(|card| card.eq_ignore_ascii_case("summary_large_image"));
    let (thumbnail, small) = if is_large { (picture("og:image"), None) } else { (None, picture("og:image")) };
    Summary {
        title: text(["og:title", "title"]),
        icon: small.or_else(|| picture("icon")).unwrap_or_default(),
        description: text(["og:description", "description"]),
        thumbnail,
    }
}
