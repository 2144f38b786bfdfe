use std::time::Duration;

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method, Response,
    header::{IF_MATCH, IF_NONE_MATCH},
};
use precast_protocol::{Page, SignedDocument, Uri, Warning, endpoint};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::{
    Client, Error, Listing, Result,
    client::request,
    endpoint::Variables,
    transport::{ExtraTime, json},
};

pub(crate) type Reader<T> = fn(Response<Bytes>) -> Result<T>;

/// One request whose answer is a `T`, for [`Client::send`] or a [`Batch`](crate::Batch).
///
/// Answers are not verified, and redirects are not followed: see [`Client::verify`] and [`Client::resolve`].
#[derive(Debug)]
#[must_use]
pub struct Request<T> {
    pub(crate) message: Message,
    pub(crate) read: Reader<T>,
}

#[derive(Clone, Debug)]
pub(crate) struct Message {
    pub(crate) method: Method,
    target: Target,
    body: Option<Bytes>,
    headers: HeaderMap,
    /// How long the server may hold its answer on purpose.
    pub(crate) wait: Duration,
}

#[derive(Clone, Debug)]
pub(crate) enum Target {
    Endpoint(&'static str, Variables),
    Resolve(String),
    /// A URI reference in the answer to resolving this URI.
    Beside(String, String),
    Path(String),
}

impl Request<SignedDocument> {
    /// Asks for the document at a cckv or ccfs URI. A Reference is answered as itself.
    pub fn resolve(uri: impl Into<String>) -> Self {
        let read: Reader<SignedDocument> = |response| match serde_json::from_slice(response.body()) {
            Ok(reference) if response.status().is_redirection() => Ok(reference),
            _ => json(response),
        };
        Self::new(Method::GET, Target::Resolve(uri.into()), None, read)
    }

    /// Commits a signed document (CIP-3).
    pub fn commit(signed: &SignedDocument) -> Self {
        Self::with_json(Method::POST, endpoint::COMMIT, signed, json)
    }
}

/// The answer to a commit, with what the server has warned of.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Committed {
    /// What [`Request::commit`] gives.
    #[serde(flatten)]
    pub signed: SignedDocument,
    /// The timelines that refused the document, or that may be mistyped. Only precast tells of them, and only when it
    /// first applies the commit.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

impl Request<Committed> {
    /// [`Request::commit`] with the server's warnings.
    pub fn commit_with_warnings(signed: &SignedDocument) -> Self {
        Self::with_json(Method::POST, endpoint::COMMIT, signed, json)
    }
}

impl Request<Value> {
    /// Asks for the Policy Document that the server applies for a URL. Only precast offers this, to its residents. A
    /// 404 means that the server cannot use that URL, and would protect nothing by it.
    pub fn policy(url: &str) -> Self {
        Self::get(endpoint::POLICY, vec![("url", url.to_owned())], json)
    }

    /// Asks which policies decide an action such as `record:read` on the record at `key`. `actor` is a CCID or `guest`,
    /// and by default the requester. Only precast offers this.
    pub fn explain(key: &str, action: &str, actor: Option<&str>) -> Self {
        let variables =
            [("uri", key), ("action", action)].into_iter().chain(actor.map(|actor| ("as", actor)));
        Self::get(endpoint::EXPLAIN, variables.map(|(name, value)| (name, value.to_owned())).collect(), json)
    }
}

impl Request<Page> {
    /// Asks for the first page of a listing.
    pub fn page(listing: impl Into<Listing>) -> Self {
        let Listing { endpoint, variables, .. } = listing.into();
        Self::get(endpoint, variables, json)
    }
}

impl Request<Response<Bytes>> {
    /// Any request to a path of the server, with a body that is sent as JSON. Every status is an answer.
    pub fn raw(method: Method, path: impl Into<String>, body: Option<Bytes>) -> Self {
        Self::new(method, Target::Path(path.into()), body, Ok)
    }
}

impl<T> Request<T> {
    /// Sets a header. A write with `If-Match` or `If-None-Match` is sent only to a server that obeys those.
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.message.headers.insert(name, value);
        self
    }

    pub(crate) fn new(method: Method, target: Target, body: Option<Bytes>, read: Reader<T>) -> Self {
        Self {
            message: Message { method, target, body, headers: HeaderMap::new(), wait: Duration::ZERO },
            read,
        }
    }

    pub(crate) fn get(endpoint: &'static str, variables: Variables, read: Reader<T>) -> Self {
        Self::new(Method::GET, Target::Endpoint(endpoint, variables), None, read)
    }

    pub(crate) fn with_json(
        method: Method,
        endpoint: &'static str,
        body: &impl Serialize,
        read: Reader<T>,
    ) -> Self {
        let body = Some(serde_json::to_vec(body).expect("request bodies have only string keys").into());
        Self::new(method, Target::Endpoint(endpoint, Vec::new()), body, read)
    }
}

impl<T> Clone for Request<T> {
    fn clone(&self) -> Self {
        Self { message: self.message.clone(), read: self.read }
    }
}

impl Message {
    /// A commit that comes twice is a no-op (CIP-3 §3.4).
    pub(crate) fn is_repeatable(&self) -> bool {
        self.method.is_idempotent() || matches!(self.target, Target::Endpoint(endpoint::COMMIT, _))
    }

    pub(crate) fn size_bytes(&self) -> usize {
        let headers =
            self.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + ": \r\n".len());
        headers.sum::<usize>() + self.body.as_ref().map_or(0, Bytes::len)
    }

    pub(crate) async fn url(&self, client: &Client) -> Result<Url> {
        if !self.method.is_safe()
            && [IF_MATCH, IF_NONE_MATCH].iter().any(|name| self.headers.contains_key(name))
        {
            client.require(endpoint::JSON_BATCH, "it would ignore the condition of this write").await?;
        }
        match &self.target {
            Target::Endpoint(name, variables) => client.endpoint(name, variables).await,
            Target::Resolve(uri) => client.resolve_url(&uri.parse::<Uri>().map_err(Error::invalid)?).await,
            Target::Beside(uri, reference) => {
                let base = client.resolve_url(&uri.parse::<Uri>().map_err(Error::invalid)?).await?;
                Ok(client.locate(base.join(reference).map_err(Error::malformed)?).await)
            }
            Target::Path(path) if path.starts_with('/') => {
                // Joining would read `//host` as another server, and `#` as the end.
                let origin = client.0.origin.origin().ascii_serialization();
                Url::parse(&format!("{origin}{}", path.replace('#', "%23"))).map_err(Error::invalid)
            }
            Target::Path(path) => Err(Error::Invalid(format!("the path {path:?} does not start with /"))),
        }
    }

    pub(crate) fn to_request(&self, target: &str) -> Result<http::Request<Bytes>> {
        let content_type = self.body.as_ref().map(|_| "application/json");
        let mut request =
            request(self.method.clone(), target, content_type, self.body.clone().unwrap_or_default())?;
        request.headers_mut().extend(self.headers.clone());
        request.extensions_mut().insert(ExtraTime(self.wait));
        Ok(request)
    }

    pub(crate) async fn send(&self, client: &Client, url: &Url) -> Result<Response<Bytes>> {
        let request = client.authorise(self.to_request(url.as_str())?, url).await?;
        client.exchange_authorised(request, self.is_repeatable(), self.method.is_safe()).await
    }
}

impl Client {
    /// Sends one request.
    pub async fn send<T>(&self, request: Request<T>) -> Result<T> {
        let url = request.message.url(self).await?;
        (request.read)(request.message.send(self, &url).await?)
    }
}
