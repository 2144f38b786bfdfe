use std::{
    fmt,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use http::{Method, Response, header};
use precast_protocol::{Discovery, Host, SignedDocument, Signer, Time, batch::MAX_PARTS};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    Error, Result,
    account::Account,
    transport::{Egress, MAX_RESPONSE_BYTES, Transport, json},
    verify::Known,
};

/// A connection to one server, as a guest or as one entity. Clones share it.
///
/// Nothing is sent until the first call, which also fetches the server's discovery document.
#[derive(Clone)]
pub struct Client(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    pub(crate) origin: Url,
    pub(crate) transport: Transport,
    pub(crate) account: Option<Account>,
    pub(crate) max_batch_parts: usize,
    pub(crate) known: Mutex<Known>,
    pub(crate) clock: Clock,
    pub(crate) routes: Vec<(Host, Url)>,
    pub(crate) requires_valid_token: bool,
    pub(crate) ignored_token: Mutex<Option<String>>,
    discovery: OnceCell<Discovery>,
}

type Clock = Arc<dyn Fn() -> Time + Send + Sync>;

/// Sets up a [`Client`].
#[must_use]
pub struct Builder {
    server: String,
    signer: Option<Signer>,
    entity: Option<SignedDocument>,
    timeout: Duration,
    retries: u32,
    max_batch_parts: usize,
    routes: Vec<(String, String)>,
    requires_valid_token: bool,
    clock: Clock,
}

impl Builder {
    /// Signs commits and tokens with this. Without one the client is a guest.
    pub fn signer(self, signer: Signer) -> Self {
        Self { signer: Some(signer), ..self }
    }

    /// The signer's Entity Document. It is bundled with commits and named in tokens, which is how a server
    /// other than the signer's home learns who that is (CIP-0 §8.5).
    pub fn entity(self, entity: SignedDocument) -> Self {
        Self { entity: Some(entity), ..self }
    }

    /// Makes a read fail with [`Error::TokenIgnored`] if the server has answered it as a guest's, because the token was
    /// expired, revoked or unknown. A write, or a batch that has one, never fails for that.
    pub fn require_valid_token(self) -> Self {
        Self { requires_valid_token: true, ..self }
    }

    /// How long one attempt may take, answer included. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How often to try again after a 429, or, if repeating is harmless, after a 502, 503, 504 or a network
    /// failure. A `Retry-After` of up to a minute is honoured. The default is 3.
    pub fn retries(self, retries: u32) -> Self {
        Self { retries, ..self }
    }

    /// Splits batches after this many requests, at most the default of 1,024. With 1 the batch endpoint is
    /// never used.
    pub fn max_batch_parts(self, parts: usize) -> Self {
        Self { max_batch_parts: parts.clamp(1, MAX_PARTS), ..self }
    }

    /// Says that the server named `domain` is at `url`, rather than at `https://<domain>`.
    pub fn route(mut self, domain: &str, url: &str) -> Self {
        self.routes.push((domain.to_owned(), url.to_owned()));
        self
    }

    /// Takes the time for documents and tokens from `now`, rather than from the system.
    pub fn clock(self, now: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self { clock: Arc::new(now), ..self }
    }

    /// Fails if an address is malformed, or if the system's TLS certificates cannot be loaded.
    pub fn build(self) -> Result<Client> {
        let parse_route = |(domain, url): &(String, String)| {
            Ok((domain.parse().map_err(Error::invalid)?, parse_server(url)?))
        };
        let routes = self.routes.iter().map(parse_route).collect::<Result<Vec<_>>>()?;
        let origin = reroute(&routes, parse_server(&self.server)?);
        let mut http = reqwest::Client::builder()
            // A WebSocket upgrade needs it.
            .http1_only()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("precast/", env!("CARGO_PKG_VERSION")));
        if is_loopback(&origin) {
            http = http.no_proxy();
        }
        let http = http.build().map_err(|error| Error::Invalid(format!("no HTTP client: {error:?}")))?;
        Ok(Client(Arc::new(Inner {
            origin,
            transport: Transport {
                egress: Arc::new(move |url| Ok((http.clone(), url))),
                max_response_bytes: MAX_RESPONSE_BYTES,
                timeout: self.timeout,
                retries: self.retries,
            },
            account: self.signer.map(|signer| Account::new(signer, self.entity)).transpose()?,
            max_batch_parts: self.max_batch_parts,
            known: Mutex::default(),
            clock: self.clock,
            routes,
            requires_valid_token: self.requires_valid_token,
            ignored_token: Mutex::default(),
            discovery: OnceCell::new(),
        })))
    }
}

