//! Signed Documents and their proofs (CIP-1 §7).

use std::collections::BTreeMap;

use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Address, Ccid, Document, Draft, Error, Key, Time, error::require, signature::recover};

/// A Document's text, exactly as it was signed, with its proof.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedDocument {
    /// The signed JSON text. Signatures and CDIDs are over these bytes, so it is never written anew.
    pub document: String,
    /// Why the document is its author's.
    pub proof: Proof,
    /// The document's key, by a server's unsigned word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cckv: Option<String>,
    /// The document's content URI, by a server's unsigned word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ccfs: Option<String>,
    /// Other documents that travel with this one, by URI.
    #[serde(default, deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub references: BTreeMap<String, SignedDocument>,
}

/// Go writes an empty map or list as `null`.
pub(crate) fn null_as_empty<'de, D, T>(parser: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: Default + Deserialize<'de>,
{
    Option::deserialize(parser).map(Option::unwrap_or_default)
}

/// The evidence that a document is its author's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
#[non_exhaustive]
pub enum Proof {
    /// Signed by the author's master key (CIP-1 §7.2).
    #[serde(rename = "concrnt-ecrecover-direct")]
    Direct {
        /// `r‖s‖v` in hex.
        signature: String,
    },
    /// Signed by a subkey (CIP-13 §5).
    #[serde(rename = "concrnt-ecrecover-subkey")]
    Subkey {
        /// `r‖s‖v` in hex.
        signature: String,
        /// The cckv URI of the subkey's Enact Document.
        key: String,
    },
    /// A Reference that a server made for a document of the same author (CIP-6 §5).
    #[serde(rename = "document-reference")]
    Reference {
        /// The target, as in the Reference's `value`.
        href: String,
    },
    /// An `acked` or `unacked` that a server derived from this original (CIP-10 §5.2).
    #[serde(rename = "document-direct")]
    Derived {
        /// The original's signed text.
        document: String,
        /// The original's proof.
        proof: Box<Proof>,
    },
    /// Anything else, `none` included. It never verifies.
    #[serde(untagged)]
    Other(Value),
}

impl SignedDocument {
    /// Puts a signed text and its proof together, checking neither.
    pub fn new(document: String, proof: Proof) -> Self {
        Self { document, proof, cckv: None, ccfs: None, references: BTreeMap::new() }
    }

    /// The Reference that a server generates at `key` when it distributes `author`'s document (CIP-7 §4.1).
    pub fn generated_reference(key: &Key, href: &str, author: &Ccid, created_at: Time) -> Self {
        Self::new(
            Draft::reference(key.as_str(), href).to_text(author, created_at.to_created_at()),
            Proof::Reference { href: href.to_owned() },
        )
    }

    /// Parses the document without verifying its proof. A malformed entry in `distributes` is no error here, since
    /// servers hold such documents: see [`Document::check_distributes`].
    pub fn parse(&self) -> Result<Document, Error> {
        Document::parse_stored(&self.document)
    }

    /// The address of the key that signed, whether master key or subkey.
    ///
    /// Fails if the proof holds no signature, or one that no key can have made. A changed document does not
    /// fail: it gives another address.
    pub fn signer(&self) -> Result<Address, Error> {
        let (Proof::Direct { signature } | Proof::Subkey { signature, .. }) = &self.proof else {
            return Err(Error::new(
                "proof: needs the type concrnt-ecrecover-direct with a signature, or \
                 concrnt-ecrecover-subkey with a signature and a key",
            ));
        };
        HEX.decode(signature.as_bytes())
            .map_err(|_| Error::new("must be 130 hex digits"))
            .and_then(|signature| recover(&self.document, &signature))
            .map_err(|error| error.within("proof.signature"))
    }

    /// Parses the document, and fails unless its author's master key signed it.
    pub fn verify_direct(&self) -> Result<Document, Error> {
        require!(
            matches!(self.proof, Proof::Direct { .. }),
            "proof: must be concrnt-ecrecover-direct, with the master key's signature"
        );
        let document = self.parse()?;
        require!(self.signer()? == document.author.address(), "proof.signature: not made by the author");
        Ok(document)
    }
}
