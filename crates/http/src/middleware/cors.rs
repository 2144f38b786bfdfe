//! Cross-origin requests.

use std::{convert::Infallible, future::ready, time::Duration};

use axum::{
    http::{
        HeaderMap, Method, Request,
        header::{
            ACCEPT_RANGES, ACCESS_CONTROL_REQUEST_HEADERS, ACCESS_CONTROL_REQUEST_METHOD, CONTENT_RANGE,
            ETAG, LINK, LOCATION, ORIGIN, RETRY_AFTER, WWW_AUTHENTICATE,
        },
    },
    response::Response,
};
use futures_util::FutureExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_http::cors::{AllowHeaders, AllowMethods, Any, CorsLayer};

/// Browsers call other people's servers directly. The API reads no cookie, so any origin is safe.
fn layer() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([ACCEPT_RANGES, CONTENT_RANGE, ETAG, LINK, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(24))
}

/// What every answer of the server's own has. It is the same for any origin, so the layer is asked only once.
pub(super) fn response_headers() -> HeaderMap {
    let allowed = pass_through(layer(), Request::new(()), Response::default());
    allowed.now_or_never().expect("nothing in it waits").into_parts().0.headers
}

/// The answer to an OPTIONS request.
pub(super) async fn preflight<B>(request: Request<B>) -> Response {
    pass_through(layer(), request.map(drop), Response::default()).await
}

async fn pass_through(cors: CorsLayer, request: Request<()>, response: Response) -> Response {
    let mut response = Some(response);
    let inner = service_fn(move |_| ready(Ok::<_, Infallible>(response.take().unwrap_or_default())));
    let Ok(allowed) = cors.layer(inner).oneshot(request).await;
    allowed
}

/// What CORS needs to know of a request that goes to an add-on.
pub(super) struct Origin(Request<()>);

impl Origin {
    pub(super) fn of<B>(request: &Request<B>) -> Self {
        let mut kept = Request::new(());
        for name in [ORIGIN, ACCESS_CONTROL_REQUEST_METHOD, ACCESS_CONTROL_REQUEST_HEADERS] {
            kept.headers_mut().extend(request.headers().get(&name).map(|value| (name, value.clone())));
        }
        // The layer would answer any OPTIONS itself.
        if request.method() == Method::OPTIONS && kept.headers().contains_key(ACCESS_CONTROL_REQUEST_METHOD) {
            *kept.method_mut() = Method::OPTIONS;
        }
        Self(kept)
    }

    pub(super) fn is_preflight(&self) -> bool {
        self.0.method() == Method::OPTIONS
    }

    /// Lets any origin read a response. A preflight gets an answer of its own instead.
    pub(super) async fn allow(self, response: Response) -> Response {
        let cors = layer().allow_methods(AllowMethods::mirror_request()).expose_headers(Any);
        pass_through(cors, self.0, response).await
    }
}
