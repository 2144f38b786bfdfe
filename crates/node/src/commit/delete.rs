//! Deletes (CIP-4). A range goes whole or not at all, since a decision is applied as one.

use precast_protocol::{Cdid, Document, Key, Resource, Uri, key};
use precast_store::{Effect, Entry, Name, Reach, Role, Standing};

use super::{
    Commit, Removal, check_not_blocked, hearsay, proof, propagation::Propagation, record::version_time,
    subkey,
};
use crate::{
    Error, Result,
    access::{Access, Gate, refusal},
    view::View,
    writer::Decision,
};

/// Other writes wait while a range is deleted, which at this size is a few seconds.
const MAX_DOCUMENTS: usize = 100_000;

/// Bounds how many of a range's documents are in memory at once.
const DOCUMENTS_PER_READ: usize = 256;

/// The four forms of §3.
pub(crate) enum Target {
    Version(Uri),
    Keys(Key, &'static [Reach]),
}

impl Target {
    pub(crate) fn parse(document: &Document) -> Result<Self> {
        let invalid = |problem: &dyn std::fmt::Display| Error::invalid("value", problem);
        let text = document.value.as_str().ok_or_else(|| invalid(&"a delete's value is its target's URI"))?;
        if text.starts_with("ccfs://") {
            let uri = key::parse_signed_uri(text).map_err(|error| invalid(&error))?;
            let is_document = matches!(uri.resource, Resource::Document(_));
            return is_document.then_some(Self::Version(uri)).ok_or_else(|| invalid(&"names no document"));
        }
        let (key, reach): (&str, &[Reach]) = match (text.strip_suffix("/*"), text.strip_suffix('*')) {
            (Some(key), _) => (key, &[Reach::Below]),
            (None, Some(key)) => (key, &[Reach::Key, Reach::Below]),
            (None, None) => (text, &[Reach::Key]),
        };
        key.parse().map(|key| Self::Keys(key, reach)).map_err(|error| invalid(&error))
    }

    /// §4.1 and §6.1.
    pub(super) fn covers(&self, document: &Document) -> bool {
        match (self, &document.key) {
            (Self::Version(uri), _) => document.is_named_by(uri),
            (Self::Keys(range, reaches), Some(key)) => reaches.iter().any(|reach| match reach {
                Reach::Key => key == range,
                Reach::Below => key::ancestors(key.as_str()).any(|above| above == range.as_str()),
            }),
            (Self::Keys(..), None) => false,
        }
    }

    pub(super) async fn list(&self, view: &mut View<'_>) -> Result<Vec<Cdid>> {
        let mut versions = Vec::new();
        match self {
            Self::Version(uri) => {
                versions
                    .extend(view.held(std::slice::from_ref(uri)).await?.remove(0).map(|entry| entry.cdid));
            }
            Self::Keys(key, reaches) => {
                for &reach in *reaches {
                    versions.extend(view.snapshot.versions(key.as_str(), reach, MAX_DOCUMENTS + 1).await?);
                }
            }
        }
        if versions.len() > MAX_DOCUMENTS {
            return Err(Error::invalid(
                "value",
                format!("covers more than {MAX_DOCUMENTS} documents; delete it in parts"),
            ));
        }
        Ok(versions)
    }
}

pub(super) async fn decide(view: &mut View<'_>, commit: Commit<'_>, target: &Target) -> Result<Decision> {
    let Commit { submission, author, .. } = commit;
    proof::verify(view, submission).await?;
    let owner = submission.document.owner();
    if !view.manages(owner).await? {
        return hearsay::sweep(view, commit, target).await;
    }
    let mut propagation = Propagation::new(commit, target);
    let mut removal = Removal::new(author, Standing::Deleted);
    let mut first: Option<Entry> = None;
    for cdids in target.list(view).await?.chunks(DOCUMENTS_PER_READ) {
        let names: Vec<Name<'_>> = cdids.iter().copied().map(Name::Cdid).collect();
        let mut entries: Vec<Entry> = view.snapshot.entries(&names).await?.into_iter().flatten().collect();
        // An imported delete is history, and did not mean what has been written since.
        entries
            .retain(|entry| commit.route.is_live() || version_time(entry) <= submission.document.created_at);
        authorise(view, commit, &entries).await?;
        removal.remove(view, &entries).await?;
        propagation.add(view, &entries).await?;
        first =
            first.into_iter().chain(entries).min_by(|left, right| answer_rank(left).cmp(&answer_rank(right)));
    }
    let entry = submission.entry(Role::Delete { owner: owner.to_owned() });
    let Some(first) = first else {
        // Its target may have been collected. Unless it is logged, anyone could replay it on a later record.
        if commit.route.is_import_by(owner) {
            return Ok(Decision::apply(vec![Effect::Log(Box::new(entry))]));
        }
        return Err(Error::NotFound(format!("there is nothing to delete at {}", submission.document.value)));
    };
    let parcels = propagation.finish(view, &entry).await?;
    // A moderator may delete what it may not read, and is then answered with its own document.
    let deleted = Gate { view, requester: author }.admit_one(first).await?;
    let mut decision = Decision { deleted, ..Decision::apply(vec![Effect::Log(Box::new(entry))]) };
    decision.effects.extend(parcels);
    decision.absorb(removal.finish());
    Ok(decision)
}

/// §3: the requester is the delete's author, and `self` is each stored document.
async fn authorise(
    view: &mut View<'_>,
    Commit { submission, author, .. }: Commit<'_>,
    entries: &[Entry],
) -> Result<()> {
    let document = &submission.document;
    // A blocked author can still withdraw its own documents.
    if entries.iter().any(|entry| entry.author != document.author.as_str()) {
        check_not_blocked(view, document.owner(), document.author.as_str()).await?;
    }
    let verdicts = view.judge_stored(author, Access::Delete, &entries.iter().collect::<Vec<_>>()).await?;
    for (entry, verdict) in entries.iter().zip(verdicts) {
        let action = Access::Delete.action(entry);
        refusal(
            verdict,
            action.ok_or_else(|| Error::invalid("value", "only records and associations can be deleted"))?,
            &entry.href(),
        )?;
        subkey::check_removal(submission, entry)?;
    }
    Ok(())
}

/// §4.2: the answer is the document whose URI sorts first. Of its versions, the newest.
fn answer_rank(entry: &Entry) -> impl Ord {
    (entry.record().map(|record| &record.key), std::cmp::Reverse(entry.received_at))
}
