//! The router, which answers lone requests and the parts of batches alike.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    sync::Arc,
};

use axum::{
    Router,
    extract::Request,
    http::Method,
    response::{IntoResponse, Redirect, Response},
};
use futures_util::FutureExt;
use precast_node::BasisSlot;
use tokio::task::yield_now;
use tower::Service;

use super::{
    answer_cache::{AnswerCache, AnswerKey},
    caching::{CacheRule, Caching},
    endpoint::{BatchHandler, BatchRule, Endpoint, OTHER_LABEL, Rules, SharedHandler},
    request_body::BodyLimit,
    state::HandlerState,
};
use crate::{
    base::{
        caller::Caller,
        dashboard_path::{DASHBOARD_PATH, DASHBOARD_PREFIX},
        error::{ApiError, ApiResult},
    },
    gateway::{Gateway, Mount},
};

/// Nothing of the API's applies to what an add-on answers.
const ADD_ON_RULES: Rules = Rules { batch: BatchRule::Alone, ..Rules::new("add-on", CacheRule::NoHeaders) };

/// All that the public listener serves.
pub(crate) struct Routes {
    router: Router,
    rules: RuleTable,
    shared_handlers: HashMap<&'static str, SharedHandler, foldhash::fast::RandomState>,
    state: HandlerState,
    answers: AnswerCache,
    batch: Box<dyn BatchHandler<Self>>,
    gateway: Arc<Gateway>,
    page_paths: Vec<String>,
    pub(crate) page_redirect: fn(&Request) -> Option<Redirect>,
}

/// What is served outside the API. It is neither described nor advertised.
pub(crate) struct Pages {
    /// Its fallback answers every unknown path.
    pub(crate) router: Router,
    /// The paths that start with this have it as their metrics label.
    pub(crate) counted_prefix: &'static str,
    /// The paths that no add-on can take, each with all below it.
    pub(crate) paths: Vec<String>,
    /// For a page of the web app, which an add-on may be serving.
    pub(crate) redirect: fn(&Request) -> Option<Redirect>,
}

impl Routes {
    pub(crate) fn new(
        endpoints: Vec<Endpoint>,
        state: HandlerState,
        answers: AnswerCache,
        batch: impl BatchHandler<Self> + 'static,
        pages: Pages,
        gateway: Arc<Gateway>,
    ) -> Self {
        let rules = RuleTable::new(&endpoints, pages.counted_prefix);
        let (mut api, mut shared_handlers) = (Router::new(), HashMap::default());
        for endpoint in endpoints.into_iter().filter(|endpoint| endpoint.rules.batch != BatchRule::Container)
        {
            api = api.route(&endpoint.path.replace("{+", "{*"), endpoint.handlers);
            shared_handlers.extend(endpoint.shared_handler.map(|handler| (endpoint.path, handler)));
        }
        let router = api.with_state(state.clone()).merge(pages.router);
        // Without a last `with_state`, axum would turn a handler into a service again for each request.
        let router = router.method_not_allowed_fallback(async || ApiError::MethodNotAllowed).with_state(());
        Self {
            router,
            rules,
            shared_handlers,
            state,
            answers,
            batch: Box::new(batch),
            gateway,
            page_paths: pages.paths,
            page_redirect: pages.redirect,
        }
    }

    pub(crate) fn state(&self) -> &HandlerState {
        &self.state
    }

    /// The rules for a path, also for one that is no endpoint's.
    pub(crate) fn rules_for(&self, path: &str) -> Rules {
        if self.mount_for(path).is_some() { ADD_ON_RULES } else { self.rules.get(path) }
    }

    /// The add-on that answers a path. The server's own routes win.
    pub(crate) fn mount_for(&self, path: &str) -> Option<&Mount> {
        let mount = self.gateway.mount_for(path)?;
        let is_in =
            |page: &String| path.strip_prefix(page).is_some_and(|it| it.is_empty() || it.starts_with('/'));
        (!self.rules.has_endpoint(path) && !self.page_paths.iter().any(is_in)).then_some(mount)
    }

    /// Answers a request whose body is in memory. `rules` are those for its path.
    pub(crate) async fn answer(
        self: &Arc<Self>,
        rules: Rules,
        caller: Caller,
        mut request: Request,
    ) -> Response {
        if rules.batch == BatchRule::Container {
            return self.batch.answer(self.clone(), caller, request).await.into_response();
        }
        let shared =
            self.shared_handlers.get(request.uri().path()).filter(|_| request.method() == Method::GET);
        let caching = Caching::of(rules.cache, &mut request, &caller.requester);
        if !request.method().is_safe() {
            request.extensions_mut().insert(BodyLimit(rules.body.max_bytes(&caller.requester)));
        }
        let answer = pin!(async {
            match shared {
                Some(handler) => self.answer_shared(handler, caller, request).await,
                None => Ok(self.route(caller, request).await),
            }
        });
        run_handler(answer, caching).await
    }

