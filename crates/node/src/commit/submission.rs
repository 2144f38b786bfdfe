//! Everything about a commit that can be checked without the store, so that the writer need not.

use precast_protocol::{Address, Document, Kind, Proof, SignedDocument, parse_strict_json};
use precast_store::{Ack, Association, Entity, Entry, Record, Role, Standing};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ack, association, delete::Target, entity, proof, record, subkey};
use crate::{Error, Result};

/// A well-formed commit whose signature has been recovered.
pub(crate) struct Submission {
    pub(crate) signed: SignedDocument,
    pub(crate) document: Document,
    pub(crate) operation: Operation,
    /// The key that signed, unless the proof is of a type that has no signature.
    pub(super) signer: Option<Address>,
}

/// What a commit asks for.
pub(crate) enum Operation {
    Entity(Entity),
    Record(Record),
    Delete(Target),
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
            _ => Some(proof::recover(&signed, &document)?),
        };
        let operation = match document.kind {
            Kind::Entity => Operation::Entity(entity::parse(&signed, &document)?),
            Kind::Record => {
                subkey::check_form(&signed, &document)?;
                Operation::Record(record::parse(&signed, &document)?)
            }
            Kind::Delete => Operation::Delete(Target::parse(&document)?),
            Kind::Association => Operation::Association(association::parse(&document)?),
            Kind::Ack | Kind::Unack => Operation::Ack(ack::parse(&document)?),
            Kind::Acked | Kind::Unacked => {
                Operation::Acked(ack::parse(&document)?, Box::new(Self::new(signed.original_ack()?)?))
            }
            kind => {
                return Err(Error::invalid("kind", format!("this server does not take {kind} documents")));
            }
        };
        Ok(Self { signed, document, operation, signer })
    }

    /// The entry that logs it.
    pub(super) fn entry(&self, role: Role) -> Entry {
        entry_of(&self.signed, &self.document, role)
    }
}

/// Of the Signed Document, only `document` and `proof` are kept.
pub(super) fn entry_of(signed: &SignedDocument, document: &Document, role: Role) -> Entry {
    #[derive(Serialize)]
    struct Kept<'a> {
        document: &'a str,
        proof: &'a Proof,
    }
    let kept = Kept { document: &signed.document, proof: &signed.proof };
    Entry {
        cdid: document.cdid,
        standing: Standing::Current,
        received_at: document.created_at,
        removed_at: None,
        created_at: document.created_at,
        effective_at: document.created_at,
        author: document.author.to_string(),
        schema: document.schema.clone(),
        role,
        signed: serde_json::to_vec(&kept).expect("it was JSON when it came"),
    }
}

/// What an entry keeps of a document, whatever its proof.
pub(crate) fn role_of(signed: &SignedDocument, document: &Document) -> Result<Role> {
    Ok(match document.kind {
        Kind::Entity => Role::Entity(entity::declared(document)?),
        Kind::Record => Role::Record(record::parse(signed, document)?),
        Kind::Delete => Role::Delete { owner: document.owner().to_owned() },
        Kind::Association => Role::Association(association::parse(document)?),
        _ => Role::Ack(ack::parse(document)?),
    })
}
