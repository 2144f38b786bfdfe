//! Policy Documents by URL (CIP-12 §5.3.2). The last good copy is stored, and is used through any outage.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use moka::sync::Cache;
use precast_policy::Policy;
use precast_protocol::Time;
use precast_store::{Effect, Shelf};

use super::{Found, Want};
use crate::{Error, Node, Result, outbound::Failure, view::View, writer::Write};

/// The published policies have one or two kilobytes.
const MAX_POLICY_BYTES: usize = 65_536;
const MAX_CACHED_BYTES: u64 = 4 << 20;
const FRESH_FOR: Duration = Duration::from_mins(10);
const RETRY_AFTER: Duration = Duration::from_mins(1);

pub(crate) struct Policies {
    known: Cache<String, Arc<Known>>,
    /// Lets all who want one URL at once share a fetch.
    loading: moka::future::Cache<String, Arc<Known>>,
}

struct Known {
    /// `None` if there has never been a good copy.
    policy: Option<Arc<Policy>>,
    text: String,
    refresh_at: AtomicI64,
}

impl Default for Policies {
    fn default() -> Self {
        let weigh = |url: &String, known: &Arc<Known>| (256 + url.len() + known.text.len()) as u32;
        Self {
            known: Cache::builder().weigher(weigh).max_capacity(MAX_CACHED_BYTES).build(),
            loading: moka::future::Cache::new(0),
        }
    }
}

impl Known {
    fn new(policy: Option<Policy>, text: String, refresh_at: Time) -> Arc<Self> {
        Arc::new(Self { policy: policy.map(Arc::new), text, refresh_at: refresh_at.unix_nanos().into() })
    }

    /// True for just one caller when the copy is due. If its fetch fails, the next is due a minute later.
    fn claim_refresh(&self, now: Time) -> bool {
        let postpone = |due: i64| (due <= now.unix_nanos()).then(|| (now + RETRY_AFTER).unix_nanos());
        self.refresh_at.fetch_update(Relaxed, Relaxed, postpone).is_ok()
    }
}

impl View<'_> {
    /// The policy at `url`: `Some(None)` if it cannot be resolved, and `None` if that is not known yet.
    pub(crate) fn policy(&mut self, url: &str) -> Option<Option<Arc<Policy>>> {
        if let Some(known) = self.core.policies.known.get(url) {
            if known.claim_refresh(self.now) {
                self.lookups.stale.push(url.to_owned());
            }
            return Some(known.policy.clone());
        }
        match self.lookups.get(Want::Policy(url.to_owned()))? {
            Found::Policy(policy) => Some(policy.clone()),
            _ => None,
        }
    }
}

impl Node {
    /// `None` if we failed to look, which says nothing about the policy and so must not count as its failure.
    pub(super) async fn load_policy(&self, url: &str) -> Option<Option<Arc<Policy>>> {
        let policies = &self.core.policies;
        let load = async {
            let known = self
                .first_copy(url)
                .await
                .inspect_err(|error| tracing::warn!(?url, %error, "policy not loaded"));
            known.ok().inspect(|known| policies.known.insert(url.to_owned(), known.clone()))
        };
        Some(policies.loading.optionally_get_with_by_ref(url, load).await?.policy.clone())
    }

    async fn first_copy(&self, url: &str) -> Result<Arc<Known>> {
        let stored = self.core.store.snapshot().await?.note(Shelf::Policy, url).await?.unwrap_or_default();
        if let Some(policy) = Policy::compile(&stored).ok().or_else(|| precast_policy::published(url)) {
            return Ok(Known::new(Some(policy), stored, Time::MIN));
        }
        let fetched = self.fetch_policy(url, "").await?;
        Ok(fetched.unwrap_or_else(|| Known::new(None, String::new(), self.core.clock.now() + RETRY_AFTER)))
    }

    pub(super) fn refresh_policy_later(&self, url: String) {
        let node = self.clone();
        tokio::spawn(async move {
            let known = &node.core.policies.known;
            let previous = known.get(&url);
            match node.fetch_policy(&url, previous.as_ref().map_or("", |previous| &previous.text)).await {
                Ok(Some(fetched)) => known.insert(url, fetched),
                Ok(None) => {}
                Err(error) => tracing::warn!(?url, %error, "policy not refreshed"),
            }
        });
    }

    /// Fetches a policy and stores it if it has changed. `None` if its host gives no usable one.
    async fn fetch_policy(&self, url: &str, previous: &str) -> Result<Option<Arc<Known>>> {
        let compiled = match self.core.outbound.get(url, MAX_POLICY_BYTES).await {
            Ok(text) => {
                Policy::compile(&text).map(|policy| (policy, text)).map_err(|error| error.to_string())
            }
            Err(Failure::Busy) => return Err(Error::internal(Failure::Busy)),
            Err(Failure::Offline) => return Ok(None),
            Err(failure) => Err(failure.to_string()),
        };
        let Ok((policy, text)) =
            compiled.inspect_err(|reason| tracing::warn!(?url, ?reason, "policy not fetched"))
        else {
            return Ok(None);
        };
        if text != previous {
            let copy = Effect::Note { shelf: Shelf::Policy, name: url.to_owned(), text: Some(text.clone()) };
            // The policy is good even if the disk is full.
            if let Err(error) = Box::pin(self.write_one(Write::Plain(vec![copy]))).await {
                tracing::warn!(?url, %error, "policy not stored");
            }
        }
        Ok(Some(Known::new(Some(policy), text, self.core.clock.now() + FRESH_FOR)))
    }
}
