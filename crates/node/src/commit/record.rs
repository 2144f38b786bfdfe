//! Records (CIP-3 §3.4 and §4).

use precast_policy::{Action, Attachment, Unit};
use precast_protocol::{Document, SignedDocument, Time, Warning, key};
use precast_store::{Effect, Entry, Name, Record, Role, Standing};

use super::{
    Commit, check_managed, check_not_blocked,
    distribution::distribute,
    hearsay, proof,
    reference::{self, Target},
    restoration, subkey,
};
use crate::{
    Error, Result,
    access::{Acted, Case},
    realtime::Announcement,
    view::View,
    writer::Decision,
};

/// The keys in the server's own namespace that every community lies below.
const OPERATORS_KEYS: [&str; 2] = ["concrnt.world", "concrnt.world/communities"];

pub(super) fn parse(signed: &SignedDocument, document: &Document) -> Result<Record> {
    let policy = document.policy.as_ref().map(ToString::to_string);
    if let Some(policy) = &policy {
        Attachment::parse_all(policy).map_err(|error| Error::invalid("policy", error))?;
    }
    Ok(Record {
        key: document.key.as_ref().map(ToString::to_string).unwrap_or_default(),
        retain: document.retain,
        policy,
        distributes: document.distributes.iter().map(ToString::to_string).collect(),
        reference: reference::parse(signed, document)?,
    })
}

pub(super) async fn decide(view: &mut View<'_>, commit: Commit<'_>, record: &Record) -> Result<Decision> {
    let target = match &record.reference {
        Some(reference) if reference.is_generated => Some(reference::verify_generated(view, commit).await?),
        other => {
            proof::verify(view, commit.submission).await?;
            match other {
                Some(reference) => reference::find_target(view, commit, reference).await?,
                None => None,
            }
        }
    };
    check_managed(view, key::owner(&record.key)).await?;
    let place = Place::read(view, &record.key).await?;
    if commit.route.is_import_by(key::owner(&record.key))
        && let Some(revocation) = place.revocation()
        && revocation.created_at > commit.submission.document.created_at
    {
        // An export may be older than the revocation. What the subkey signed in its time is verified by that too.
        return restoration::revive_revocation(view, revocation).await;
    }
    // An export holds replaced versions, which may have been collected. They must not take the key from the last one.
    let is_outdated = |last: &Entry| {
        last.standing == Standing::Withdrawn
            && !last.is_tombstone()
            && last.created_at > commit.submission.document.created_at
    };
    if !commit.route.is_live() && place.deleted.as_ref().is_some_and(is_outdated) {
        return Ok(Decision::default());
    }
    let Some(entry) = place.admit(view, commit, record, target).await? else {
        return Ok(Decision::default());
    };
    // Its policies are fetched now, so that a copy is stored before their host can go down.
    view.units(record)?;
    let distribution = distribute(view, commit, &entry, place.stored.as_ref()).await?;
    let target = hearsay::target_for_subscribers(view, commit, &entry).await?;
    let warning = replaced_policy_warning(view, &place, record)?;
    let mut decision = place.fill(entry);
    decision.warnings.extend(warning);
    decision.events[0].foreign = target;
    decision.absorb(distribution);
    Ok(decision)
}

/// A deleted timeline goes on hiding what was sent to it, until its key is taken again. No client can see that.
fn replaced_policy_warning(view: &mut View<'_>, place: &Place, record: &Record) -> Result<Option<Warning>> {
    let deleted = place.deleted.as_ref().filter(|_| place.stored.is_none()).and_then(Entry::record);
    let Some(deleted) = deleted.filter(|deleted| deleted.policy != record.policy) else { return Ok(None) };
    let may_hide = |unit: &Unit| unit.policy.as_ref().is_none_or(|policy| policy.governs_reads());
    if view.units(deleted)?.is_some_and(|units| !units.iter().any(may_hide)) {
        return Ok(None);
    }
    let message = "the deleted record at this key had a policy about reading. That no longer applies, also to any \
                   records that were sent to it as a timeline";
    Ok(Some(Warning::new(Warning::POLICY_REPLACED, &record.key, message)))
}

