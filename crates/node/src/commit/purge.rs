//! Removes a document and its text at once, with no delete from its author.

use precast_protocol::{Proof, SignedDocument, parse_strict_json};
use precast_store::{Effect, Entity, Entry, Status};
use serde_json::{Value, json};

use super::{decision::Decision, removal::Removal, roles::role_of, submission::entry_of};
use crate::{
    access::{AccessView, Requester},
    base::Result,
    engine::signed_document,
};

/// A `successor` takes a record's key in the same step, so that what is below it is never without its policy.
pub(crate) async fn purge(
    view: &mut AccessView<'_>,
    entry: &Entry,
    successor: Option<Entry>,
) -> Result<Decision> {
    let entity =
        view.entity(&entry.author).await?.cloned().unwrap_or(Entity { domain: String::new(), alias: None });
    let author = Requester::entity(&entry.author, &entity, None);
    let mut removal = Removal::new(&author, Status::Deleted);
    removal.remove(view, std::slice::from_ref(entry)).await?;
    let mut decision = removal.finish();
    if let Some(successor) = successor {
        decision.effects.retain(|effect| *effect != Effect::Retire(entry.cdid, Status::Deleted));
        decision
            .effects
            .extend([Effect::Log(successor.into()), Effect::Retire(entry.cdid, Status::Forgotten)]);
        decision.events.clear();
    }
    decision.effects.push(Effect::Blank(entry.received_at));
    Ok(decision)
}

/// A record with nothing of `entry` but its key, author, date, policy and timelines. Nobody has signed it.
pub(crate) fn policy_holder(entry: &Entry) -> Result<Entry> {
    let original = parse_strict_json(&signed_document(entry)?.document)?;
    let mut document = json!({ "value": {}, "takenDown": true });
    let schema = entry.reference().is_none().then_some("schema");
    for name in ["kind", "key", "author", "createdAt", "policy", "distributes"].into_iter().chain(schema) {
        if original[name] != Value::Null {
            document[name] = original[name].clone();
        }
    }
    entry_from(&SignedDocument::new(document.to_string(), Proof::Other(json!({ "type": "none" }))))
}

/// For a document that this server has made.
pub(crate) fn entry_from(signed: &SignedDocument) -> Result<Entry> {
    let document = signed.parse()?;
    Ok(entry_of(signed, &document, role_of(signed, &document)?))
}
