//! Signatures (CIP-1 §7.2, CIP-13 §6). Recovering one needs no store; judging a subkey's does.

use precast_protocol::{Address, Document, Owner, Proof, SignedDocument, Uri};

use super::submission::{Submission, parse_and_recover};
use crate::{
    access::{AccessRead, AccessView},
    base::{Error, Result},
};

impl AccessRead for &SignedDocument {
    type Answer = ();

    async fn run(&self, view: &mut AccessView<'_>) -> Result<()> {
        verify_bundled(view, self).await.map(drop)
    }
}

/// Finishes verifying a submission that has a signature.
pub(super) async fn verify(view: &mut AccessView<'_>, submission: &Submission) -> Result<()> {
    let signer = submission.signer.ok_or_else(|| Error::invalid("proof", "has no signature"))?;
    verify_subkey(view, &submission.signed, &submission.document, signer).await
}

/// Verifies a document that came in another's `references`.
pub(super) async fn verify_bundled(view: &mut AccessView<'_>, signed: &SignedDocument) -> Result<Document> {
    let (document, signer) = &*view.check_signature(signed, parse_and_recover)?;
    verify_subkey(view, signed, document, *signer).await?;
    Ok(document.clone())
}

pub(super) async fn verify_subkey(
    view: &mut AccessView<'_>,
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
    Ok(view.subkey(&uri.to_string_without_hint(), "proof.key").await?.vouch_for(document, signer)?)
}

/// Clients name a subkey's record by the subkey's address.
pub(crate) fn address_in(subkey_uri: &str) -> Option<Address> {
    subkey_uri.rsplit('/').next()?.parse().ok()
}
