use serde::Serialize;
use serde_json::{Value, json};

use crate::{Address, Ccid, Kind, SignedDocument, schema};

/// A document that is yet to get its author, time and signature from a [`Signer`](crate::Signer).
///
/// A draft is not checked: [`SignedDocument::parse`] says whether the result is well formed.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Draft {
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<String>,
    value: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    on_update: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    distributes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    associate: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    association_variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nonce: Option<String>,
}

impl Draft {
    fn new(kind: Kind, value: Value) -> Self {
        Self {
            kind,
            key: None,
            schema: None,
            value,
            on_update: None,
            distributes: Vec::new(),
            associate: None,
            association_variant: None,
            policy: None,
            nonce: None,
        }
    }

    /// Declares `domain` to be the signer's home server (CIP-0 §8.1). Only a master key may sign it.
    pub fn entity(domain: &str) -> Self {
        Self::new(Kind::Entity, json!({ "domain": domain })).schema(schema::ENTITY)
    }

    /// Stores `value` at the cckv URI `key`.
    pub fn record(key: impl Into<String>, value: impl Into<Value>) -> Self {
        Self { key: Some(key.into()), ..Self::new(Kind::Record, value.into()) }
    }

    /// Stores a Reference to `href` at `key` (CIP-6).
    pub fn reference(key: impl Into<String>, href: &str) -> Self {
        Self::record(key, json!({ "href": href })).schema(schema::REFERENCE)
    }

    /// Attaches `value` to the record at `target`, as a like or a reaction does (CIP-9).
    pub fn association(target: impl Into<String>, schema: &str, value: impl Into<Value>) -> Self {
        Self { associate: Some(target.into()), ..Self::new(Kind::Association, value.into()).schema(schema) }
    }

    /// Acknowledges the entity `ccid`, as following does (CIP-10).
    pub fn ack(ccid: &str, schema: &str) -> Self {
        Self { kind: Kind::Ack, ..Self::association(format!("cckv://{ccid}"), schema, json!({})) }
    }

    /// Withdraws an ack.
    pub fn unack(ccid: &str, schema: &str) -> Self {
        Self { kind: Kind::Unack, ..Self::ack(ccid, schema) }
    }

    /// Removes a key, a version by its ccfs URI, or a range that ends in `*` (CIP-4).
    pub fn delete(target: impl Into<String>) -> Self {
        Self::new(Kind::Delete, target.into().into()).schema(schema::DELETE)
    }

    /// Lets `subkey` sign for the owner of `key` (CIP-13 §3). Only a master key may sign it.
    pub fn enact(key: impl Into<String>, subkey: Address) -> Self {
        Self::record(key, json!({ "ckid": subkey.ckid() })).schema(schema::SUBKEY).retain()
    }

    /// Ends the subkey whose Enact Document is at `key` (CIP-13 §4). Only a master key may sign it.
    pub fn revoke(key: impl Into<String>, enactment: &SignedDocument) -> Self {
        let value = json!({ "document": enactment.document, "proof": enactment.proof });
        Self::record(key, value).schema(schema::REVOKED_SUBKEY).retain()
    }

    /// Sets the URL that describes the value.
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: Some(schema.into()), ..self }
    }

    /// Sets what an association is counted under within its schema, such as a reaction's emoji.
    pub fn variant(self, variant: impl Into<String>) -> Self {
        Self { association_variant: Some(variant.into()), ..self }
    }

    /// Keeps this version readable by its ccfs URI once a newer one takes its key (CIP-1 §5.7).
    pub fn retain(self) -> Self {
        Self { on_update: Some("retain"), ..self }
    }

    /// Adds a timeline that the document should appear in (CIP-7).
    pub fn distribute(mut self, destination: impl Into<String>) -> Self {
        self.distributes.push(destination.into());
        self
    }

    /// Sets the `policy` member, `{"entries": [{"url", "params", "defaults"}]}` (CIP-12 §5.1).
    pub fn policy(self, policy: Value) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// Adds a random `nonce` member, which servers ignore. Without it, two writers that sign the same draft in the same
    /// millisecond make one document, and each takes its commit for its own.
    pub fn unique(self) -> Self {
        let nonce = getrandom::u64().expect("the system has a source of randomness");
        Self { nonce: Some(format!("{nonce:016x}")), ..self }
    }

    /// Whether it names any timeline.
    pub fn is_distributed(&self) -> bool {
        !self.distributes.is_empty()
    }

    pub(crate) fn to_text(&self, author: &Ccid, created_at: String) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Whole<'a> {
            #[serde(flatten)]
            draft: &'a Draft,
            author: &'a str,
            created_at: String,
        }
        let whole = Whole { draft: self, author: author.as_str(), created_at };
        serde_json::to_string(&whole).expect("a draft has only string keys")
    }
}
