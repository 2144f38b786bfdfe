//! The server's HTTP surface: routes, batch dispatch, and what stands in front of both.
//!
//! Internal to precast. It never knows which store runs.

mod admin;
mod batch;
mod body;
mod caching;
mod client_address;
mod compression;
mod error;
mod explorer;
mod front;
mod ledger;
mod memory;
mod metrics;
mod parameters;
mod rate_limit;
mod routes;
mod site;
mod upload;
mod web_app;
mod wire;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::Request,
    http::{
        Method, Uri,
        header::{ETAG, LINK, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE},
    },
    response::{Redirect, Response},
};
use futures_util::FutureExt;
use ipnet::IpNet;
use precast_node::Node;
pub use rate_limit::RateLimit;
pub use site::Text;
use tower::{ServiceBuilder, util::BoxCloneSyncService};
use tower_http::cors::{AllowHeaders, Any, CorsLayer};
use url::Url;
pub use wire::{Acme, Door, Tls, serve};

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
    door: Door,
    memory: memory::Memory,
    metrics: metrics::Metrics,
}

impl App {
    /// The absolute URL of a path with its query.
    fn public_url(&self, target: &str) -> String {
        format!("{}{target}", self.options.public_url.as_str().trim_end_matches('/'))
    }
}

/// What answers a listener's requests. They need the `ConnectInfo<SocketAddr>` that [`serve`] gives them.
pub type Service = BoxCloneSyncService<Request, Response, Infallible>;

/// What a server has to offer on its listeners.
pub struct Services {
    /// The whole API, and the pages.
    pub public: Service,
    /// Leads every request to the public URL.
    pub redirect: Service,
    /// The ceilings on connections to those two.
    pub door: Door,
    /// Health and metrics, with no authentication.
    pub admin: Service,
}

impl Services {
    /// Puts them in front of a node.
    pub fn new(node: Node, options: Options) -> Self {
        let (door, limiter) =
            (Door::for_public(&options), rate_limit::Limiter::new(options.rate_limit.clone()));
        let app = Arc::new(App {
            node,
            options,
            limiter,
            door: door.clone(),
            memory: Default::default(),
            metrics: Default::default(),
        });
        let front = front::Front { routes: routes::router(app.clone()), app: app.clone() };
        let public = ServiceBuilder::new()
            .map_response(compression::restore_status)
            .layer(cors())
            .layer(compression::layer())
            .service_fn(move |request| front.clone().answer(request).map(Ok));
        let admin = Service::new(admin::router(app.clone()));
        let redirect = async move |uri: Uri| {
            Redirect::permanent(&app.public_url(uri.path_and_query().map_or("/", |it| it.as_str())))
        };
        Self {
            public: Service::new(public),
            redirect: Service::new(Router::new().fallback(redirect)),
            door,
            admin,
        }
    }
}

/// Browsers call other people's servers directly. No cookie is ever read, so any origin is safe.
fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(Any)
        .allow_methods([Method::GET, Method::POST, Method::PUT, Method::DELETE])
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([ETAG, LINK, LOCATION, RETRY_AFTER, WWW_AUTHENTICATE])
        .max_age(Duration::from_hours(24))
}
