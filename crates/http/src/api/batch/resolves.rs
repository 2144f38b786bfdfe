//! Consecutive resolves, which share one read of the store.
//!
//! Their lookups then overlap on LMDB and are one statement on PostgreSQL, and their policies are loaded together.

use std::{collections::VecDeque, panic::AssertUnwindSafe, pin::pin, sync::Arc};

use axum::{extract::FromRef, response::Response};
use futures_util::FutureExt;
use precast_node::{Node, Requester, Resolved};
use precast_protocol::Uri;

use super::{inner_request::InnerRequest, step::Step};
use crate::{
    api::resolve,
    base::public_url::PublicUrl,
    gateway::Gateway,
    routing::{caching::Caching, routes::run_handler, state::HandlerState},
};

/// As many as the largest page has rows, so a run takes no more time or memory than a query can.
const MAX_RESOLVES_PER_RUN: usize = 100;

type Outcome = precast_node::Result<Resolved>;

/// What the first steps resolve, if there are several. One alone is better off with the cache of answers.
pub(super) fn leading_uris(steps: &VecDeque<Step>) -> Option<Vec<Uri>> {
    let uri_of = |step: &Step| {
        let inner = step.inner.as_ref().ok().filter(|_| step.depends_on.is_empty())?;
        resolve::joinable_uri(&inner.request)
    };
    let uris = Vec::from_iter(steps.iter().take(MAX_RESOLVES_PER_RUN).map_while(uri_of));
    (uris.len() > 1).then_some(uris)
}

/// `None` if they have to run one by one, so that whatever is wrong with one leaves the others alone.
pub(super) async fn read(node: &Node, requester: &Requester, uris: &[Uri]) -> Option<Vec<Outcome>> {
    AssertUnwindSafe(node.reader().resolve_all(requester, uris)).catch_unwind().await.ok()?
}

/// Does what the router and the handler do with a lone resolve's outcome.
pub(super) struct Responder {
    node: Arc<Node>,
    public_url: PublicUrl,
    gateway: Arc<Gateway>,
}

impl Responder {
    pub(super) fn new(state: &HandlerState) -> Self {
        Self {
            node: FromRef::from_ref(state),
            public_url: FromRef::from_ref(state),
            gateway: FromRef::from_ref(state),
        }
    }

    pub(super) async fn respond(
        &self,
        requester: &Requester,
        mut inner: InnerRequest,
        outcome: Outcome,
    ) -> Response {
        let caching = Caching::of(inner.rules.cache, &mut inner.request, requester);
        let handler = async { resolve::respond(&self.node, &self.public_url, &self.gateway, outcome?).await };
        run_handler(pin!(handler), caching).await
    }
}
