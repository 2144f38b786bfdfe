//! What deciding a commit will read, as far as that can be told beforehand. See `Mutation::prefetch`.
//!
//! It follows the usual path of each kind: posts, edits, likes, follows, their deletes, and rows from other servers.

use std::collections::BTreeSet;

use precast_protocol::{Cdid, Proof, Resource, SignedDocument, Uri, key};
use precast_store::{Ack, Entry, Name, Reach, Role, Set, Side, Snapshot};

use super::{
    checks::block_key,
    delete_target::DeleteTarget,
    remote_deletes,
    submission::{Operation, Submission},
};
use crate::{
    access::{HIDDEN_VERSION, TAGS},
    base::Result,
    engine::{ACCOUNTS, AuthorStats, SERVERS, SETTINGS, TIMELINE_POLICY_COPIES},
    fanout::{DELIVERIES, UNREAD, WATCHERS},
};

pub(crate) async fn prefetch(preview: &mut dyn Snapshot, home: &str, submission: &Submission) -> Result<()> {
    let (document, author) = (&submission.document, submission.document.author.as_str());
    let mut reads = Reads { preview, home, author, namespaces: BTreeSet::new(), ancestors: BTreeSet::new() };
    reads.preview.entry(Name::Cdid(document.cdid)).await?;
    SETTINGS.get(reads.preview, HIDDEN_VERSION).await?;
    reads.subkey(&submission.signed).await?;
    reads.namespace(author).await?;
    reads.namespace(document.owner()).await?;

    let (href, mut distributes) =
        (document.ccfs(), Vec::from_iter(document.distributes.iter().map(ToString::to_string)));
    match &submission.operation {
        Operation::Record(record) => {
            if let Some(stored) = reads.record(&record.key).await? {
                distributes.extend_from_slice(stored.distributes());
            }
            if let Some(reference) = &record.reference {
                remote_deletes::prefetch(reads.preview, author, &reference.href).await?;
                reads.uri(&reference.href).await?;
            }
            return reads.rows(&record.key, None, &distributes).await;
        }
        Operation::Association(association) => {
            reads.preview.entry(Name::Association(association.identity)).await?;
            reads.target(&association.target).await?;
        }
        Operation::Ack(ack) | Operation::Acked(ack, _) => reads.ack(ack, &document.schema).await?,
        Operation::Delete(DeleteTarget::Version(uri)) => {
            let found = reads.uri(&uri.to_string()).await?;
            reads.removal(found).await?;
        }
        Operation::Delete(target) => {
            if let Some(key) = target.single_key() {
                reads.preview.versions(key, Reach::Key, 1).await?;
                let found = reads.record(key).await?;
                reads.removal(found).await?;
            }
        }
        Operation::Entity(_) => {}
    }
    reads.rows(&href, None, &distributes).await
}

struct Reads<'a> {
    preview: &'a mut dyn Snapshot,
    /// This server's domain.
    home: &'a str,
    author: &'a str,
    /// Those that have been read already. A post's timelines mostly share them.
    namespaces: BTreeSet<String>,
    ancestors: BTreeSet<String>,
}