impl Client {
    /// A guest of `server`, with the defaults of [`Builder`].
    pub fn new(server: &str) -> Result<Self> {
        Self::builder(server).build()
    }

    /// `server` is a URL or a bare host. A bare host gets https, or http if it is this machine.
    pub fn builder(server: &str) -> Builder {
        Builder {
            server: server.to_owned(),
            signer: None,
            entity: None,
            timeout: Duration::from_secs(30),
            retries: 3,
            max_batch_parts: MAX_PARTS,
            routes: Vec::new(),
            requires_valid_token: false,
            clock: Arc::new(|| SystemTime::now().into()),
        }
    }

    /// A guest of a server that has been discovered already, which never retries. This is for precast's own
    /// server, and is no part of the library's stable interface.
    #[doc(hidden)]
    pub fn of_peer(
        discovery: Discovery,
        egress: Egress,
        timeout: Duration,
        max_response_bytes: usize,
    ) -> Result<Self> {
        Ok(Self(Arc::new(Inner {
            origin: parse_server(&format!("https://{}", discovery.domain))?,
            transport: Transport { egress, max_response_bytes, timeout, retries: 0 },
            account: None,
            max_batch_parts: MAX_PARTS,
            known: Mutex::default(),
            clock: Arc::new(|| SystemTime::now().into()),
            routes: Vec::new(),
            requires_valid_token: false,
            ignored_token: Mutex::default(),
            discovery: discovery.into(),
        })))
    }

    /// What the server says of itself (CIP-0 §9.1). It is fetched once.
    pub async fn discovery(&self) -> Result<&Discovery> {
        let fetch = async || {
            let url = self.0.origin.join(Discovery::PATH).map_err(Error::invalid)?;
            let response =
                self.0.transport.exchange(request(Method::GET, &url, None, Bytes::new())?, true).await?;
            if let Some(location) = response.headers().get(header::LOCATION) {
                return Err(Error::Invalid(format!(
                    "{url} redirects to {location:?}; give that server's address"
                )));
            }
            json(response).map_err(|error| match error.status() {
                Some(status) if status.is_server_error() || status.as_u16() == 429 => error,
                _ => Error::Malformed(format!(
                    "{url} is no Concrnt discovery document; is the server's address right?"
                )),
            })
        };
        self.0.discovery.get_or_try_init(fetch).await
    }

    /// The server's domain.
    ///
    /// Tokens and Entity Documents are signed for it, and a server that could claim another's would get tokens
    /// that work there. So this fails unless the server was reached by that name, by a
    /// [route](Builder::route) for that name, or on this machine.
    pub async fn domain(&self) -> Result<Host> {
        let domain: Host = self.discovery().await?.domain.parse().map_err(Error::malformed)?;
        let origin = &self.0.origin;
        let is_routed = self.0.routes.iter().any(|(host, url)| *host == domain && url == origin);
        if origin.host_str() == Some(domain.name()) || is_routed || is_loopback(origin) {
            return Ok(domain);
        }
        Err(Error::Invalid(format!(
            "the server at {origin} calls itself {domain}; reach it by that name, or give a route"
        )))
    }

    /// A client of the same server that sends no token, and so sees what everyone does.
    pub fn as_guest(&self) -> Self {
        self.at(self.0.origin.clone(), self.0.discovery.get().cloned(), None)
    }

    /// A guest of another server, with this client's connections and settings.
    pub(crate) fn guest_of(&self, domain: &Host) -> Result<Self> {
        self.signed_in_at(domain, None)
    }

    /// As [`Self::guest_of`], with a signer and its Entity Document.
    pub(crate) fn signed_in_at(
        &self,
        domain: &Host,
        account: Option<(Signer, Option<SignedDocument>)>,
    ) -> Result<Self> {
        let account = account.map(|(signer, entity)| Account::new(signer, entity)).transpose()?;
        Ok(self.at(self.origin_of(domain)?, None, account))
    }

