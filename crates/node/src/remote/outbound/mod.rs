//! The one way out to other hosts. Strangers choose the URLs, so every hop is checked (CIP-12 §8).

mod dns;
mod guard;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use hickory_resolver::TokioResolver;
use precast_protocol::{Discovery, Host};
use reqwest::{Client, ClientBuilder, Response, StatusCode, header::LOCATION, redirect};
use url::{Position, Url};

use crate::base::RateLimiter;

/// Well inside the ten seconds that the official client waits for us.
pub(crate) const LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);
/// A peer may have lookups of its own to make before it answers.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(15);
/// For a push service, or reCAPTCHA.
const SERVICE_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_SERVICE_ANSWER_BYTES: usize = 65_536;
const MAX_REDIRECTS: usize = 5;
/// For one host. A batch counts once.
const LOOKUPS_PER_SECOND: u32 = 250;
const LOOKUP_BURST: u32 = 3000;

/// A batch of 256 ordinary chunks has half of this.
const MAX_PEER_ANSWER_BYTES: usize = 4 << 20;

/// How the `User-Agent` of a precast server starts.
pub const SERVER_AGENT: &str = "precast-server/";

/// An HTTP client that speaks only to public addresses, unless the operator gave a route, and but for media only https.
pub struct Outbound {
    routes: HashMap<Host, Url>,
    is_offline: bool,
    name_server: Option<SocketAddr>,
    lookups: RateLimiter<String>,
    /// Built on first use, since that reads the system's certificates.
    guarded: OnceLock<reqwest::Result<Client>>,
    routed: OnceLock<reqwest::Result<Client>>,
    resolver: OnceLock<Option<TokioResolver>>,
}

/// Why a host is called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Any stranger can cause one, so each host has a budget for them.
    Lookup,
    /// Few go to a peer at once, and lookups must not starve them.
    Delivery,
    /// A picture or a page that a post links to, which may be plain http. It must not use up a host's lookups.
    Media,
}

/// Why a fetch gave nothing. Clients see these words, so they tell nothing about our network.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Failure {
    #[error("this server is offline")]
    Offline,
    #[error("it has been asked too often just now")]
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
        // The path of a push endpoint is a secret.
        let host = error.url().and_then(Url::host_str).map(str::to_owned);
        tracing::debug!(host, error = ?error.without_url(), "outbound request failed");
        Self::Unreachable
    }
}

impl Outbound {
    /// Calls for a host in `routes` go to its URL instead. When offline, nothing else is called or looked up.
    pub fn new(routes: HashMap<Host, Url>, is_offline: bool) -> Self {
        let lookups = RateLimiter::new(LOOKUPS_PER_SECOND, LOOKUP_BURST);
        Self {
            routes,
            is_offline,
            name_server: None,
            lookups,
            guarded: OnceLock::new(),
            routed: OnceLock::new(),
            resolver: OnceLock::new(),
        }
    }

    /// Asks this DNS server about aliases, even when offline, instead of the system's.
    pub fn with_name_server(self, name_server: Option<SocketAddr>) -> Self {
        Self { name_server, ..self }
    }

    /// A client of a peer, whose every request is checked here.
    pub(crate) fn client(
        self: &Arc<Self>,
        peer: &Discovery,
        purpose: Purpose,
    ) -> precast_client::Result<precast_client::Client> {
        let outbound = self.clone();
        let egress = move |url: Url| {
            outbound.direct(&url, purpose).map_err(|failure| {
                let error = precast_client::Error::Network(failure.to_string());
                if failure == Failure::Busy { precast_client::Error::NotSent(error.into()) } else { error }
            })
        };
        let timeout = if purpose == Purpose::Lookup { LOOKUP_TIMEOUT } else { DELIVERY_TIMEOUT };
        precast_client::Client::of_peer(peer.clone(), Arc::new(egress), timeout, MAX_PEER_ANSWER_BYTES)
    }

