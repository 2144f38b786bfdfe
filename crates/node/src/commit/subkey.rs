//! What may be written where subkeys are kept (CIP-13 §3 and §4).

use precast_protocol::{Document, Proof, SignedDocument, Subkey, schema};
use precast_store::Entry;

use super::Submission;
use crate::{Error, Result};

/// A faulty Enact Document or revocation would be stored and then never work, so it is refused at once.
pub(super) fn check_form(signed: &SignedDocument, document: &Document) -> Result<()> {
    if is_about_subkey(&document.schema) {
        Subkey::from_document(signed)?;
    }
    Ok(())
}

/// Revocation is one-way (§4), however the revocation is then overwritten or deleted.
pub(super) fn check_replacement(
    submission: &Submission,
    stored: Option<&Entry>,
    deleted: Option<&Entry>,
) -> Result<()> {
    if stored.or(deleted).and_then(own_schema) == Some(schema::REVOKED_SUBKEY) {
        return Err(Error::invalid(
            "key",
            "the subkey there is revoked for good; enact a new one at a new key",
        ));
    }
    stored.map_or(Ok(()), |stored| check_removal(submission, stored))
}

/// A subkey can neither enact nor revoke (§6), so it must not do away with another subkey either.
pub(super) fn check_removal(submission: &Submission, stored: &Entry) -> Result<()> {
    let is_by_master_key = matches!(submission.signed.proof, Proof::Direct { .. })
        && submission.document.author.as_str() == stored.author;
    if own_schema(stored).is_some_and(is_about_subkey) && !is_by_master_key {
        return Err(Error::Refused(
            "only its owner's master key may replace or delete a subkey's record".into(),
        ));
    }
    Ok(())
}

fn is_about_subkey(schema: &str) -> bool {
    [schema::SUBKEY, schema::REVOKED_SUBKEY].contains(&schema)
}

/// A Reference's entry has its target's schema instead.
fn own_schema(entry: &Entry) -> Option<&str> {
    entry.record().filter(|record| record.reference.is_none()).map(|_| entry.schema.as_str())
}
