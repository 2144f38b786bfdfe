//! What an entry keeps of each kind of document, and what makes one malformed. None of this needs the store.

use precast_policy::Attachment;
use precast_protocol::{Document, Host, Key, Kind, Owner, Proof, Resource, SignedDocument, Uri, key, schema};
use precast_store::{Ack, Association, Entity, Record, Reference, Role, Side};
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::base::{Error, Result};

/// An href goes into a `Location` header. The longest CCURI has about 1,550 bytes.
const MAX_HREF_BYTES: usize = 2048;

/// What stands between the namespace and the old id in the key of an alias.
pub(crate) const V1_ALIAS_PATH: &str = "/concrnt.world/v1/m";

/// What an entry keeps of a document, whatever its proof.
pub(crate) fn role_of(signed: &SignedDocument, document: &Document) -> Result<Role> {
    Ok(match document.kind {
        Kind::Entity => Role::Entity(declared_entity(document)?),
        Kind::Record => Role::Record(parse_record(signed, document)?),
        Kind::Delete => Role::Delete { owner: document.owner().to_owned() },
        Kind::Association => Role::Association(parse_association(document)?),
        _ => Role::Ack(parse_ack(document)?),
    })
}

pub(super) fn parse_entity(signed: &SignedDocument, document: &Document) -> Result<Entity> {
    // §8.2: entities escape the backdate window, so a leaked subkey could forge a move at any date.
    if !matches!(signed.proof, Proof::Direct { .. }) {
        return Err(Error::invalid("proof", "only the master key may sign an Entity Document"));
    }
    declared_entity(document)
}

pub(super) fn declared_entity(document: &Document) -> Result<Entity> {
    if document.schema != schema::ENTITY {
        return Err(Error::invalid("schema", format!("an Entity Document has {}", schema::ENTITY)));
    }
    let host = |name: &str| {
        let text = document.value[name].as_str().unwrap_or_default();
        text.parse::<Host>()
            .map(|host| host.to_string())
            .map_err(|error| Error::invalid(&format!("value.{name}"), error))
    };
    let has_alias = !document.value["alias"].is_null() && document.value["alias"] != "";
    Ok(Entity { domain: host("domain")?, alias: has_alias.then(|| host("alias")).transpose()? })
}

pub(super) fn parse_record(signed: &SignedDocument, document: &Document) -> Result<Record> {
    let policy = document.policy.as_ref().map(ToString::to_string);
    if let Some(policy) = &policy {
        Attachment::parse_all(policy).map_err(|error| Error::invalid("policy", error))?;
    }
    Ok(Record {
        key: document.key.as_ref().map(ToString::to_string).unwrap_or_default(),
        retain: document.retain,
        policy,
        distributes: document.distributes.iter().map(ToString::to_string).collect(),
        reference: parse_reference(signed, document)?,
    })
}

pub(super) fn parse_reference(signed: &SignedDocument, document: &Document) -> Result<Option<Reference>> {
    if !document.is_reference() {
        return Ok(None);
    }
    let href =
        document.href().ok_or_else(|| Error::invalid("value.href", "a Reference needs its target's URI"))?;
    if href.len() > MAX_HREF_BYTES {
        return Err(Error::invalid("value.href", format!("more than {MAX_HREF_BYTES} bytes")));
    }
    if href.starts_with("cckv:") || href.starts_with("ccfs:") {
        let uri: Uri = href.parse().map_err(|error| Error::invalid("value.href", error))?;
        if document.key.as_ref().is_some_and(|key| key.as_str() == uri.to_string_without_hint()) {
            return Err(points_at_reference());
        }
    } else {
        Url::parse(href).map_err(|error| Error::invalid("value.href", format!("not a URI: {error}")))?;
    }
    Ok(Some(Reference {
        href: href.to_owned(),
        // Only a takeover brings one with no proof, and it tells the few that users made from the rest.
        is_generated: matches!(signed.proof, Proof::Reference { .. } | Proof::Other(_)),
    }))
}

pub(super) fn parse_association(document: &Document) -> Result<Association> {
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

pub(super) fn parse_ack(document: &Document) -> Result<Ack> {
    let Some(Ok(Uri { owner: Owner::Entity(to), resource: Resource::Owner, .. })) =
        document.associate.as_deref().map(str::parse)
    else {
        return Err(Error::invalid("associate", "an ack needs cckv://<ccid>, with no key"));
    };
    if document.schema.is_empty() {
        return Err(Error::invalid("schema", "an ack needs one, to say what sort it is"));
    }
    let side = if matches!(document.kind, Kind::Ack | Kind::Unack) { Side::From } else { Side::To };
    let destinations = document.distributes.iter().filter(|_| side == Side::From);
    let is_on = matches!(document.kind, Kind::Ack | Kind::Acked);
    Ok(Ack { side, to: to.to_string(), is_on, distributes: destinations.map(Key::to_string).collect() })
}

/// Whether a key is where the migration from the older protocol has put an alias for one of `author`'s posts.
pub(super) fn is_v1_alias(uri: &str, author: &str) -> bool {
    let id = uri.split_once(V1_ALIAS_PATH).filter(|(root, _)| root.strip_prefix(key::SCHEME) == Some(author));
    id.is_some_and(|(_, id)| !id.is_empty() && !id.contains('/'))
}

pub(super) fn points_at_reference() -> Error {
    Error::invalid("value.href", "a Reference may not point at a Reference (CIP-6 §3.1)")
}

#[cfg(test)]
mod tests {
    use precast_protocol::{Draft, SecretKey, Signer, Time};

    use super::*;

    #[test]
    fn an_associations_identity_ignores_its_time_and_the_order_of_its_members() {
        let signer = Signer::master(SecretKey::generate());
        let identity = |value: &str, nanos: i64| {
            let draft = Draft::association(
                "cckv://a.test/post",
                "like",
                serde_json::from_str::<serde_json::Value>(value).unwrap(),
            );
            parse_association(&signer.sign(&draft, Time::from_unix_nanos(nanos)).parse().unwrap())
                .unwrap()
                .identity
        };
        assert_eq!(identity(r#"{"a": 1, "b": 2}"#, 0), identity(r#"{"b":2,"a":1}"#, 1_000_000_000));
        assert_ne!(identity(r#"{"a": 1}"#, 0), identity(r#"{"a": 2}"#, 0));
    }
}