    fn origin_of(&self, domain: &Host) -> Result<Url> {
        Ok(reroute(&self.0.routes, parse_server(&format!("https://{domain}"))?))
    }

    fn at(&self, origin: Url, discovery: Option<Discovery>, account: Option<Account>) -> Self {
        let Inner { transport, max_batch_parts, clock, routes, .. } = &*self.0;
        Self(Arc::new(Inner {
            origin,
            transport: transport.clone(),
            requires_valid_token: self.0.requires_valid_token && account.is_some(),
            account,
            max_batch_parts: *max_batch_parts,
            known: Mutex::default(),
            clock: clock.clone(),
            routes: routes.clone(),
            ignored_token: Mutex::default(),
            discovery: OnceCell::new_with(discovery),
        }))
    }

    /// Where to send what the server addressed as `url`. Its own domain stands for wherever it was reached.
    pub(crate) async fn locate(&self, url: Url) -> Url {
        match self.domain().await {
            Ok(domain) => reroute(&self.0.routes, reroute(&[(domain, self.0.origin.clone())], url)),
            Err(_) => reroute(&self.0.routes, url),
        }
    }

    pub(crate) async fn exchange(
        &self,
        method: Method,
        url: &Url,
        body: Option<(&str, Bytes)>,
        is_repeatable: bool,
    ) -> Result<Response<Bytes>> {
        let is_read = method.is_safe();
        self.exchange_authorised(self.authorised(method, url, body).await?, is_repeatable, is_read).await
    }

    /// Sends a request that has been through [`Self::authorise`].
    pub(crate) async fn exchange_authorised(
        &self,
        request: http::Request<Bytes>,
        is_repeatable: bool,
        is_read: bool,
    ) -> Result<Response<Bytes>> {
        let has_token = request.headers().contains_key(header::AUTHORIZATION);
        let response = self.0.transport.exchange(request, is_repeatable).await?;
        if has_token {
            self.check_token_status(response.headers(), is_read)?;
        }
        Ok(response)
    }

    pub(crate) async fn authorised(
        &self,
        method: Method,
        url: &Url,
        body: Option<(&str, Bytes)>,
    ) -> Result<http::Request<Bytes>> {
        let (content_type, body) = body.unzip();
        self.authorise(request(method, url, content_type, body.unwrap_or_default())?, url).await
    }

    /// Adds the token, if `url` is on the server that the token was made for.
    pub(crate) async fn authorise(
        &self,
        mut request: http::Request<Bytes>,
        url: &Url,
    ) -> Result<http::Request<Bytes>> {
        if url.origin() == self.0.origin.origin()
            && let Some(token) = self.token().await?
        {
            request.headers_mut().insert(header::AUTHORIZATION, token);
        }
        Ok(request)
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client").field("server", &self.0.origin.as_str()).finish_non_exhaustive()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("server", &self.server).finish_non_exhaustive()
    }
}

pub(crate) fn request(
    method: Method,
    target: impl fmt::Display,
    content_type: Option<&str>,
    body: Bytes,
) -> Result<http::Request<Bytes>> {
    let request = http::Request::builder().method(method).uri(target.to_string());
    let request =
        content_type.into_iter().fold(request, |request, value| request.header(header::CONTENT_TYPE, value));
    request.body(body).map_err(Error::invalid)
}

fn parse_server(server: &str) -> Result<Url> {
    let server = server.trim();
    let url = match Url::parse(&format!("http://{server}")) {
        _ if server.contains("://") => Url::parse(server),
        Ok(local) if is_loopback(&local) => Ok(local),
        _ => Url::parse(&format!("https://{server}")),
    };
    // Discovery is at the root, so a path says nothing. People paste the address of a page.
    let origin =
        url.and_then(|url| url.join("/")).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    origin.ok_or_else(|| {
        Error::Invalid(format!("{server:?} is not a server's address such as https://example.org"))
    })
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn reroute(routes: &[(Host, Url)], url: Url) -> Url {
    let Some((_, route)) = routes.iter().find(|(domain, _)| url.authority() == domain.as_str()) else {
        return url;
    };
    let mut routed = route.clone();
    routed.set_path(url.path());
    routed.set_query(url.query());
    routed
}
