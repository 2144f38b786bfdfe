use data_encoding::HEXLOWER;

use crate::{Ccid, Claims, Draft, Error, Key, Proof, SecretKey, SignedDocument, Time, token};

/// Signs documents and tokens for one entity, with its master key or one of its subkeys.
#[derive(Clone, Debug)]
pub struct Signer {
    secret: SecretKey,
    ccid: Ccid,
    enacted_at: Option<Key>,
}

impl Signer {
    /// Signs with an entity's master key.
    pub fn master(secret: SecretKey) -> Self {
        Self { ccid: secret.address().ccid(), secret, enacted_at: None }
    }

    /// Signs with the subkey whose Enact Document is at `key`, for that key's owner.
    ///
    /// Fails if the owner is no entity.
    pub fn subkey(secret: SecretKey, key: Key) -> Result<Self, Error> {
        Ok(Self { secret, ccid: key.owner().parse()?, enacted_at: Some(key) })
    }

    /// The entity that this signs for.
    pub fn ccid(&self) -> &Ccid {
        &self.ccid
    }

    /// Where the subkey's Enact Document is, or `None` for a master key.
    pub fn subkey_uri(&self) -> Option<&Key> {
        self.enacted_at.as_ref()
    }

    /// Completes and signs a draft. The time is cut to milliseconds (CIP-1 §5.6).
    pub fn sign(&self, draft: &Draft, created_at: Time) -> SignedDocument {
        self.sign_text(draft.to_text(&self.ccid, created_at.to_created_at()))
    }

    /// As [`Self::sign`], with every digit of the time. CIP-1 §5.6 does not ask a server to keep those; precast does.
    pub fn sign_exactly(&self, draft: &Draft, created_at: Time) -> SignedDocument {
        self.sign_text(draft.to_text(&self.ccid, created_at.to_string()))
    }

    /// Signs a document's JSON text as it is.
    pub fn sign_text(&self, document: String) -> SignedDocument {
        let signature = HEXLOWER.encode(&self.secret.sign(&document));
        let proof = match &self.enacted_at {
            None => Proof::Direct { signature },
            Some(key) => Proof::Subkey { signature, key: key.to_string() },
        };
        SignedDocument::new(document, proof)
    }

    /// Signs a bearer token (CIP-2 §4).
    pub fn token(&self, claims: &Claims) -> String {
        token::sign(claims, self.enacted_at.as_ref(), &self.secret)
    }
}
