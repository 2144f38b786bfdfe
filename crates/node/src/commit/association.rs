//! Associations (CIP-9 §3).

use precast_policy::Action;
use precast_protocol::{Document, Key, key};
use precast_store::{Association, Effect, Name, Role, Set};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Commit, check_countable, check_managed, check_not_blocked, distribution::distribute, hearsay, proof,
};
use crate::{
    Error, Result,
    access::{Acted, Case},
    delivery::Parcel,
    realtime::Announcement,
    view::View,
    writer::Decision,
};

pub(super) fn parse(document: &Document) -> Result<Association> {
    let target = document.associate.clone().filter(|uri| uri.starts_with(key::SCHEME));
    let target =
        target.ok_or_else(|| Error::invalid("associate", "an association needs its target's cckv URI"))?;
    // §3.1. `value` has been parsed, so white space and the order of members do not count.
    let identity =
        json!([target, document.author.as_str(), document.schema, document.variant, document.value]);
    Ok(Association {
        target,
        variant: document.variant.clone(),
        identity: Sha256::digest(identity.to_string()).into(),
        distributes: document.distributes.iter().map(Key::to_string).collect(),
    })
}

pub(super) async fn decide(
    view: &mut View<'_>,
    commit: Commit<'_>,
    association: &Association,
) -> Result<Decision> {
    let (submission, uri) = (commit.submission, association.target.as_str());
    proof::verify(view, submission).await?;
    if let Err(error) = check_managed(view, key::owner(uri)).await {
        return hearsay::associated(view, commit, uri).await?.ok_or(error);
    }
    check_not_blocked(view, key::owner(uri), submission.document.author.as_str()).await?;
    let mut found =
        view.snapshot.entries(&[Name::Record(uri), Name::Association(association.identity)]).await?;
    let (duplicate, Some(target)) = (found.remove(1), found.remove(0)) else {
        return Err(Error::NotFound(format!("associate: there is no record at {uri}")));
    };
    let case = Case {
        action: Action::AssociationCreate,
        uri,
        own: target.record(),
        acted: Acted::Submitted(submission),
    };
    view.require(commit.author, case).await?;
    if duplicate.is_some() {
        return Ok(Decision::default());
    }
    let Document { author, schema, .. } = &submission.document;
    check_countable(view, Set::Associations(uri, None), author.as_str(), schema, &association.variant)
        .await?;

    let entry = submission.entry(Role::Association(association.clone()));
    let (events, distribution) =
        (Announcement::associated(&entry, &target, view.now), distribute(view, commit, &entry, None).await?);
    // §3.2: a timeline's own server tells its subscribers.
    let mut notices = Vec::new();
    for (lane, owner) in
        view.lanes_of(if commit.route.is_live() { target.distributes() } else { &[] }).await?
    {
        let parcel = Parcel::logged(&entry)
            .bundling(commit.introduction(view).await?)
            .bundling([(uri.to_owned(), target.cdid)]);
        notices.push(parcel.post(&lane, owner, view.now));
    }
    let mut decision = Decision { events, ..Decision::apply(vec![Effect::Log(Box::new(entry))]) };
    decision.effects.extend(notices);
    decision.absorb(distribution);
    Ok(decision)
}