    async fn answer_shared(
        &self,
        handler: &SharedHandler,
        mut caller: Caller,
        mut request: Request,
    ) -> ApiResult {
        let (key, encoding) = (AnswerKey::of(&request, caller.encoding), caller.encoding);
        if let Some(kept) = self.answers.find(&key, &caller).await? {
            return Ok(kept);
        }
        if self.answers.is_repeated(&key) {
            caller.basis = BasisSlot::wanted();
        }
        let slot = caller.basis.clone();
        let is_alone = !caller.is_in_batch;
        request.extensions_mut().insert(caller);
        // The code for a whole request does not fit into the processor's caches. With these two pauses a busy thread parses
        // all waiting requests, then reads for all, and then sends all, which takes a fifth less time.
        if is_alone {
            yield_now().await;
        }
        let response = handler(request, self.state.clone()).await;
        if is_alone {
            yield_now().await;
        }
        match slot.take() {
            Some(basis) => self.answers.keep(key, basis, encoding, response).await,
            None => Ok(response),
        }
    }

    async fn route(&self, caller: Caller, mut request: Request) -> Response {
        request.extensions_mut().insert(caller);
        // A router is always ready.
        let handled = self.router.clone().call(request);
        let Ok(response) = handled.await;
        response
    }
}

/// Turns an error or a panic into a response too, and applies the rule for caches.
pub(crate) async fn run_handler(
    handler: Pin<&mut impl Future<Output = ApiResult>>,
    caching: Option<Caching>,
) -> Response {
    let response = match AssertUnwindSafe(handler).catch_unwind().await {
        Ok(answer) => answer.into_response(),
        Err(_) => return ApiError::Internal("a handler panicked".into()).into_response(),
    };
    match caching {
        Some(caching) => caching.apply(response).await.into_response(),
        None => response,
    }
}

/// Finds a path's rules before the router runs, since they decide how its body is received.
struct RuleTable {
    by_path: HashMap<&'static str, Rules, foldhash::fast::RandomState>,
    /// For the few paths that end in a variable, and for pages. The first match counts.
    by_prefix: Vec<(&'static str, Rules)>,
    /// How many of the first of those are endpoints'.
    endpoint_prefixes: usize,
}

impl RuleTable {
    fn new(endpoints: &[Endpoint], page_prefix: &'static str) -> Self {
        let mut table = Self { by_path: HashMap::default(), by_prefix: Vec::new(), endpoint_prefixes: 0 };
        for &Endpoint { path, alias, rules, .. } in endpoints {
            table.by_path.extend(alias.map(|alias| (alias, rules)));
            match path.split_once('{') {
                Some((prefix, _)) => table.by_prefix.push((prefix, rules)),
                None => _ = table.by_path.insert(path, rules),
            }
        }
        table.endpoint_prefixes = table.by_prefix.len();
        table.by_prefix.push((page_prefix, Rules::new(page_prefix, CacheRule::NoHeaders)));
        let dashboard = Rules { batch: BatchRule::Alone, ..Rules::new(DASHBOARD_PATH, CacheRule::NoHeaders) };
        table.by_path.insert(DASHBOARD_PATH, dashboard);
        table.by_prefix.push((DASHBOARD_PREFIX, dashboard));
        // A cache must not keep the 404 of an endpoint that an upgrade will add.
        table.by_prefix.push(("/api/", Rules::new(OTHER_LABEL, CacheRule::Revalidate)));
        table
    }

    fn has_endpoint(&self, path: &str) -> bool {
        let mut prefixes = self.by_prefix.iter().take(self.endpoint_prefixes);
        self.by_path.contains_key(path) || prefixes.any(|(prefix, _)| path.starts_with(prefix))
    }

    fn get(&self, path: &str) -> Rules {
        if let Some(rules) = self.by_path.get(path) {
            return *rules;
        }
        let found = self.by_prefix.iter().find(|(prefix, _)| path.starts_with(prefix));
        found.map_or(Rules::new(OTHER_LABEL, CacheRule::NoHeaders), |(_, rules)| *rules)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_has_rules_and_no_label_comes_from_the_client() {
        let endpoints = [Endpoint::new("/api/a").cache(CacheRule::Streamed), Endpoint::new("/api/b/{id}")];
        let table = RuleTable::new(&endpoints, "/pages");
        for (path, label, cache) in [
            ("/api/a", "/api/a", CacheRule::Streamed),
            ("/api/b/7", "/api/b/{id}", CacheRule::Revalidate),
            ("/api/a/7", OTHER_LABEL, CacheRule::Revalidate),
            ("/pages/x", "/pages", CacheRule::NoHeaders),
            ("/x", OTHER_LABEL, CacheRule::NoHeaders),
        ] {
            let rules = table.get(path);
            assert_eq!((rules.metrics_label, rules.cache), (label, cache), "{path}");
        }
    }
}
