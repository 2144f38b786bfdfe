//! Gives fetching its way to the store.

use async_trait::async_trait;
use precast_protocol::{Host, SignedDocument};
use precast_store::Name;

use super::{
    committer::Committer,
    copies::{StoreCopy, table_of},
    submission::Submission,
};
use crate::{
    access::{TAGS, check_unblocked},
    base::Result,
    remote::{CopyKind, RemoteStorage},
};

#[async_trait]
impl RemoteStorage for Committer {
    async fn copy(&self, kind: CopyKind, key: &str) -> Result<Option<String>> {
        self.database().get(&table_of(kind).0, key).await
    }

    async fn store_copy(&self, kind: CopyKind, key: &str, text: &str) -> Result<()> {
        if self.copy(kind, key).await?.as_deref() != Some(text) {
            self.database().write(StoreCopy { kind, key: key.to_owned(), text: text.to_owned() }).await?;
        }
        Ok(())
    }

    async fn store_entity(&self, signed: &SignedDocument) -> Result<()> {
        let document = signed.parse()?;
        let stored =
            self.database().raw_snapshot().await?.entry(Name::Entity(document.author.as_str())).await?;
        if stored.is_none_or(|stored| stored.created_at < document.created_at) {
            self.commit_one(Submission::new(signed.clone())?).await?;
        }
        Ok(())
    }

    async fn check_peer_allowed(&self, peer: &Host) -> Result<()> {
        check_unblocked(peer.as_str(), self.database().get(&TAGS, peer.as_str()).await?.as_deref())
    }
}
