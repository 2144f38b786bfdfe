//! Whether a record may take a key, and putting it there (CIP-3 §3.4 and §4).

use precast_policy::Action;
use precast_protocol::{Document, Order, Time, key};
use precast_store::{Effect, Entry, Listing, Name, Record, Role, Set, Status};

use super::{checks::check_not_blocked, context::Commit, decision::Decision, roles::is_v1_alias, subkey};
use crate::{
    access::{AccessView, ActedOn, Case, is_revocation},
    base::{Error, Result},
    engine::{Announcement, EDITS, policy_changed},
};

/// The keys in the server's own namespace that every community lies below.
const OPERATORS_KEYS: [&str; 2] = ["concrnt.world", "concrnt.world/communities"];

/// What a Reference's row takes from its verified target (§3.2).
pub(super) struct ReferenceTarget {
    pub(super) created_at: Time,
    pub(super) schema: String,
}

/// What a key holds, and what it held when it was last deleted.
pub(super) struct KeySlot {
    pub(super) stored: Option<Entry>,
    pub(super) deleted: Option<Entry>,
}

impl KeySlot {
    pub(super) async fn read(view: &mut AccessView<'_>, key: &str) -> Result<Self> {
        let mut found = view.snapshot.entries(&[Name::Record(key), Name::Deleted(key)]).await?;
        Ok(Self { deleted: found.remove(1), stored: found.remove(0) })
    }

    /// The revocation that is here, or that left with a closed account and can come back.
    pub(super) fn revocation(&self) -> Option<&Entry> {
        let withdrawn =
            self.deleted.as_ref().filter(|last| last.status == Status::Withdrawn && !last.is_tombstone());
        self.stored.as_ref().or(withdrawn).filter(|last| is_revocation(last))
    }

    /// The `createdAt` of the last record here.
    pub(super) fn last_created_at(&self) -> Option<Time> {
        self.stored.iter().chain(&self.deleted).map(|entry| entry.created_at).max()
    }

    /// The entry for a verified record, or `None` if a newer one is here. Fails if it may not be written.
    pub(super) async fn admit(
        &self,
        view: &mut AccessView<'_>,
        Commit { submission, author, route, .. }: Commit<'_>,
        record: &Record,
        target: Option<ReferenceTarget>,
    ) -> Result<Option<Entry>> {
        let owner = key::owner(&record.key);
        check_not_blocked(view, owner, submission.document.author.as_str()).await?;
        let (stored, deleted) = (self.stored.as_ref(), self.deleted());
        // On update `self` is the stored document. The submitted one's author is always the requester, so with
        // that the global policy would let anyone overwrite anything.
        let create = Case {
            action: Action::RecordCreate,
            uri: &record.key,
            own: None,
            acted: ActedOn::Submitted(&submission.signed, &submission.document),
        };
        view.require(
            author,
            stored.and_then(|stored| Case::stored(Action::RecordUpdate, stored)).unwrap_or(create),
        )
        .await?;
        if stored.is_none() && view.server.is_named(owner) {
            check_shared_namespace(view, &record.key, &submission.document, deleted).await?;
        }
        // A revocation that left with a closed account still counts. Once its text is collected, only an import can
        // bring that back.
        let withdrawn_revocation = self
            .deleted
            .as_ref()
            .filter(|last| is_revocation(last) && (route.is_live() || !last.is_tombstone()));
        subkey::check_replacement(submission, stored, deleted.or(withdrawn_revocation))?;

        let mut entry = submission.entry(Role::Record(record.clone()));
        if let Some(target) = target {
            (entry.effective_at, entry.schema) = (target.created_at, target.schema);
        }
        Ok(self.yields_to(&entry).then_some(entry))
    }

    /// Accept-if-newer. Anyone can send a generated Reference again, so it has to outdate a deleted one as well.
    pub(super) fn yields_to(&self, entry: &Entry) -> bool {
        let is_other_kind = |stored: &Entry| stored.generated_href().is_none();
        if entry.generated_href().is_some()
            && self.stored.as_ref().is_some_and(is_other_kind)
            && is_v1_alias(&entry.href(), &entry.author)
        {
            return false;
        }
        let rival = self.stored.as_ref().or(self.deleted().filter(|_| entry.generated_href().is_some()));
        rival.is_none_or(|rival| version_time(rival) < version_time(entry))
    }

    /// What left with a closed account is no obstacle to its return.
    fn deleted(&self) -> Option<&Entry> {
        self.deleted.as_ref().filter(|entry| entry.status == Status::Deleted)
    }

    /// Puts an admitted entry here.
    pub(super) async fn fill(self, view: &mut AccessView<'_>, entry: Entry) -> Result<Decision> {
        let history = self.history_effects(view, &entry).await?;
        let retired = self.stored.map(|stored| {
            let retains = stored.record().is_some_and(|record| record.retain);
            Effect::Retire(stored.cdid, if retains { Status::Retained } else { Status::Forgotten })
        });
        let events = vec![Announcement::created(&entry)];
        Ok(Decision {
            effects: [Effect::Log(Box::new(entry))].into_iter().chain(retired).chain(history).collect(),
            events,
            ..Decision::default()
        })
    }

    /// What readers of changes need to know of it. See `engine/record_history.rs`.
    async fn history_effects(&self, view: &mut AccessView<'_>, entry: &Entry) -> Result<Vec<Effect>> {
        let (Some(record), mut effects) = (entry.record(), Vec::new()) else { return Ok(Vec::new()) };
        if self.stored.is_some() && (record.policy.is_some() || !record.distributes.is_empty()) {
            effects.push(EDITS.put(&entry.cdid.to_string(), &view.now.unix_nanos()));
        }
        // A deleted timeline goes on governing what was sent to it.
        let last = self.stored.as_ref().or(self.deleted.as_ref()).and_then(Entry::record);
        let (before, after) = (last.and_then(|last| last.policy.as_deref()), record.policy.as_deref());
        if before != after && view.entries_governing_below(before)? != view.entries_governing_below(after)? {
            let any_row = Listing::first(Set::Children(&record.key), Order::Asc, 1);
            let may_be_in_use = last.is_some() || !view.snapshot.list(&any_row).await?.is_empty();
            effects.extend(policy_changed(&record.key, entry.cdid.to_string(), may_be_in_use));
        }
        Ok(effects)
    }
}

/// What accept-if-newer compares. Nobody signed a generated Reference's own time, so its target's counts.
pub(super) fn version_time(entry: &Entry) -> Time {
    if entry.generated_href().is_some() { entry.effective_at } else { entry.created_at }
}

/// Every local user may create in the server's namespace, and a record's policy governs all below it. So
/// nobody may take a key that would give power over what others wrote.
async fn check_shared_namespace(
    view: &mut AccessView<'_>,
    uri: &str,
    document: &Document,
    deleted: Option<&Entry>,
) -> Result<()> {
    let author = document.author.as_str();
    if document.author.address() == view.server.key.address() {
        return Ok(());
    }
    let path = &uri[key::SCHEME.len() + key::owner(uri).len() + 1..];
    let problem = if OPERATORS_KEYS.contains(&path) {
        "is kept for the server's operator"
    } else if deleted.is_some_and(|deleted| deleted.author != author) {
        "held another author's record, and a policy there governs what was sent to that"
    } else if view.snapshot.has_other_author_below(uri, author).await? {
        "has another author's records below it"
    } else {
        return Ok(());
    };
    Err(Error::Refused(format!("{uri} {problem}; choose another key")))
}
