//! Everything about a commit that can be checked without the store, so that the writer need not.

use precast_protocol::{Address, Document, Kind, Proof, SignedDocument, parse_strict_json};
use precast_store::{Ack, Association, Entity, Entry, Record, Role, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    delete_target::DeleteTarget,
    precondition::Precondition,
    roles::{parse_ack, parse_association, parse_entity, parse_record},
};
use crate::{
    access::{is_about_subkey, verify_subkey_record},
    base::{Error, Result},
    engine::debug_assert_not_on_writer,
};

/// A proof is stored and served as it came, a junk hint in its `key` included.
const MAX_KEY_URI_BYTES: usize = 2048;

/// A well-formed commit whose signature has been recovered.
pub(crate) struct Submission {
    pub(crate) signed: SignedDocument,
    pub(crate) document: Document,
    pub(crate) operation: Operation,
    /// The key that signed, unless the proof is of a type that has no signature.
    pub(super) signer: Option<Address>,
    /// The bundled target of a generated Reference, with the key that signed that.
    pub(super) target: Option<Result<(Document, Address)>>,
    pub(super) precondition: Precondition,
    /// Whether losing to a newer document is an error, and not the no-op of CIP-3 §3.4.
    pub(super) must_take_effect: bool,
}

/// What a commit asks for.
pub(crate) enum Operation {
    Entity(Entity),
    Record(Record),
    Delete(DeleteTarget),
    Association(Association),
    Ack(Ack),
    /// With the ack that it was derived from.
    Acked(Ack, Box<Submission>),
}

impl Submission {
    pub(super) fn parse(body: &[u8]) -> Result<Self> {
        Self::from_json(&Self::parse_body(body)?)
    }

    pub(crate) fn parse_body(body: &[u8]) -> Result<Value> {
        let text = str::from_utf8(body).map_err(|error| Error::invalid("body", error))?;
        parse_strict_json(text).map_err(|error| Error::invalid("body", error))
    }

    pub(crate) fn from_json(body: &Value) -> Result<Self> {
        if !body["document"].is_string() {
            return Err(Error::invalid("document", "must be a string that holds the signed JSON text"));
        }
        Self::new(SignedDocument::deserialize(body).map_err(|error| Error::invalid("body", error))?)
    }

    pub(crate) fn new(signed: SignedDocument) -> Result<Self> {
        let document = signed.parse()?;
        let signer = match signed.proof {
            Proof::Reference { .. } if document.is_reference() => None,
            _ if matches!(document.kind, Kind::Acked | Kind::Unacked) => None,
            _ => Some(recover_signer(&signed, &document)?),
        };
        let operation = match document.kind {
            Kind::Entity => Operation::Entity(parse_entity(&signed, &document)?),
            Kind::Record => {
                // A faulty Enact Document or revocation would be stored and then never work.
                if is_about_subkey(&document.schema) {
                    verify_subkey_record(&signed)?;
                }
                Operation::Record(parse_record(&signed, &document)?)
            }
            Kind::Delete => Operation::Delete(DeleteTarget::parse(&document)?),
            Kind::Association => Operation::Association(parse_association(&document)?),
            Kind::Ack | Kind::Unack => Operation::Ack(parse_ack(&document)?),
            Kind::Acked | Kind::Unacked => {
                Operation::Acked(parse_ack(&document)?, Box::new(Self::new(signed.original_ack()?)?))
            }
            kind => {
                return Err(Error::invalid("kind", format!("this server does not take {kind} documents")));
            }
        };
        let target = match &signed.proof {
            Proof::Reference { href } => signed.references.get(href).map(parse_and_recover),
            _ => None,
        };
        Ok(Self {
            signed,
            document,
            operation,
            signer,
            target,
            precondition: Precondition::default(),
            must_take_effect: false,
        })
    }

    /// Fails unless it is of a kind that can have the precondition.
    pub(super) fn expecting(self, precondition: Precondition) -> Result<Self> {
        let has_one_key = match &self.operation {
            Operation::Record(_) => true,
            Operation::Delete(target) => target.single_key().is_some(),
            _ => false,
        };
        if precondition.is_given() && !has_one_key {
            return Err(Error::Invalid(
                "If-Match and If-None-Match work only with a record, or with a delete of one key".into(),
            ));
        }
        Ok(Self { must_take_effect: precondition.is_given(), precondition, ..self })
    }

    /// The entry that logs it.
    pub(super) fn entry(&self, role: Role) -> Entry {
        entry_of(&self.signed, &self.document, role)
    }
}

/// Of the Signed Document, only `document` and `proof` are kept.
pub(super) fn entry_of(signed: &SignedDocument, document: &Document, role: Role) -> Entry {
    #[derive(Serialize)]
    struct Stored<'a> {
        document: &'a str,
        proof: &'a Proof,
    }
    let stored = Stored { document: &signed.document, proof: &signed.proof };
    Entry {
        cdid: document.cdid,
        status: Status::Current,
        received_at: document.created_at,
        removed_at: None,
        created_at: document.created_at,
        effective_at: document.created_at,
        author: document.author.to_string(),
        schema: document.schema.clone(),
        role,
        signed: serde_json::to_vec(&stored).expect("it was JSON when it came"),
    }
}

/// The key that signed. A master key's signature is fully verified by this.
pub(super) fn recover_signer(signed: &SignedDocument, document: &Document) -> Result<Address> {
    debug_assert_not_on_writer();
    if matches!(&signed.proof, Proof::Subkey { key, .. } if key.len() > MAX_KEY_URI_BYTES) {
        return Err(Error::invalid("proof.key", format!("more than {MAX_KEY_URI_BYTES} bytes")));
    }
    let signer = signed.signer()?;
    if matches!(signed.proof, Proof::Direct { .. }) && signer != document.author.address() {
        return Err(Error::invalid("proof.signature", "not made by the author over this document"));
    }
    Ok(signer)
}

/// Parses a bundled document, and gives it with the key that signed.
pub(super) fn parse_and_recover(signed: &SignedDocument) -> Result<(Document, Address)> {
    let document = signed.parse()?;
    let signer = recover_signer(signed, &document)?;
    Ok((document, signer))
}
