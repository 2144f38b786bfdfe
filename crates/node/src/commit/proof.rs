//! Signatures (CIP-1 §7.2, CIP-13 §6). Recovering one needs no store; judging a subkey's does.

use precast_protocol::{Address, Document, Owner, Proof, SignedDocument, Uri};

use super::Submission;
use crate::{
    Error, Node, Result,
    view::{Read, View},
};

/// A proof is stored and served as it came, a junk hint in its `key` included.
const MAX_KEY_URI_BYTES: usize = 2048;

impl Node {
    /// Fails with [`Error::Invalid`] unless a document's signature can be verified now.
    pub async fn verify(&self, signed: &SignedDocument) -> Result<()> {
        self.read(signed).await
    }
}

impl Read for &SignedDocument {
    type Answer = ();

    async fn run(&self, view: &mut View<'_>) -> Result<()> {
        verify_bundled(view, self).await.map(drop)
    }
}

/// The key that signed. A master key's signature is fully verified by this.
pub(super) fn recover(signed: &SignedDocument, document: &Document) -> Result<Address> {
    if matches!(&signed.proof, Proof::Subkey { key, .. } if key.len() > MAX_KEY_URI_BYTES) {
        return Err(Error::invalid("proof.key", format!("more than {MAX_KEY_URI_BYTES} bytes")));
    }
    let signer = signed.signer()?;
    if matches!(signed.proof, Proof::Direct { .. }) && signer != document.author.address() {
        return Err(Error::invalid("proof.signature", "not made by the author over this document"));
    }
    Ok(signer)
}

/// Finishes verifying a submission that has a signature.
pub(super) async fn verify(view: &mut View<'_>, submission: &Submission) -> Result<()> {
    let signer = submission.signer.ok_or_else(|| Error::invalid("proof", "has no signature"))?;
    verify_subkey(view, &submission.signed, &submission.document, signer).await
}

/// Verifies a document that came in another's `references`.
pub(super) async fn verify_bundled(view: &mut View<'_>, signed: &SignedDocument) -> Result<Document> {
    let document = signed.parse()?;
    verify_subkey(view, signed, &document, recover(signed, &document)?).await?;
    Ok(document)
}

async fn verify_subkey(
    view: &mut View<'_>,
    signed: &SignedDocument,
    document: &Document,
    signer: Address,
) -> Result<()> {
    let Proof::Subkey { key, .. } = &signed.proof else { return Ok(()) };
    let uri: Uri = key.parse().map_err(|error| Error::invalid("proof.key", error))?;
    // Checked before anything is fetched from there.
    if uri.owner != Owner::Entity(document.author.clone()) {
        return Err(Error::invalid("proof.key", "not a subkey of the author"));
    }
    Ok(view.subkey(&uri.without_hint().to_string(), "proof.key").await?.vouch_for(document, signer)?)
}

/// Clients name a subkey's record by the subkey's address.
pub(crate) fn address_in(subkey_uri: &str) -> Option<Address> {
    subkey_uri.rsplit('/').next()?.parse().ok()
}