impl Reads<'_> {
    /// A generated Reference has the proof of its bundled target.
    async fn subkey(&mut self, signed: &SignedDocument) -> Result<()> {
        for proof in signed.references.values().chain([signed]).map(|signed| &signed.proof) {
            if let Proof::Subkey { key, .. } = proof
                && let Ok(uri) = key.parse::<Uri>()
            {
                self.slot(&uri.to_string_without_hint()).await?;
            }
        }
        Ok(())
    }

    /// Where an owner lives, whether it has blocked the author, and who is told of writes there.
    async fn namespace(&mut self, owner: &str) -> Result<()> {
        if !self.namespaces.insert(owner.into()) {
            return Ok(());
        }
        let block = block_key(owner, self.author);
        let found = self.preview.entries(&[Name::Entity(owner), Name::Record(&block)]).await?;
        ACCOUNTS.contains(self.preview, owner).await?;
        WATCHERS.contains(self.preview, owner).await?;
        UNREAD.contains(self.preview, owner).await?;
        if owner == self.author {
            self.stats(owner).await?;
            TAGS.contains(self.preview, owner).await?;
            if let Some(Role::Entity(entity)) = found[0].as_ref().map(|entry| &entry.role)
                && entity.domain != self.home
            {
                TAGS.contains(self.preview, &entity.domain).await?;
                SERVERS.contains(self.preview, &entity.domain).await?;
                DELIVERIES.state(self.preview, &entity.domain).await?;
            }
        }
        Ok(())
    }

    async fn stats(&mut self, author: &str) -> Result<()> {
        AuthorStats::if_counted(self.preview, author).await.map(drop)
    }

    /// The current record at a key, having asked for the deleted one too.
    async fn slot(&mut self, key: &str) -> Result<Option<Entry>> {
        Ok(self.preview.entries(&[Name::Record(key), Name::Deleted(key)]).await?.remove(0))
    }

    /// A key with its policy stack.
    async fn record(&mut self, key: &str) -> Result<Option<Entry>> {
        let (found, mut timelines) = (self.slot(key).await?, Vec::new());
        for ancestor in key::ancestors(key) {
            if self.ancestors.insert(ancestor.into()) {
                let above = self.preview.entry(Name::Record(ancestor)).await?;
                timelines.extend(above.iter().flat_map(Entry::distributes).cloned());
            }
        }
        for timeline in timelines.iter().chain(found.iter().flat_map(Entry::distributes)) {
            self.slot(timeline).await?;
            self.namespace(key::owner(timeline)).await?;
        }
        Ok(found)
    }

    /// The document that a URI names.
    async fn uri(&mut self, text: &str) -> Result<Option<Entry>> {
        let Ok(uri) = text.parse::<Uri>() else { return Ok(None) };
        self.namespace(&uri.owner.to_string()).await?;
        match uri.resource {
            Resource::Document(cdid) => Ok(self.preview.entry(Name::Cdid(cdid)).await?),
            _ => self.record(&uri.to_string_without_hint()).await,
        }
    }

    /// A record that has associations.
    async fn target(&mut self, key: &str) -> Result<()> {
        self.preview.counts(Set::Associations(key, None)).await?;
        self.record(key).await.map(drop)
    }

    /// A document's rows in its timelines. One that goes may have rows under its CDID too.
    async fn rows(&mut self, href: &str, removed: Option<Cdid>, timelines: &[String]) -> Result<()> {
        let name = Cdid::hash_based(href);
        for timeline in timelines {
            let row = format!("{timeline}/{name}");
            self.namespace(key::owner(timeline)).await?;
            TIMELINE_POLICY_COPIES.contains(self.preview, timeline).await?;
            self.record(&row).await?;
            if let Some(cdid) = removed {
                self.preview.entry(Name::Record(&format!("{timeline}/{cdid}"))).await?;
                self.preview.counts(Set::Associations(&row, None)).await?;
            }
        }
        Ok(())
    }

    async fn removal(&mut self, found: Option<Entry>) -> Result<()> {
        let Some(entry) = found else { return Ok(()) };
        self.stats(&entry.author).await?;
        match &entry.role {
            Role::Record(record) => self.target(&record.key).await?,
            Role::Association(association) => self.target(&association.target).await?,
            _ => {}
        }
        self.rows(&entry.href(), Some(entry.cdid), entry.distributes()).await
    }

    async fn ack(&mut self, ack: &Ack, schema: &str) -> Result<()> {
        self.namespace(&ack.to).await?;
        for (side, holder) in [(Side::From, self.author), (Side::To, &ack.to)] {
            self.preview.counts(Set::Acks(side, holder)).await?;
            if let Some(stored) =
                self.preview.entry(Name::Ack { side, from: self.author, to: &ack.to, schema }).await?
            {
                self.rows(&stored.href(), Some(stored.cdid), stored.distributes()).await?;
            }
        }
        Ok(())
    }
}