/// What a key holds, and what it held when it was last deleted.
pub(super) struct Place {
    pub(super) stored: Option<Entry>,
    deleted: Option<Entry>,
}

impl Place {
    pub(super) async fn read(view: &mut View<'_>, key: &str) -> Result<Self> {
        let mut found = view.snapshot.entries(&[Name::Record(key), Name::Deleted(key)]).await?;
        Ok(Self { deleted: found.remove(1), stored: found.remove(0) })
    }

    /// The revocation that is here, or that left with a closed account and can come back.
    fn revocation(&self) -> Option<&Entry> {
        let withdrawn =
            self.deleted.as_ref().filter(|last| last.standing == Standing::Withdrawn && !last.is_tombstone());
        self.stored.as_ref().or(withdrawn).filter(|last| subkey::is_revocation(last))
    }

    /// The `createdAt` of the last record here.
    pub(super) fn last_created_at(&self) -> Option<Time> {
        self.stored.iter().chain(&self.deleted).map(|entry| entry.created_at).max()
    }

    /// The entry for a verified record, or `None` if a newer one is here. Fails if it may not be written.
    pub(super) async fn admit(
        &self,
        view: &mut View<'_>,
        Commit { submission, author, route, .. }: Commit<'_>,
        record: &Record,
        target: Option<Target>,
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
            acted: Acted::Submitted(submission),
        };
        view.require(
            author,
            stored.and_then(|stored| Case::stored(Action::RecordUpdate, stored)).unwrap_or(create),
        )
        .await?;
        if stored.is_none() && view.core.is_this_server(owner) {
            check_shared_namespace(view, &record.key, &submission.document, deleted).await?;
        }
        // A revocation that left with a closed account still counts. Once its text is collected, only an import can
        // bring that back.
        let withdrawn_revocation = self
            .deleted
            .as_ref()
            .filter(|last| subkey::is_revocation(last) && (route.is_live() || !last.is_tombstone()));
        subkey::check_replacement(submission, stored, deleted.or(withdrawn_revocation))?;

        let mut entry = submission.entry(Role::Record(record.clone()));
        if let Some(target) = target {
            (entry.effective_at, entry.schema) = (target.created_at, target.schema);
        }
        Ok(self.yields_to(&entry).then_some(entry))
    }

    /// Accept-if-newer. Anyone can send a generated Reference again, so it has to outdate a deleted one as well.
    pub(super) fn yields_to(&self, entry: &Entry) -> bool {
        let rival = self.stored.as_ref().or(self.deleted().filter(|_| entry.generated_href().is_some()));
        rival.is_none_or(|rival| version_time(rival) < version_time(entry))
    }

    /// What left with a closed account is no obstacle to its return.
    fn deleted(&self) -> Option<&Entry> {
        self.deleted.as_ref().filter(|entry| entry.standing == Standing::Deleted)
    }

    /// Puts an admitted entry here.
    pub(super) fn fill(self, entry: Entry) -> Decision {
        let retired = self.stored.map(|stored| {
            let retains = stored.record().is_some_and(|record| record.retain);
            Effect::Retire(stored.cdid, if retains { Standing::Retained } else { Standing::Forgotten })
        });
        let events = vec![Announcement::created(&entry)];
        Decision {
            effects: [Effect::Log(Box::new(entry))].into_iter().chain(retired).collect(),
            events,
            ..Decision::default()
        }
    }
}

/// What accept-if-newer compares. Nobody signed a generated Reference's own time, so its target's counts.
pub(super) fn version_time(entry: &Entry) -> Time {
    if entry.generated_href().is_some() { entry.effective_at } else { entry.created_at }
}

/// Every local user may create in the server's namespace, and a record's policy governs all below it. So
/// nobody may take a key that would give power over what others wrote.
async fn check_shared_namespace(
    view: &mut View<'_>,
    uri: &str,
    document: &Document,
    deleted: Option<&Entry>,
) -> Result<()> {
    let author = document.author.as_str();
    if document.author.address() == view.core.key.address() {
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