    /// The text of a 200 answer of at most `max_bytes`.
    pub(crate) async fn get(&self, url: &str, max_bytes: usize) -> Result<String, Failure> {
        let url = Url::parse(url).map_err(|_| Failure::Forbidden)?;

        let fetch = async {
            String::from_utf8(read(&mut self.follow(url, Purpose::Lookup).await?.1, max_bytes).await?)
                .map_err(|_| Failure::NotText)
        };
        tokio::time::timeout(LOOKUP_TIMEOUT, fetch).await.map_err(|_| Failure::Unreachable)?
    }

    /// A 200 answer whose body is still to come, and the URL that gave it. The caller has to limit its time and size.
    pub(crate) async fn open_media(&self, url: Url) -> Result<(Url, Response), Failure> {
        self.follow(url, Purpose::Media).await
    }

    /// Sends a request once, and follows no redirect. Any status is an answer.
    pub(crate) async fn send(
        &self,
        request: http::Request<Vec<u8>>,
    ) -> Result<http::Response<Vec<u8>>, Failure> {
        let mut request = reqwest::Request::try_from(request).map_err(|_| Failure::Forbidden)?;
        let (client, target) = self.direct(request.url(), Purpose::Delivery)?;
        *request.url_mut() = target;
        let exchange = async {
            let mut response = client.execute(request).await?;
            let body = read(&mut response, MAX_SERVICE_ANSWER_BYTES).await?;
            Ok(http::Response::from(response).map(|_| body))
        };
        tokio::time::timeout(SERVICE_TIMEOUT, exchange).await.map_err(|_| Failure::Unreachable)?
    }

    async fn follow(&self, mut url: Url, purpose: Purpose) -> Result<(Url, Response), Failure> {
        for _ in 0..=MAX_REDIRECTS {
            let (client, target) = self.direct(&url, purpose)?;
            let response = client.get(target).send().await?;
            let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            match (response.status(), location) {
                (StatusCode::OK, _) => return Ok((url, response)),
                (status, Some(location)) if status.is_redirection() => {
                    url = url.join(location).map_err(|_| Failure::Forbidden)?;
                }
                (status, _) => return Err(Failure::Status(status)),
            }
        }
        Err(Failure::Redirects)
    }

    /// The client to use for one hop, and the URL to give it.
    fn direct(&self, url: &Url, purpose: Purpose) -> Result<(Client, Url), Failure> {
        if url.scheme() != "https" && (url.scheme(), purpose) != ("http", Purpose::Media) {
            return Err(Failure::Forbidden);
        }
        let host = url[Position::BeforeHost..Position::AfterPort].parse::<Host>();
        let chosen = match host.ok().and_then(|host| self.routes.get(&host)) {
            Some(route) => {
                let target =
                    format!("{}{}", route.as_str().trim_end_matches('/'), &url[Position::BeforePath..]);
                (
                    client(&self.routed, |builder| builder)?.clone(),
                    target.parse().map_err(|_| Failure::Forbidden)?,
                )
            }
            None if self.is_offline => return Err(Failure::Offline),
            None if guard::names_private_address(url) => return Err(Failure::Forbidden),
            None => (
                client(&self.guarded, |builder| builder.dns_resolver(guard::PublicOnly))?.clone(),
                url.clone(),
            ),
        };
        if purpose == Purpose::Lookup {
            let name = url.host_str().unwrap_or_default().trim_end_matches('.');
            self.lookups.charge(&name.to_owned(), 1).map_err(|_| Failure::Busy)?;
        }
        Ok(chosen)
    }
}

fn client(
    cell: &OnceLock<reqwest::Result<Client>>,
    adjust: fn(ClientBuilder) -> ClientBuilder,
) -> Result<&Client, Failure> {
    let build = || {
        // A proxy would resolve names itself, past the guard.
        let builder = Client::builder()
            .http1_only()
            .no_proxy()
            .redirect(redirect::Policy::none())
            .pool_max_idle_per_host(8);
        let builder = builder.user_agent(format!("{SERVER_AGENT}{}", env!("CARGO_PKG_VERSION")));
        adjust(builder).build().inspect_err(|error| tracing::error!(?error, "no outbound client"))
    };
    cell.get_or_init(build).as_ref().map_err(|_| Failure::Unreachable)
}

async fn read(response: &mut Response, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Err(Failure::TooLarge(max_bytes));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

#[cfg(test)]
mod tests;
