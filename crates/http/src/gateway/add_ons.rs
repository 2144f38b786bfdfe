//! All add-ons together: which one a path belongs to, and the discovery document with their names.

use std::{
    sync::{Arc, PoisonError, RwLock},
    time::Duration,
};

use precast_node::{Node, StoredSettings};
use precast_protocol::{Discovery, endpoint};
use tokio::time::{sleep, timeout};

use super::{
    add_on::{AddOn, AddOnSettings, Status},
    discovery,
    mount::Mount,
};
use crate::base::public_url::PublicUrl;

const POLL_INTERVAL: Duration = Duration::from_mins(1);
/// An add-on often starts a moment after the server.
const POLL_INTERVAL_WHILE_DOWN: Duration = Duration::from_secs(2);

pub(crate) struct Gateway {
    pub(crate) add_ons: Vec<Arc<AddOn>>,
    /// The longest mount point first.
    mounts: Vec<Mount>,
    public_url: PublicUrl,
    own_discovery: Discovery,
    discovery: RwLock<Arc<Discovery>>,
}

impl Gateway {
    /// Asks the add-ons for their names in the background, so that no request waits for that.
    pub(crate) fn start(
        settings: Vec<AddOnSettings>,
        own_discovery: Discovery,
        public_url: PublicUrl,
        node: &Node,
    ) -> Arc<Self> {
        let add_ons = Vec::from_iter(settings.into_iter().map(AddOn::new).map(Arc::new));
        let mut mounts = Vec::from_iter(add_ons.iter().flat_map(|add_on| Mount::all_of(add_on, &public_url)));
        mounts.sort_by_key(|mount| std::cmp::Reverse(mount.point.len()));
        let discovery = RwLock::new(own_discovery.clone().into());
        let gateway = Arc::new(Self { add_ons, mounts, public_url, own_discovery, discovery });
        for add_on in gateway.add_ons.clone() {
            let (gateway, stored) = (gateway.clone(), Arc::new(node.stored_settings()));
            node.tasks()
                .spawn("add-on discovery", move || gateway.clone().poll(add_on.clone(), stored.clone()));
        }
        gateway
    }

    /// The most specific mount that has a path.
    pub(crate) fn mount_for(&self, path: &str) -> Option<&Mount> {
        self.mounts.iter().find(|mount| mount.contains(path))
    }

    pub(crate) fn discovery(&self) -> Arc<Discovery> {
        self.discovery.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Where an add-on that stores files resolves a hash, if there is one.
    pub(crate) fn blob_url(&self, sha256: &str) -> Option<String> {
        let template =
            |add_on: &Arc<AddOn>| add_on.status().endpoints.get(endpoint::STORAGE_RESOLVE).cloned();
        let target = self.add_ons.iter().rev().find_map(template)?.replace("{hash}", sha256);
        Some(if target.starts_with('/') { self.public_url.join(&target) } else { target })
    }

    /// Its names are stored, so that what it has replaced stays replaced if it is down when the server starts.
    async fn poll(self: Arc<Self>, add_on: Arc<AddOn>, stored: Arc<StoredSettings>) {
        let AddOnSettings { name, mount_points, .. } = &add_on.settings;
        let setting = format!("add-on at {}", mount_points.first().unwrap_or(name));
        let mut saved = stored.get(&setting).await.ok().flatten();
        if let Some(endpoints) = saved.as_ref().and_then(|text| serde_json::from_str(text).ok()) {
            self.set_status(&add_on, Status { problem: Some("not asked yet".into()), endpoints });
        }
        loop {
            let before = add_on.status().clone();
            let status = match discovery::fetch_endpoints(&add_on).await {
                Ok(endpoints) => Status { problem: None, endpoints },
                Err(problem) => Status { problem: Some(problem), ..before.clone() },
            };
            if status != before {
                match &status.problem {
                    Some(problem) => tracing::warn!(?name, ?problem, "add-on does not answer"),
                    None => tracing::info!(?name, endpoints = status.endpoints.len(), "add-on answers"),
                }
                self.set_status(&add_on, status.clone());
            }
            let text = serde_json::json!(status.endpoints).to_string();
            if saved.as_deref().unwrap_or("{}") != text && stored.set(&setting, text.clone()).await.is_ok() {
                saved = Some(text);
            }
            sleep(POLL_INTERVAL_WHILE_DOWN).await;
            if status.problem.is_none() {
                _ = timeout(POLL_INTERVAL - POLL_INTERVAL_WHILE_DOWN, add_on.has_failed.notified()).await;
            }
        }
    }

    fn set_status(&self, add_on: &AddOn, status: Status) {
        let mut discovery = self.discovery.write().unwrap_or_else(PoisonError::into_inner);
        *add_on.status() = status;
        let statuses = Vec::from_iter(self.add_ons.iter().map(|add_on| add_on.status().clone()));
        *discovery = discovery::merge(&self.own_discovery, &statuses).into();
    }
}
