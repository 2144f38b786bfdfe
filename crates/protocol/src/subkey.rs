use serde::Deserialize;

use crate::{Address, Document, Error, Key, SignedDocument, Time, error::require, schema};

/// A verified subkey and the period in which it may sign (CIP-13).
///
/// Read it from the owner's home server. A copy that came with a document proves nothing, since the subkey
/// may have been revoked since.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subkey {
    /// Where the Enact Document is stored, in the namespace of the entity that the subkey signs for.
    pub key: Key,
    /// The subkey's address.
    pub address: Address,
    /// The start of its validity.
    pub enacted_at: Time,
    /// The end of its validity, if it has been revoked.
    pub revoked_at: Option<Time>,
}

impl Subkey {
    /// Verifies an Enact Document or a Revoked Subkey Document (CIP-13 §6, steps 2 to 4).
    pub fn from_document(signed: &SignedDocument) -> Result<Self, Error> {
        let document = signed.verify_direct()?;
        if document.schema != schema::REVOKED_SUBKEY {
            return Self::enacted(&document);
        }
        let embedded = SignedDocument::deserialize(&document.value)
            .map_err(|_| Error::new("must be the signed Enact Document (CIP-13 §4)"))
            .and_then(|embedded| Self::enacted(&embedded.verify_direct()?))
            .map_err(|error| error.within("value"))?;
        require!(
            document.key.as_ref() == Some(&embedded.key) && document.author.as_str() == embedded.key.owner(),
            "a revocation has the key and the author of the Enact Document in its value (CIP-13 §4)"
        );
        Ok(Self { revoked_at: Some(document.created_at), ..embedded })
    }

    fn enacted(document: &Document) -> Result<Self, Error> {
        require!(document.schema == schema::SUBKEY, "schema: an Enact Document has {}", schema::SUBKEY);
        let key = document.key.clone().filter(|key| key.owner() == document.author.as_str());
        let ckid = document.value["ckid"].as_str().unwrap_or_default();
        Ok(Self {
            key: key.ok_or_else(|| Error::new("key: a subkey is enacted in its author's own namespace"))?,
            address: ckid.parse().map_err(|error: Error| error.within("value.ckid"))?,
            enacted_at: document.created_at,
            revoked_at: None,
        })
    }

    /// Fails unless this subkey vouches for `document`, whose signature recovered to `signer` (CIP-13 §6,
    /// steps 4 to 6).
    pub fn vouch_for(&self, document: &Document, signer: Address) -> Result<(), Error> {
        require!(self.key.owner() == document.author.as_str(), "proof.key: not a subkey of the author");
        require!(signer == self.address, "proof.signature: not made by the subkey at proof.key");
        require!(
            self.enacted_at <= document.created_at,
            "createdAt: before the subkey was enacted at {}",
            self.enacted_at
        );
        if let Some(revoked_at) = self.revoked_at {
            require!(document.created_at <= revoked_at, "proof.key: the subkey was revoked at {revoked_at}");
        }
        Ok(())
    }
}
