//! Commits from the log of the server that this one replaces.
//!
//! That server has authorised each one, under policies, blocks and subkeys that may have changed since, and some have
//! no proof at all (CIP-1 §7.5 leaves those to the operator). So they are only put in their places. Its References and
//! `acked` documents are lines of their own, and nothing is distributed or announced.

use precast_protocol::{Document, Proof, Resource, SignedDocument, Uri, key};
use precast_store::{Effect, Entity, Entry, Name, Record, Role, Status};

use super::{
    decision::Decision,
    delete_target::DeleteTarget,
    distribution::remove_stale_references,
    key_slot::{KeySlot, version_time},
    proof::address_in,
    removal::Removal,
    roles::{is_v1_alias, role_of},
    submission::{Submission, entry_of},
};
use crate::{
    access::{AccessView, Gate, Requester},
    base::{Error, Result},
};

/// As for a document's own schema.
const MAX_SCHEMA_BYTES: usize = 1024;

pub(crate) struct DumpedCommit {
    pub(crate) document: Document,
    pub(crate) entry: Entry,
    has_no_proof: bool,
}

impl DumpedCommit {
    /// A signature is verified as far as the line alone allows.
    pub(crate) fn parse(line: &str) -> Result<Self> {
        let body = Submission::parse_body(line.as_bytes())?;
        let signed: SignedDocument =
            serde_json::from_value(body).map_err(|error| Error::invalid("not a commit", error))?;
        let document = if matches!(signed.proof, Proof::Direct { .. }) {
            signed.verify_direct()
        } else {
            signed.parse()
        }?;
        if let Proof::Subkey { key, .. } = &signed.proof
            && address_in(key).is_some_and(|named| signed.signer().ok() != Some(named))
        {
            return Err(Error::invalid("proof.signature", "not made by the subkey at proof.key"));
        }
        let entry = entry_of(&signed, &document, role_of(&signed, &document)?);
        Ok(Self { document, entry, has_no_proof: matches!(signed.proof, Proof::Other(_)) })
    }

    /// Fails with [`Error::NotFound`] if a later line may bring what it needs. Unless it `may_wait`, it does with less.
    ///
    /// For a delete, `rows` are the keys of the rows that point at its targets on other servers.
    pub(crate) async fn decide(
        &self,
        view: &mut AccessView<'_>,
        rows: &[String],
        may_wait: bool,
    ) -> Result<Decision> {
        let entry = self.entry.clone();
        if view.snapshot.entry(Name::Cdid(entry.cdid)).await?.is_some() {
            return Ok(Decision::default());
        }
        let author = view
            .entity(&entry.author)
            .await?
            .cloned()
            .unwrap_or(Entity { domain: String::new(), alias: None });
        let author = Requester::entity(&entry.author, &author, None);
        let mut decision = match &entry.role {
            Role::Entity(entity)
                if entity.domain == view.server.settings.domain.as_str()
                    && !view.is_registered(&entry.author).await? =>
            {
                return Err(has_no_account(&entry.author));
            }
            Role::Entity(_) => next_version(view, entry, &author, Status::Retained).await?,
            Role::Delete { .. } => self.delete(view, &author, rows).await?,
            // The timeline of a user who has left goes on protecting what others have sent to it.
            Role::Record(record)
                if record.policy.is_some()
                    && entry.owner() == entry.author
                    && view.entity(&entry.author).await?.is_none() =>
            {
                Decision::apply(vec![
                    Effect::Log(entry.into()),
                    Effect::Retire(self.entry.cdid, Status::Withdrawn),
                ])
            }
            _ if !view.manages(entry.owner()).await? => return Err(has_no_account(entry.owner())),
            Role::Ack(_) => next_version(view, entry, &author, Status::Forgotten).await?,
            Role::Association(association) => {
                match &view.snapshot.entries(&[Name::Record(&association.target), entry.name()]).await?[..] {
                    [None, _] => {
                        return Err(Error::NotFound(format!("there is no record at {}", association.target)));
                    }
                    [_, None] => Decision::apply(vec![Effect::Log(entry.into())]),
                    _ => Decision::default(),
                }
            }
            Role::Record(_) if entry.reference().is_some() => {
                let entry = self.place_reference(view, &author, may_wait).await?;
                put(view, entry, &author).await?
            }
            Role::Record(_) => put(view, entry, &author).await?,
        };
        decision.events.clear();
        Ok(decision)
    }

