//! The server's HTTP side: listeners, limits, the API and the pages.
//!
//! Internal to precast. It never knows which store runs. Each layer imports only those before it: `base`, `limits`,
//! `server`, `gateway`, `routing`, `middleware`, `api`, `web`. This file builds the parts and hands each what it needs.

mod api;
mod base;
mod gateway;
mod limits;
mod middleware;
mod routing;
mod server;
mod web;

use std::{path::PathBuf, sync::Arc};

use ipnet::IpNet;
use precast_node::Node;
use url::Url;

use self::{
    api::BatchService,
    base::{metrics::Metrics, public_url::PublicUrl},
    gateway::Gateway,
    limits::{memory::MemoryLimiter, rate::RateLimiter},
    middleware::pipeline::RequestPipeline,
    routing::{answer_cache::AnswerCache, routes::Routes, state::HandlerState},
    web::Admin,
};
pub use self::{
    base::certificate_expiry::CertificateExpiry,
    gateway::AddOnSettings,
    limits::{connections::ConnectionLimiter, rate::RateLimit},
    server::{Acme, Service, Tls, serve},
    web::{Text, invitation_link, sign_in_link},
};
pub use api::storage::view::{file_url, usual_extension};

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
    /// The other programs that answer some paths.
    pub add_ons: Vec<AddOnSettings>,
    /// That of the listener's [`Tls`], if it has any.
    pub certificate_expiry: CertificateExpiry,
}

/// What a server has to offer on its listeners.
pub struct Services {
    /// The whole API, and the pages.
    pub public: Service,
    /// Leads every request to the public URL.
    pub redirect: Service,
    /// The ceilings on connections to those two.
    pub connections: ConnectionLimiter,
    /// Health and metrics, with no authentication.
    pub admin: Service,
}

impl Services {
    /// Builds them for a node.
    pub fn new(node: Node, options: Options) -> Self {
        let Options {
            public_url,
            rate_limit,
            trusted_proxies,
            meta,
            texts,
            web_root,
            add_ons,
            certificate_expiry,
        } = options;
        let public_url = PublicUrl::new(&public_url);
        let connections = ConnectionLimiter::for_public(rate_limit.as_ref(), &trusted_proxies);
        let rate_limiter = Arc::new(RateLimiter::new(rate_limit));
        let memory = MemoryLimiter::default();
        let metrics = Arc::new(Metrics::default());

        let endpoints = api::endpoints(&node);
        let discovery = api::discovery_document(&node, meta, &endpoints);
        let openapi = api::openapi_document(&endpoints);
        let gateway = Gateway::start(add_ons, discovery, public_url.clone(), &node);
        let state = HandlerState::new(node.clone(), public_url.clone(), gateway.clone(), openapi);
        let batch = BatchService::new(node.clone(), rate_limiter.clone(), metrics.clone());
        let pages = web::pages(
            node.clone(),
            public_url.clone(),
            &texts,
            web_root,
            gateway.clone(),
            certificate_expiry,
        );
        let routes =
            Arc::new(Routes::new(endpoints, state, AnswerCache::new(node.clone()), batch, pages, gateway));

        let admin = Admin {
            node: node.clone(),
            connections: connections.clone(),
            memory: memory.clone(),
            metrics: metrics.clone(),
        };
        let pipeline = RequestPipeline { routes, node, trusted_proxies, rate_limiter, memory, metrics };
        Self {
            public: pipeline.into_service(),
            redirect: Service::new(web::redirect_router(public_url)),
            connections,
            admin: Service::new(admin.into_router()),
        }
    }
}
