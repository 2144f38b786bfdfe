//! The server's HTTP surface: routes, batch dispatch, and what stands in front of both.
//!
//! Internal to precast. It never knows which store runs.

mod admin;
mod batch;
mod body;
mod caching;
mod client_address;
mod error;
mod explorer;
mod front;
mod parameters;
mod rate_limit;
mod routes;
mod serve;
mod site;

use std::{path::PathBuf, sync::Arc, time::Duration};

pub use admin::admin_router;
use axum::{
    Router,
    http::{
        Method,
        header::{ETAG, LINK, LOCATION, RETRY_AFTER},
    },
    middleware,
};
use ipnet::IpNet;
use precast_node::Node;
pub use rate_limit::RateLimit;
pub use serve::serve;
pub use site::Text;
use tower_http::{
    CompressionLevel,
    compression::CompressionLayer,
    cors::{AllowHeaders, Any, CorsLayer},
};
use url::Url;

/// What an operator decides about the HTTP side.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where clients reach this server. Redirects lead there.
    pub public_url: Url,
    /// `None` turns rate limits off.
    pub rate_limit: Option<RateLimit>,
    /// The proxies whose `X-Forwarded-For` is believed.
    pub trusted_proxies: Vec<IpNet>,
    /// What discovery says about the server, such as its `nickname`.
    pub meta: serde_json::Map<String, serde_json::Value>,
    /// The terms of service and their like.
    pub texts: Vec<Text>,
    /// A built single-page app to serve at `/`.
    pub web_root: Option<PathBuf>,
}

/// What every handler can reach.
struct App {
    node: Node,
    options: Options,
    limiter: rate_limit::Limiter,
}

impl App {
    /// The absolute URL of a path with its query.
    fn public_url(&self, target: &str) -> String {
        format!("{}{target}", self.options.public_url.as_str().trim_end_matches('/'))
    }
}

/// The whole API. Requests need the `ConnectInfo<SocketAddr>` that [`serve`] gives them.
pub fn router(node: Node, options: Options) -> Router {
    let app = Arc::new(App { node, limiter: rate_limit::Limiter::new(options.rate_limit.clone()), options });
    // A batch calls these routes again. It is not among them, so batches cannot nest (CIP-14 §7).
    let routes = routes::router(app.clone());
    // Browsers call other people's servers directly. No cookie is ever read, so any origin is safe.
    let cors = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([ETAG, LINK, LOCATION, RETRY_AFTER])
        .max_age(Duration::from_hours(24));
    batch::router(app.clone(), routes.clone()).merge(routes).layer((
        cors,
        CompressionLayer::new().quality(CompressionLevel::Fastest),
        middleware::from_fn_with_state(app, front::admit),
    ))
}
