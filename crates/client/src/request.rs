use bytes::Bytes;
use http::{Method, Response};
use precast_protocol::{Page, SignedDocument, Uri, endpoint};
use serde::Serialize;
use url::Url;

use crate::{Client, Error, Listing, Result, endpoint::Variables, transport::json};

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
    pub(crate) body: Option<Bytes>,
}

#[derive(Clone, Debug)]
enum Target {
    Endpoint(&'static str, Variables),
    Resolve(String),
    Path(String),
}

impl Request<SignedDocument> {
    /// Asks for the document at a cckv or ccfs URI. A Reference is answered as itself.
    pub fn resolve(uri: impl Into<String>) -> Self {
        let read: Reader<SignedDocument> = |response| match serde_json::from_slice(response.body()) {
            Ok(reference) if response.status().is_redirection() => Ok(reference),
            _ => json(response),
        };
        Self {
            message: Message { method: Method::GET, target: Target::Resolve(uri.into()), body: None },
            read,
        }
    }

    /// Commits a signed document (CIP-3).
    pub fn commit(signed: &SignedDocument) -> Self {
        Self::with_json(Method::POST, endpoint::COMMIT, signed, json)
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
        Self { message: Message { method, target: Target::Path(path.into()), body }, read: Ok }
    }
}

impl<T> Request<T> {
    pub(crate) fn get(endpoint: &'static str, variables: Variables, read: Reader<T>) -> Self {
        Self {
            message: Message {
                method: Method::GET,
                target: Target::Endpoint(endpoint, variables),
                body: None,
            },
            read,
        }
    }

    pub(crate) fn with_json(
        method: Method,
        endpoint: &'static str,
        body: &impl Serialize,
        read: Reader<T>,
    ) -> Self {
        let body = Some(serde_json::to_vec(body).expect("request bodies have only string keys").into());
        Self { message: Message { method, target: Target::Endpoint(endpoint, Vec::new()), body }, read }
    }
}

impl<T> Clone for Request<T> {
    fn clone(&self) -> Self {
        Self { message: self.message.clone(), read: self.read }
    }
}

impl Message {
    pub(crate) const CONTENT_TYPE: &str = "application/json";

    /// A commit that comes twice is a no-op (CIP-3 §3.4).
    pub(crate) fn is_repeatable(&self) -> bool {
        self.method.is_idempotent() || matches!(self.target, Target::Endpoint(endpoint::COMMIT, _))
    }

    pub(crate) async fn url(&self, client: &Client) -> Result<Url> {
        match &self.target {
            Target::Endpoint(name, variables) => client.endpoint(name, variables).await,
            Target::Resolve(uri) => client.resolve_url(&uri.parse::<Uri>().map_err(Error::invalid)?).await,
            Target::Path(path) if path.starts_with('/') => {
                // Joining would read `//host` as another server, and `#` as the end.
                let origin = client.0.origin.origin().ascii_serialization();
                Url::parse(&format!("{origin}{}", path.replace('#', "%23"))).map_err(Error::invalid)
            }
            Target::Path(path) => Err(Error::Invalid(format!("the path {path:?} does not start with /"))),
        }
    }

    pub(crate) async fn send(&self, client: &Client, url: &Url) -> Result<Response<Bytes>> {
        let body = self.body.clone().map(|body| (Self::CONTENT_TYPE, body));
        client.exchange(self.method.clone(), url, body, self.is_repeatable()).await
    }
}

impl Client {
    /// Sends one request.
    pub async fn send<T>(&self, request: Request<T>) -> Result<T> {
        let url = request.message.url(self).await?;
        (request.read)(request.message.send(self, &url).await?)
    }
}
