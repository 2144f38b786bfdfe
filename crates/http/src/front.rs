//! What happens once for each HTTP request, and so not again for the parts of a batch.

use std::{borrow::Cow, convert::Infallible, net::SocketAddr, sync::Arc, time::Instant};

use axum::{
    Router,
    extract::{ConnectInfo, FromRequestParts, Request},
    http::{
        HeaderMap, HeaderValue,
        header::{ACCEPT_ENCODING, AUTHORIZATION, WWW_AUTHENTICATE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use precast_node::Requester;
use precast_protocol::Discovery;

use crate::{App, batch, client_address::ClientAddress, compression, error::ApiResult, routes, upload};

/// Proxies have small buffers for headers.
const MAX_DESCRIPTION_CHARS: usize = 400;

/// Who a request is from.
#[derive(Clone)]
pub(crate) struct Caller {
    pub(crate) requester: Requester,
    pub(crate) client: ClientAddress,
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(parts.extensions.remove().expect("`routes::answer` attaches it"))
    }
}

/// The routes hold the app, so the app cannot hold them.
#[derive(Clone)]
pub(crate) struct Front {
    pub(crate) app: Arc<App>,
    pub(crate) routes: Router,
}

impl Front {
    /// Plain functions and not middleware layers, each of which clones and boxes all that is inside it.
    pub(crate) async fn answer(self, request: Request) -> Response {
        let ConnectInfo(peer): &ConnectInfo<SocketAddr> =
            request.extensions().get().expect("`serve` attaches it");
        let client = ClientAddress::of(peer.ip(), request.headers(), &self.app.options.trusted_proxies);
        let (began, route) = (Instant::now(), routes::name_of(request.uri().path()));
        let may_be_compressed = request.headers().contains_key(ACCEPT_ENCODING);
        let logged = tracing::enabled!(tracing::Level::DEBUG)
            .then(|| (request.method().clone(), request.uri().clone()));
        let mut response = self.admit(client, request).await.into_response();
        if may_be_compressed {
            compression::note_status(&mut response);
        }
        if let Some((method, uri)) = logged {
            tracing::debug!(client = %client.0, %method, path = ?uri.path(), status = response.status().as_u16(), "request");
        }
        self.app.metrics.count_request(route, response.status(), began.elapsed());
        response.map(|body| self.app.memory.hold_answer(client, body, may_be_compressed))
    }

    async fn admit(&self, client: ClientAddress, request: Request) -> ApiResult {
        // Clients probe discovery to see whether a server is up.
        if request.uri().path() != Discovery::PATH {
            self.app.limiter.charge(client, 1)?;
        }
        self.app.memory.check_room(client)?;
        let requester = match bearer_token(request.headers()) {
            Some(token) => self.app.node.authenticate(&token).await?,
            None => Requester::guest(),
        };
        let challenge = requester.token_problem().map(invalid_token);
        let mut response = self.dispatch(Caller { requester, client }, request).await.into_response();
        response.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
        Ok(response)
    }

    async fn dispatch(&self, caller: Caller, request: Request) -> ApiResult {
        let request = upload::receive(&self.app.memory, &caller, request).await?;
        match request.uri().path() {
            batch::PATH => Box::pin(batch::answer(self.clone(), caller, request)).await,
            _ => Ok(routes::answer(&self.routes, caller, request).await),
        }
    }
}

/// An empty or garbled one is a token too, so that its sender is told.
fn bearer_token(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer".len())?;
    let is_bearer =
        scheme.eq_ignore_ascii_case(b"bearer") && token.first().is_none_or(u8::is_ascii_whitespace);
    is_bearer.then(|| String::from_utf8_lossy(token.trim_ascii()))
}

/// RFC 6750 §3, whose description is printable ASCII without `"` and `\`. The problem may quote the token.
fn invalid_token(problem: &str) -> HeaderValue {
    let allowed = |character: char| match character {
        '"' => '\'',
        ' '..='~' if character != '\\' => character,
        _ => '?',
    };
    let description: String = problem.chars().take(MAX_DESCRIPTION_CHARS).map(allowed).collect();
    HeaderValue::try_from(format!(r#"Bearer error="invalid_token", error_description="{description}""#))
        .expect("it is printable ASCII")
}
