//! Removes a document and its text at once, with no delete from its author.

use precast_protocol::{Proof, SignedDocument, parse_strict_json};
use precast_store::{Effect, Entity, Entry, Record, Status};
use serde_json::json;

use super::{decision::Decision, removal::Removal, roles::role_of, submission::entry_of};
use crate::{
    access::{AccessView, Requester},
    base::Result,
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
///
/// It is made from what is kept beside the text. That is what has governed so far, even if the text is damaged.
pub(crate) fn policy_holder(entry: &Entry, record: &Record) -> Result<Entry> {
    let mut document = json!({
        "kind": "record",
        "key": record.key,
        "author": entry.author,
        "createdAt": entry.created_at.to_string(),
        "value": {},
        "takenDown": true,
    });
    if let Some(policy) = &record.policy {
        document["policy"] = parse_strict_json(policy)?;
    }
    if !record.distributes.is_empty() {
        document["distributes"] = json!(record.distributes);
    }
    // A Reference is filed under its target's schema.
    if record.reference.is_none() && !entry.schema.is_empty() {
        document["schema"] = json!(entry.schema);
    }
    entry_from(&SignedDocument::new(document.to_string(), Proof::Other(json!({ "type": "none" }))))
}

/// For a document that this server has made.
pub(crate) fn entry_from(signed: &SignedDocument) -> Result<Entry> {
    let document = signed.parse()?;
    Ok(entry_of(signed, &document, role_of(signed, &document)?))
}

#[cfg(test)]
mod tests {
    use precast_protocol::{SecretKey, Signer};

    use super::*;

    #[test]
    fn a_policy_holder_keeps_what_governs_whatever_has_become_of_the_text_and_is_its_own_holder() {
        let signer = Signer::master(SecretKey::generate());
        let root = format!("cckv://{}", signer.ccid());
        let document = json!({
            "kind": "record",
            "key": format!("{root}/locked"),
            "author": signer.ccid().as_str(),
            "schema": "https://example.com/folder.json",
            "createdAt": "2026-08-01T09:00:00.123456789+09:00",
            "value": "secret",
            "policy": { "entries": [{ "url": "https://example.com/policy.json", "params": { "readers": [1.5] } }] },
            "distributes": [format!("{root}/timeline")],
        });
        let entry =
            entry_from(&SignedDocument::new(document.to_string(), Proof::Other(json!({ "type": "none" }))))
                .unwrap();
        let holder_of = |entry: &Entry| policy_holder(entry, entry.record().unwrap()).unwrap();
        let holder = holder_of(&Entry { signed: b"damaged".into(), ..entry.clone() });
        assert_eq!(Entry { cdid: entry.cdid, signed: entry.signed.clone(), ..holder.clone() }, entry);
        assert_eq!(holder_of(&holder), holder);
    }
}
