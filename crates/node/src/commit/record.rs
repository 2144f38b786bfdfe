//! Records (CIP-3 §3.4 and §4).

use precast_policy::{Action, Attachment};
use precast_protocol::{Document, SignedDocument, Time, key};
use precast_store::{Effect, Entry, Name, Record, Role, Standing};

use super::{Submission, check_not_blocked, proof, reference, subkey};
use crate::{
    Error, Requester, Result,
    access::{Acted, Case},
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
    subkey::check_form(signed, document)?;
    Ok(Record {
        key: document.key.as_ref().map(ToString::to_string).unwrap_or_default(),
        retain: document.retain,
        policy,
        distributes: document.distributes.iter().map(ToString::to_string).collect(),
        reference: reference::parse(signed, document)?,
    })
}

pub(super) async fn decide(
    view: &mut View<'_>,
    submission: &Submission,
    record: &Record,
    author: &Requester,
) -> Result<Decision> {
    let mut entry = submission.entry(Role::Record(record.clone()));
    let target = match &record.reference {
        Some(reference) if reference.is_generated => {
            Some(reference::verify_generated(view, submission).await?)
        }
        other => {
            proof::verify(view, submission).await?;
            match other {
                Some(reference) => reference::find_target(view, submission, reference, author).await?,
                None => None,
            }
        }
    };
    if let Some(target) = target {
        (entry.effective_at, entry.schema) = (target.created_at, target.schema);
    }
    let owner = key::owner(&record.key);
    if !view.manages(owner).await? {
        return Err(Error::Misdirected(format!("{owner} does not live here; send the commit to its server")));
    }
    check_not_blocked(view, owner, &entry.author).await?;

    let mut found = view.snapshot.entries(&[Name::Record(&record.key), Name::Deleted(&record.key)]).await?;
    let (deleted, stored) = (found.remove(1), found.remove(0));
    // On update `self` is the stored document. The submitted one's author is always the requester, so with
    // that the global policy would let anyone overwrite anything.
    let case =
        stored.as_ref().and_then(|stored| Case::stored(Action::RecordUpdate, stored)).unwrap_or(Case {
            action: Action::RecordCreate,
            uri: &record.key,
            own: None,
            acted: Acted::Submitted { author: &entry.author, document: &submission.signed.document },
        });
    view.require(author, case).await?;
    if stored.is_none() && view.is_this_server(owner) {
        check_shared_namespace(view, &record.key, &submission.document, deleted.as_ref()).await?;
    }
    subkey::check_replacement(submission, stored.as_ref(), deleted.as_ref())?;

    // Anyone can make a generated Reference again, so it has to outdate a deleted one as well.
    let rival = stored.as_ref().or(deleted.as_ref().filter(|_| is_generated(&entry)));
    if rival.is_some_and(|rival| version_time(rival) >= version_time(&entry)) {
        return Ok(Decision::default());
    }
    // Its policies are fetched now, so that a copy is stored before their host can go down.
    view.units(record)?;
    let retired = stored.map(|stored| {
        let retains = stored.record().is_some_and(|record| record.retain);
        Effect::Retire(stored.cdid, if retains { Standing::Retained } else { Standing::Forgotten })
    });
    Ok(Decision::apply([Effect::Log(Box::new(entry))].into_iter().chain(retired).collect()))
}

/// What accept-if-newer compares. Nobody signed a generated Reference's own time, so its target's counts.
fn version_time(entry: &Entry) -> Time {
    if is_generated(entry) { entry.effective_at } else { entry.created_at }
}

fn is_generated(entry: &Entry) -> bool {
    entry.reference().is_some_and(|reference| reference.is_generated)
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
