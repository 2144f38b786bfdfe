//! The declaration of an endpoint.
//!
//! The route, the entry in discovery, the OpenAPI path, the metrics label and the rules for bodies, caches and batches
//! all come from one [`Endpoint`], so they cannot disagree. A handler cannot be added without its description.

use std::sync::Arc;

use axum::{
    extract::Request,
    handler::Handler,
    http::Method,
    response::Response,
    routing::{MethodFilter, MethodRouter},
};
use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};

use super::{caching::CacheRule, openapi::Operation, request_body::BodyRule, state::HandlerState};
use crate::base::{body::MAX_REQUEST_BYTES, caller::Caller, error::ApiResult};

/// The metrics label of every path that has none of its own.
pub(crate) const OTHER_LABEL: &str = "other";

/// One path of the API, with all that the server has to know about it.
pub(crate) struct Endpoint {
    pub(super) path: &'static str,
    /// Another spelling of a batch's path.
    pub(super) alias: Option<&'static str>,
    pub(super) rules: Rules,
    pub(super) handlers: MethodRouter<HandlerState>,
    pub(super) shared_handler: Option<SharedHandler>,
    operations: Map<String, Value>,
    /// Each name, and what follows the path in the URL template.
    discovery: Vec<(&'static str, &'static str)>,
}

/// The handler of [`Endpoint::get_shared`]. Nearly all requests are for one, so it is called without axum's router.
pub(super) type SharedHandler =
    Box<dyn Fn(Request, HandlerState) -> BoxFuture<'static, Response> + Send + Sync>;

/// How the requests to a path are treated around their handler.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) metrics_label: &'static str,
    pub(crate) body: BodyRule,
    pub(crate) cache: CacheRule,
    pub(crate) batch: BatchRule,
    pub(crate) is_rate_limited: bool,
}

/// What an endpoint has to do with batches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BatchRule {
    /// It may be a part.
    Part,
    /// It may not, since it moves whole files.
    Alone,
    /// It runs the parts. The router's [`BatchHandler`] answers it, and it cannot be a part itself.
    Container,
}

/// Answers a batch with the help of the router `R`. The router owns the other handlers, so none of them can hold it.
pub(crate) trait BatchHandler<R>: Send + Sync {
    fn answer(&self, routes: Arc<R>, caller: Caller, request: Request) -> BoxFuture<'_, ApiResult>;
}

impl Rules {
    pub(super) const fn new(metrics_label: &'static str, cache: CacheRule) -> Self {
        let body = BodyRule::UpTo(MAX_REQUEST_BYTES);
        Self { metrics_label, body, cache, batch: BatchRule::Part, is_rate_limited: true }
    }
}

impl Endpoint {
    /// A segment of `path` may be a variable, such as `{chunk}`, and the last one `{+rest}` for all that follows.
    ///
    /// By default an endpoint is not in discovery, takes a body of up to [`MAX_REQUEST_BYTES`], has an `ETag`, is rate
    /// limited, may be a part of a batch, and is counted in the metrics under its path.
    pub(crate) fn new(path: &'static str) -> Self {
        let rules = Rules::new(path, CacheRule::Revalidate);
        Self {
            path,
            alias: None,
            rules,
            handlers: MethodRouter::new(),
            shared_handler: None,
            operations: Map::new(),
            discovery: Vec::new(),
        }
    }

    pub(crate) fn get<T: 'static>(
        self,
        handler: impl Handler<T, HandlerState>,
        operation: Operation,
    ) -> Self {
        self.on(Method::GET, handler, operation)
    }

    /// As [`Self::get`], and lets the server keep the answers and give them to other requesters. An answer has to follow
    /// from the target, the `Accept` header and one read, to which the handler passes [`Caller::basis`].
    pub(crate) fn get_shared<T: 'static>(
        mut self,
        handler: impl Handler<T, HandlerState, Future = BoxFuture<'static, Response>>,
        operation: Operation,
    ) -> Self {
        let direct = handler.clone();
        self.shared_handler = Some(Box::new(move |request, state| direct.clone().call(request, state)));
        self.get(handler, operation)
    }

    pub(crate) fn post<T: 'static>(
        self,
        handler: impl Handler<T, HandlerState>,
        operation: Operation,
    ) -> Self {
        self.on(Method::POST, handler, operation)
    }

    pub(crate) fn put<T: 'static>(
        self,
        handler: impl Handler<T, HandlerState>,
        operation: Operation,
    ) -> Self {
        self.on(Method::PUT, handler, operation)
    }

    pub(crate) fn delete<T: 'static>(
        self,
        handler: impl Handler<T, HandlerState>,
        operation: Operation,
    ) -> Self {
        self.on(Method::DELETE, handler, operation)
    }

    /// Makes a POST to this path a batch. See [`BatchRule::Container`].
    pub(crate) fn post_batch(mut self, operation: Operation) -> Self {
        self.rules.batch = BatchRule::Container;
        self.operations.insert("post".into(), operation.finish());
        self
    }

    /// For a batch whose path has a character that some clients escape.
    pub(crate) fn also_at(mut self, path: &'static str) -> Self {
        self.alias = Some(path);
        self
    }

    /// Lists it in the discovery document. `variables` follows the path in the URL template, as in `{?uri,limit}`.
    pub(crate) fn advertised_as(mut self, name: &'static str, variables: &'static str) -> Self {
        self.discovery.push((name, variables));
        self
    }

    pub(crate) fn body(mut self, rule: BodyRule) -> Self {
        self.rules.body = rule;
        self
    }

    pub(crate) fn not_in_batches(mut self) -> Self {
        self.rules.batch = BatchRule::Alone;
        self
    }

    pub(crate) fn cache(mut self, rule: CacheRule) -> Self {
        self.rules.cache = rule;
        self
    }

    pub(crate) fn metrics_label(mut self, label: &'static str) -> Self {
        self.rules.metrics_label = label;
        self
    }

    pub(crate) fn without_rate_limit(mut self) -> Self {
        self.rules.is_rate_limited = false;
        self
    }

    /// The names that it is advertised as, with their URL templates.
    pub(crate) fn discovery_entries(&self) -> impl Iterator<Item = (String, String)> {
        self.discovery.iter().map(|&(name, variables)| (name.into(), format!("{}{variables}", self.path)))
    }

    /// Its member of `paths` in the OpenAPI description.
    pub(crate) fn openapi_entry(&self) -> (String, Value) {
        let mut item = Value::Object(self.operations.clone());
        let has_etag =
            self.rules.cache == CacheRule::Revalidate && item["get"]["responses"]["200"].is_object();
        if has_etag {
            item["get"]["responses"]["304"] =
                json!({ "description": "The answer has the ETag in If-None-Match." });
        }
        (self.path.replace("{+", "{"), item)
    }

    fn on<T: 'static>(
        mut self,
        method: Method,
        handler: impl Handler<T, HandlerState>,
        operation: Operation,
    ) -> Self {
        self.operations.insert(method.as_str().to_ascii_lowercase(), operation.finish());
        let filter = MethodFilter::try_from(method).expect("axum has a filter for each standard method");
        self.handlers = self.handlers.on(filter, handler);
        self
    }
}
