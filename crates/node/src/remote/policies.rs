//! Policy Documents by URL (CIP-12 §5.3.2). The last good copy is stored, and is used through any outage.

use std::sync::Arc;

use precast_policy::Policy;

use super::{
    failures::host_failure,
    fetch_key::{Answer, FetchKey, Found, found},
    fetcher::Remote,
    lookups::Lookups,
    outbound::Failure,
    storage::CopyKind,
};
use crate::base::{Error, Result};

/// The published policies have one or two kilobytes.
const MAX_POLICY_BYTES: usize = 65_536;

impl Lookups {
    /// The policy at `url`: `Some(None)` if it cannot be resolved, and `None` if that is not known yet.
    pub(crate) fn policy(&mut self, url: &str) -> Option<Option<Arc<Policy>>> {
        Some(self.get(FetchKey::Policy(url.to_owned()))?.ok().map(|policy| found!(Policy, policy).0))
    }

    /// The text of that policy, if it has been fetched.
    pub(crate) fn policy_text(&mut self, url: &str) -> Option<Arc<str>> {
        let (_, text) = found!(Policy, self.get(FetchKey::Policy(url.to_owned()))?.ok()?);
        (!text.is_empty()).then_some(text)
    }
}

/// The stored copy, or else our own rendering of a published policy.
pub(super) fn from_copy(url: &str, stored: &str) -> Option<Found> {
    let policy = Policy::compile(stored).ok().or_else(|| precast_policy::published(url))?;
    Some(Found::Policy((policy.into(), stored.into())))
}

impl Remote {
    /// The text of the policy that this server applies for `url`. A failure is not taken from the cache, since whoever
    /// asks may have just mended the document.
    pub(crate) async fn policy_document(self: &Arc<Self>, url: &str) -> Result<String> {
        let key = FetchKey::Policy(url.to_owned());
        self.cache.forget_failure(&key);
        let (_, text) = found!(Policy, self.look_up(key).await?);
        Ok(if text.is_empty() {
            precast_policy::published_text(url).unwrap_or_default()
        } else {
            text.to_string()
        })
    }

    pub(super) async fn fetch_policy(&self, url: &str) -> Option<Answer> {
        let error = match self.outbound.get(url, MAX_POLICY_BYTES).await {
            Ok(text) => match Policy::compile(&text) {
                Ok(policy) => {
                    self.store_copy(CopyKind::Policy, url, &text).await;
                    return Some(Ok(Found::Policy((policy.into(), text.into()))));
                }
                Err(error) => Error::Unavailable(error.to_string()),
            },
            Err(Failure::Offline) => return host_failure(url, Failure::Offline).map(Err),
            Err(failure) => host_failure("its host", failure)?,
        };
        tracing::warn!(?url, reason = ?error.to_string(), "policy not fetched");
        Some(Err(error))
    }
}
