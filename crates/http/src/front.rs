//! What happens once for each HTTP request, and so not again for the parts of a batch.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::{HeaderMap, header::AUTHORIZATION},
    middleware::Next,
    response::Response,
};
use precast_node::Requester;
use precast_protocol::Discovery;

use crate::{App, client_address::ClientAddress, error::ApiResult};

/// Charges the client, and attaches its [`ClientAddress`] and its [`Requester`].
pub(crate) async fn admit(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> ApiResult<Response> {
    let client = ClientAddress::of(peer.ip(), request.headers(), &app.options.trusted_proxies);
    // Clients probe discovery to see whether a server is up.
    if request.uri().path() != Discovery::PATH {
        app.limiter.charge(client, 1)?;
    }
    let requester = match bearer_token(request.headers()) {
        Some(token) => app.node.authenticate(token).await?,
        None => Requester::guest(),
    };
    request.extensions_mut().insert(client);
    request.extensions_mut().insert(requester);

    let logged =
        tracing::enabled!(tracing::Level::DEBUG).then(|| (request.method().clone(), request.uri().clone()));
    let response = next.run(request).await;
    if let Some((method, uri)) = logged {
        tracing::debug!(client = %client.0, %method, path = ?uri.path(), status = response.status().as_u16(), "request");
    }
    Ok(response)
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
