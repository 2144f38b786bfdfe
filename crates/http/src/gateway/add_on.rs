//! One add-on: its settings, its connections, and what it last said about itself.

use std::{
    collections::BTreeMap,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use axum::{
    body::Body,
    http::{
        Uri,
        uri::{Authority, PathAndQuery, Scheme},
    },
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use tokio::sync::Notify;

use crate::limits::usage::UsageTracker;

/// Node.js closes an idle connection after five seconds, and a request that is sent just then is lost.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// What an operator says about one add-on.
#[derive(Clone, Debug)]
pub struct AddOnSettings {
    /// For the log, the dashboard and the `cc-service` header.
    pub name: String,
    /// Where it speaks plain HTTP.
    pub address: Authority,
    /// The paths that it answers, each with all below it. None ends with `/`, so the root is empty.
    pub mount_points: Vec<String>,
    /// What is put before the templates in its `/cc-info`.
    pub discovery_prefix: String,
    /// Whether it gets the target as it came, and not with the mount point cut off.
    pub preserves_path: bool,
    /// Whether the gateway allows any origin for it.
    pub injects_cors: bool,
    /// Whether it is told who has sent a request.
    pub authenticates: bool,
    /// How long it may keep a request waiting.
    pub timeout: Duration,
}

pub(crate) struct AddOn {
    pub(crate) settings: AddOnSettings,
    pub(super) client: Client<HttpConnector, Body>,
    /// Its open requests and WebSockets.
    pub(super) usage: UsageTracker,
    /// Has its status checked ahead of time.
    pub(super) has_failed: Notify,
    status: Mutex<Status>,
}

/// What asking for its `/cc-info` has shown.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Status {
    /// Why it gave no answer the last time.
    pub(crate) problem: Option<String>,
    /// From its last answer, with the templates as clients are to use them.
    pub(crate) endpoints: BTreeMap<String, String>,
}

impl AddOn {
    pub(super) fn new(settings: AddOnSettings) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(connector);
        Self {
            settings,
            client,
            usage: UsageTracker::default(),
            has_failed: Notify::new(),
            status: Mutex::default(),
        }
    }

    pub(crate) fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn url_of(&self, target: PathAndQuery) -> Uri {
        let url = Uri::builder().scheme(Scheme::HTTP).authority(self.settings.address.clone());
        url.path_and_query(target).build().expect("it has all three parts")
    }
}

/// Only the innermost cause says anything.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}
