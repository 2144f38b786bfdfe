//! The steps between a connection and the router: limits, authentication, receiving the body, CORS, compression, logs and metrics.
//!
//! They are plain functions and not tower layers, since each layer clones and boxes all that is inside it.

use std::{
    net::SocketAddr,
    sync::{Arc, LazyLock},
    time::Instant,
};

use axum::{
    body::HttpBody,
    extract::{ConnectInfo, Request},
    http::{HeaderMap, Method, header::CONTENT_ENCODING},
    response::{IntoResponse, Response},
};
use futures_util::FutureExt;
use ipnet::IpNet;
use precast_node::{Node, Requester};
use tower::service_fn;
use tracing::{Instrument, Span};

use super::{bearer, compression, cors, upload};
use crate::{
    base::{
        caller::Caller, client_address::ClientAddress, dashboard_path::is_dashboard, encoding::Encoding,
        error::ApiResult, logging, metrics::Metrics,
    },
    gateway::Mount,
    limits::{memory::MemoryLimiter, rate::RateLimiter},
    routing::{endpoint::Rules, routes::Routes},
    server::Service,
};

static CORS_HEADERS: LazyLock<HeaderMap> = LazyLock::new(cors::response_headers);

/// Takes each request of the public listener to the routes. No handler can reach it.
pub(crate) struct RequestPipeline {
    pub(crate) routes: Arc<Routes>,
    pub(crate) node: Node,
    pub(crate) trusted_proxies: Vec<IpNet>,
    pub(crate) rate_limiter: Arc<RateLimiter>,
    pub(crate) memory: MemoryLimiter,
    pub(crate) metrics: Arc<Metrics>,
}

impl RequestPipeline {
    pub(crate) fn into_service(self) -> Service {
        let pipeline = Arc::new(self);
        Service::new(service_fn(move |request| pipeline.clone().answer(request).map(Ok)))
    }

    async fn answer(self: Arc<Self>, request: Request) -> Response {
        let began = Instant::now();
        let &ConnectInfo(peer): &ConnectInfo<SocketAddr> =
            request.extensions().get().expect("`serve` attaches it");
        let client = ClientAddress::of(peer.ip(), request.headers(), &self.trusted_proxies);
        let rules = self.routes.rules_for(request.uri().path());
        let mount = self.routes.mount_for(request.uri().path());
        // The dashboard's pages hold a secret beside users' text, so they are not compressed (BREACH), and no other origin
        // may read them. An add-on decides about both itself.
        let is_public = mount.is_none() && !is_dashboard(request.uri().path());
        if is_public && request.method() == Method::OPTIONS {
            return Box::pin(cors::preflight(request)).await;
        }
        let encoding = Encoding::accepted_by(request.headers());
        let span = logging::request_span(client, &request);
        let logged = tracing::enabled!(tracing::Level::DEBUG)
            .then(|| (request.method().clone(), request.uri().clone()));

        // An error is logged as it becomes a response, so that happens inside the span.
        let mut response = match mount {
            Some(mount) => {
                Box::pin(self.pass_on(mount, client, peer, request, &span)).instrument(span.clone()).await
            }
            None => {
                let answered =
                    self.admit(rules, client, encoding, request, &span).map(IntoResponse::into_response);
                answered.instrument(span.clone()).await
            }
        };

        let plain_bytes = response.body().size_hint().lower() as usize;
        if is_public {
            response = compression::compress(response, encoding).await;
            for (name, value) in CORS_HEADERS.iter() {
                response.headers_mut().append(name, value.clone());
            }
        }
        if let Some((method, uri)) = logged {
            tracing::debug!(client = %client.0, %method, path = ?uri.path(), status = response.status().as_u16(), "request");
        }
        self.node.administration().count_request();
        self.metrics.count_request(rules.metrics_label, response.status(), began.elapsed());
        // An add-on's answer is read only as fast as the client takes it.
        if mount.is_some() {
            return response;
        }
        let is_compressed = response.headers().contains_key(CONTENT_ENCODING);
        response.map(|body| self.memory.track_answer(client, body, plain_bytes, is_compressed))
    }

    /// Checks the limits and the token, and then dispatches.
    async fn admit(
        &self,
        rules: Rules,
        client: ClientAddress,
        encoding: Option<Encoding>,
        request: Request,
        span: &Span,
    ) -> ApiResult {
        if rules.is_rate_limited {
            self.rate_limiter.charge(client, 1)?;
        }
        self.memory.check_room(client)?;
        let (requester, revision) = bearer::authenticate(&self.node, request.headers()).await?;
        logging::record_user(span, &requester);
        let challenge = requester.token_problem().map(bearer::invalid_token_challenge);
        let caller = Caller { revision, encoding, ..Caller::new(requester, client) };
        let answer = self.dispatch(rules, caller, request).await;
        Ok(bearer::with_challenge(answer.into_response(), challenge))
    }

    /// Answers a request for an add-on.
    async fn pass_on(
        &self,
        mount: &Mount,
        client: ClientAddress,
        peer: SocketAddr,
        request: Request,
        span: &Span,
    ) -> Response {
        let (settings, origin) = (&mount.add_on.settings, cors::Origin::of(&request));
        if settings.injects_cors && origin.is_preflight() {
            return origin.allow(Response::default()).await;
        }
        let answer = async {
            self.rate_limiter.charge(client, 1)?;
            if let Some(redirect) = (self.routes.page_redirect)(&request) {
                return Ok(redirect.into_response());
            }
            let requester = match settings.authenticates {
                true => bearer::authenticate(&self.node, request.headers()).await?.0,
                false => Requester::guest(),
            };
            logging::record_user(span, &requester);
            let challenge = requester.token_problem().map(bearer::invalid_token_challenge);
            let caller = Caller::new(requester, client);
            ApiResult::Ok(bearer::with_challenge(
                mount.forward(&caller, peer.ip(), request).await?,
                challenge,
            ))
        };
        match answer.await {
            Ok(response) if !settings.injects_cors => response,
            // A browser takes a failure without CORS headers for one of the network, and the app then goes offline.
            other => origin.allow(other.into_response()).await,
        }
    }

    async fn dispatch(&self, rules: Rules, caller: Caller, request: Request) -> ApiResult {
        let request = upload::receive(&self.memory, rules.body, &caller, request).await?;
        Ok(self.routes.answer(rules, caller, request).await)
    }
}
