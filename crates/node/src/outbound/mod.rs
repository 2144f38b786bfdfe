//! The one way out to other hosts. Strangers choose the URLs, so every hop is checked (CIP-12 §8).

mod guard;

use std::{collections::HashMap, sync::OnceLock, time::Duration};

use precast_protocol::Host;
use reqwest::{Client, ClientBuilder, Response, StatusCode, header::LOCATION, redirect};
use tokio::sync::Semaphore;
use url::{Position, Url};

/// Well inside the ten seconds that the official client waits for us.
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 5;
/// Keeps requests from using up the process's file descriptors.
const MAX_REQUESTS_AT_ONCE: usize = 256;

/// An HTTP client that speaks only https, and only to public addresses, unless the operator gave a route.
pub struct Outbound {
    routes: HashMap<Host, Url>,
    is_offline: bool,
    slots: Semaphore,
    /// Built on first use, since that reads the system's certificates.
    guarded: OnceLock<reqwest::Result<Client>>,
    routed: OnceLock<reqwest::Result<Client>>,
}

/// Why a fetch gave nothing. Clients see these words, so they tell nothing about our network.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("this server is offline")]
    Offline,
    #[error("too many requests to other hosts are under way")]
    Busy,
    #[error("only https URLs on public addresses are fetched")]
    Forbidden,
    #[error("no connection, or no answer in time")]
    Unreachable,
    #[error("it answered {0}")]
    Status(StatusCode),
    #[error("it redirects more than {MAX_REDIRECTS} times")]
    Redirects,
    #[error("its answer is over {0} bytes")]
    TooLarge(usize),
    #[error("its answer is not UTF-8")]
    NotText,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        tracing::debug!(?error, "outbound request failed");
        Self::Unreachable
    }
}

impl Outbound {
    /// Calls for a host in `routes` go to its URL instead. When offline, nothing else is called or looked up.
    pub fn new(routes: HashMap<Host, Url>, is_offline: bool) -> Self {
        let slots = Semaphore::new(MAX_REQUESTS_AT_ONCE);
        Self { routes, is_offline, slots, guarded: OnceLock::new(), routed: OnceLock::new() }
    }

    /// The text of a 200 answer of at most `max_bytes`.
    pub(crate) async fn get(&self, url: &str, max_bytes: usize) -> Result<String, Failure> {
        let url = Url::parse(url).map_err(|_| Failure::Forbidden)?;
        let _slot = self.slots.try_acquire().map_err(|_| Failure::Busy)?;
        let fetch = async { read(self.follow(url).await?, max_bytes).await };
        tokio::time::timeout(TIMEOUT, fetch).await.map_err(|_| Failure::Unreachable)?
    }

    async fn follow(&self, mut url: Url) -> Result<Response, Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let (client, target) = self.direct(&url)?;
            let response = client.get(target).send().await?;
            let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            match (response.status(), location) {
                (StatusCode::OK, _) => return Ok(response),
                (status, Some(location)) if status.is_redirection() => {
                    url = url.join(location).map_err(|_| Failure::Forbidden)?;
                }
                (status, _) => return Err(Failure::Status(status)),
            }
        }
        Err(Failure::Redirects)
    }

    /// The client to use for one hop, and the URL to give it.
    fn direct(&self, url: &Url) -> Result<(&Client, String), Failure> {
        if url.scheme() != "https" {
            return Err(Failure::Forbidden);
        }
        let host = url[Position::BeforeHost..Position::AfterPort].parse::<Host>();
        if let Some(route) = host.ok().and_then(|host| self.routes.get(&host)) {
            let target = format!("{}{}", route.as_str().trim_end_matches('/'), &url[Position::BeforePath..]);
            return Ok((client(&self.routed, |builder| builder)?, target));
        }
        if self.is_offline {
            return Err(Failure::Offline);
        }
        if guard::names_private_address(url) {
            return Err(Failure::Forbidden);
        }
        Ok((client(&self.guarded, |builder| builder.dns_resolver(guard::PublicOnly))?, url.to_string()))
    }
}

fn client(
    cell: &OnceLock<reqwest::Result<Client>>,
    adjust: fn(ClientBuilder) -> ClientBuilder,
) -> Result<&Client, Failure> {
    let build = || {
        // A proxy would resolve names itself, past the guard.
        let builder =
            Client::builder().no_proxy().redirect(redirect::Policy::none()).pool_max_idle_per_host(8);
        let builder = builder.user_agent(concat!("precast/", env!("CARGO_PKG_VERSION")));
        adjust(builder).build().inspect_err(|error| tracing::error!(?error, "no outbound client"))
    };
    cell.get_or_init(build).as_ref().map_err(|_| Failure::Unreachable)
}

async fn read(mut response: Response, max_bytes: usize) -> Result<String, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Failure::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    String::from_utf8(body).map_err(|_| Failure::NotText)
}

#[cfg(test)]
mod tests;
