//! One action that policy has to decide.

use std::{
    hash::Hash,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use precast_policy::Action;
use precast_protocol::{Document, Key, SignedDocument, key, parse_strict_json};
use precast_store::{Entry, Record};
use serde_json::{Value, json};

use crate::engine::signed_document;

/// One thing to decide.
#[derive(Clone, Copy)]
pub(crate) struct Case<'a> {
    pub(crate) action: Action,
    /// The key whose ancestors make the stack, and that patterns are tested against.
    pub(crate) uri: &'a str,
    /// The stored record that is the last layer. A submitted one never is (§5.3.1).
    pub(crate) own: Option<&'a Record>,
    pub(crate) acted: ActedOn<'a>,
}

/// What a policy sees as `self`.
#[derive(Clone, Copy)]
pub(crate) enum ActedOn<'a> {
    Stored(&'a Entry),
    Submitted(&'a SignedDocument, &'a Document),
    /// A key without a document (CIP-5 §3.2.1).
    BareKey,
    /// No document in particular. The flag is set if a policy looks at it.
    Probe(&'a AtomicBool),
    /// Any document at this place and with these policies. `has_key` is false for an association.
    Sibling {
        has_key: bool,
    },
    /// A record of which only the author is still known. The flag is set if a policy looks at more.
    Collected(&'a str, &'a AtomicBool),
}

impl<'a> Case<'a> {
    /// An action on a stored record.
    pub(crate) fn stored(action: Action, entry: &'a Entry) -> Option<Self> {
        let record = entry.record()?;
        Some(Self { action, uri: &record.key, own: Some(record), acted: ActedOn::Stored(entry) })
    }

    /// Cases that agree on this have the same stack.
    pub(super) fn family(&self) -> impl Eq + Hash + use<'a> {
        let policy = self.own.and_then(|own| own.policy.as_deref());
        let place = if policy.is_some() { Some(self.uri) } else { key::parent(self.uri) };
        (self.action, place, policy, self.own.map_or(&[][..], |own| &own.distributes))
    }

    /// The `key` and `author` of `self`, as far as they are known without parsing it.
    pub(super) fn known(&self) -> (Option<&'a str>, Option<&'a str>) {
        match self.acted {
            ActedOn::Stored(entry) => (entry.record().map(|_| self.uri), Some(&entry.author)),
            ActedOn::Submitted(_, document) => {
                (document.key.as_ref().map(Key::as_str), Some(document.author.as_str()))
            }
            ActedOn::BareKey => (Some(self.uri), None),
            ActedOn::Probe(_) => (None, None),
            ActedOn::Sibling { has_key } => (has_key.then_some(self.uri), None),
            ActedOn::Collected(author, _) => (Some(self.uri), Some(author)),
        }
    }

    pub(super) fn parse(&self) -> Value {
        // These texts were parsed once already, on their way in.
        let parse = |document: &str| parse_strict_json(document).unwrap_or_default();
        match self.acted {
            ActedOn::Stored(entry) => {
                signed_document(entry).map(|signed| parse(&signed.document)).unwrap_or_default()
            }
            ActedOn::Submitted(signed, _) => parse(&signed.document),
            ActedOn::Probe(is_seen) | ActedOn::Collected(_, is_seen) => {
                is_seen.store(true, Relaxed);
                Value::Null
            }
            ActedOn::Sibling { .. } => Value::Null,
            ActedOn::BareKey => json!({ "kind": "record", "key": self.uri }),
        }
    }
}
