//! What fetching needs of this server's own data. A higher layer implements it, so that this one knows no store.

use async_trait::async_trait;
use precast_protocol::{Host, SignedDocument};

use crate::base::Result;

/// A fetched text that is stored, so that it outlasts a restart while its host is down.
#[derive(Clone, Copy, Debug)]
pub(crate) enum CopyKind {
    /// A Policy Document, by URL.
    Policy,
    /// The `policy` member of another server's timeline, by the timeline's key.
    TimelinePolicy,
    /// A discovery document, by domain.
    Server,
}

#[async_trait]
pub(crate) trait RemoteStorage: Send + Sync {
    async fn copy(&self, kind: CopyKind, key: &str) -> Result<Option<String>>;

    async fn store_copy(&self, kind: CopyKind, key: &str, text: &str) -> Result<()>;

    /// Commits an Entity Document, unless a newer one is held.
    async fn store_entity(&self, signed: &SignedDocument) -> Result<()>;

    /// Fails if the operator has blocked the server.
    async fn check_peer_allowed(&self, peer: &Host) -> Result<()>;
}
