//! Policy Documents by URL (CIP-12 §5.3.2). The last good copy is stored, and is used through any outage.

use std::sync::Arc;

use precast_policy::Policy;
use precast_store::Shelf;

use super::{Answer, Found, Want, fetch::host_failure, found};
use crate::{Error, Node, Requester, Result, outbound::Failure, view::View};

/// The published policies have one or two kilobytes.
const MAX_POLICY_BYTES: usize = 65_536;

impl View<'_> {
    /// The policy at `url`: `Some(None)` if it cannot be resolved, and `None` if that is not known yet.
    pub(crate) fn policy(&mut self, url: &str) -> Option<Option<Arc<Policy>>> {
        Some(self.remote(Want::Policy(url.to_owned()))?.ok().map(|policy| found!(Policy, policy).0))
    }
}

/// The stored copy, or else our own rendering of a published policy.
pub(super) fn revive(url: &str, stored: &str) -> Option<Found> {
    let policy = Policy::compile(stored).ok().or_else(|| precast_policy::published(url))?;
    Some(Found::Policy((policy.into(), stored.len())))
}

impl Node {
    /// The Policy Document that this server applies for `url`, fetched if need be. Only its residents may ask, who can
    /// have any URL fetched by a commit too.
    pub async fn policy_document(&self, requester: &Requester, url: &str) -> Result<String> {
        let account = self.core.store.snapshot().await?.note(Shelf::Registration, requester.ccid()?).await?;
        account.ok_or_else(|| Error::Refused("only a resident of this server may ask".into()))?;
        if url.len() > precast_policy::MAX_URL_BYTES {
            return Err(Error::invalid("url", format!("more than {} bytes", precast_policy::MAX_URL_BYTES)));
        }
        // Whoever asks may have just mended the document.
        let want = Want::Policy(url.to_owned());
        self.core.memo.forget_failure(&want);
        Error::tolerate(self.look_up(want).await)?
            .map_err(|problem| Error::NotFound(format!("this server cannot use that policy: {problem}")))?;
        let copy = self.core.store.snapshot().await?.note(Shelf::Policy, url).await?;
        copy.or_else(|| precast_policy::published_text(url))
            .ok_or_else(|| Error::internal("a policy's copy was not stored"))
    }

    pub(super) async fn fetch_policy(&self, url: &str) -> Option<Answer> {
        let error = match self.core.outbound.get(url, MAX_POLICY_BYTES).await {
            Ok(text) => match Policy::compile(&text) {
                Ok(policy) => {
                    self.keep_copy(Shelf::Policy, url, &text).await;
                    return Some(Ok(Found::Policy((policy.into(), text.len()))));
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