    /// It spares what is dated after it, whatever the order of the lines.
    async fn delete(
        &self,
        view: &mut AccessView<'_>,
        author: &Requester,
        rows: &[String],
    ) -> Result<Decision> {
        let (target, mut removal) =
            (DeleteTarget::parse(&self.document)?, Removal::new(author, Status::Deleted));
        // No server runs yet, and later lines must find the associations gone.
        removal.deferrals_left = 0;
        let is_meant = |entry: &Entry| {
            matches!(target, DeleteTarget::Version(_)) || version_time(entry) <= self.document.created_at
        };
        for cdid in target.list(view).await? {
            let found = view.snapshot.entry(Name::Cdid(cdid)).await?;
            let is_deletable = |entry: &Entry| matches!(entry.role, Role::Record(_) | Role::Association(_));
            removal.remove(view, found.filter(is_meant).filter(is_deletable).as_slice()).await?;
        }
        for key in rows {
            let row =
                view.snapshot.entry(Name::Record(key)).await?.filter(|row| row.generated_href().is_some());
            removal.remove_references(view, row.filter(is_meant).as_slice()).await?;
        }
        let mut decision = removal.finish();
        if decision.effects.is_empty() {
            return Err(Error::NotFound("there is nothing to delete".into()));
        }
        decision.effects.insert(0, Effect::Log(self.entry.clone().into()));
        Ok(decision)
    }

    /// The entry of a Reference, with its target's time and schema. A dump has no target that is on another server.
    async fn place_reference(
        &self,
        view: &mut AccessView<'_>,
        author: &Requester,
        may_wait: bool,
    ) -> Result<Entry> {
        let mut entry = self.entry.clone();
        let Some(Ok(href)) = self.document.href().map(str::parse::<Uri>) else { return Ok(entry) };
        let mut target = view.held(std::slice::from_ref(&href)).await?.remove(0);
        let is_target_ours = view.manages(&href.owner.to_string()).await?;
        if self.has_no_proof
            && is_made_by_its_author(&entry, &href, target.as_ref())
            && let Role::Record(Record { reference: Some(reference), .. }) = &mut entry.role
        {
            reference.is_generated = false;
        }
        let is_generated = entry.generated_href().is_some();
        if target.is_none() && is_target_ours && (is_generated || may_wait) {
            return Err(Error::NotFound(format!("its target {href} is gone")));
        }
        if is_generated && !self.has_no_proof && target.as_ref().is_some_and(|it| !is_place_of(it, &entry)) {
            return Err(Error::NotFound(format!("its target {href} is not in this timeline any more")));
        }
        if !is_generated {
            let readable = Gate { view, requester: author }.admit(vec![target]).await?.remove(0);
            target = readable.map(|it| it.entry().clone());
        }
        let declared =
            self.document.value["schema"].as_str().filter(|it| (1..=MAX_SCHEMA_BYTES).contains(&it.len()));
        match (target, declared) {
            (Some(target), _) => (entry.effective_at, entry.schema) = (target.created_at, target.schema),
            // The old server listed it by that, and the official client finds a list's communities so.
            (None, Some(declared))
                if !is_generated && !is_target_ours && view.manages(&entry.author).await? =>
            {
                entry.schema = declared.into();
            }
            _ => {}
        }
        Ok(entry)
    }
}

fn has_no_account(owner: &str) -> Error {
    Error::Misdirected(format!("{owner} has no account here, or has moved away"))
}

/// For an entity or an ack, of which the latest counts.
async fn next_version(
    view: &mut AccessView<'_>,
    entry: Entry,
    author: &Requester,
    replaced: Status,
) -> Result<Decision> {
    let stored = view.snapshot.entry(entry.name()).await?;
    if stored.as_ref().is_some_and(|stored| stored.created_at >= entry.created_at) {
        return Ok(Decision::default());
    }
    let mut decision = remove_stale_references(view, author, &entry, stored.as_ref()).await?;
    decision.effects.push(Effect::Log(entry.into()));
    decision.effects.extend(stored.map(|stored| Effect::Retire(stored.cdid, replaced)));
    Ok(decision)
}

/// Tells a list entry or a bookmark from a timeline's row when neither has a proof. A row has the author of its target,
/// and lies in a timeline that the target names.
fn is_made_by_its_author(entry: &Entry, href: &Uri, target: Option<&Entry>) -> bool {
    let is_row = match target {
        Some(target) => target.author == entry.author && is_place_of(target, entry),
        // A like is in the namespace of what it likes.
        None => !matches!(href.resource, Resource::Record(_)) || href.owner.to_string() == entry.author,
    };
    entry.owner() == entry.author && !is_row
}

/// Whether a Reference lies in a timeline that its target names, or is an alias.
fn is_place_of(target: &Entry, reference: &Entry) -> bool {
    let key = reference.href();
    target.distributes().iter().any(|timeline| key::parent(&key) == Some(timeline))
        || is_v1_alias(&key, &reference.author)
}

async fn put(view: &mut AccessView<'_>, entry: Entry, author: &Requester) -> Result<Decision> {
    let slot = KeySlot::read(view, &entry.href()).await?;
    let is_outdated = entry.generated_href().is_none() && slot.last_created_at() >= Some(entry.created_at);
    if is_outdated || !slot.yields_to(&entry) {
        return Ok(Decision::default());
    }
    let mut decision = remove_stale_references(view, author, &entry, slot.stored.as_ref()).await?;
    decision.absorb(slot.fill(view, entry).await?);
    Ok(decision)
}
