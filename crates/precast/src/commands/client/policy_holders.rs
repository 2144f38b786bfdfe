//! A collected take-down leaves an unsigned record that holds its policy. No server imports that, and without it the records
//! below would be public. So its owner signs it on import.

use precast_protocol::{Draft, SignedDocument, Signer, key, parse_strict_json};
use serde_json::json;

/// The line with the signer's signature, if it is such a record in the signer's namespace.
pub(super) fn signed_policy_holder(line: &str, signer: &Signer) -> Option<String> {
    let signed: SignedDocument = serde_json::from_str(line).ok()?;
    if json!(signed.proof)["type"] != "none" || parse_strict_json(&signed.document).ok()?["takenDown"] != true
    {
        return None;
    }
    let document = signed.parse().ok()?;
    let uri = document.key.as_ref()?.to_string();
    if key::owner(&uri) != signer.ccid().as_str() {
        return None;
    }
    let draft = document
        .distributes
        .iter()
        .map(ToString::to_string)
        .fold(Draft::record(uri, json!({})), Draft::distribute);
    let draft = document.policy.into_iter().fold(draft, Draft::policy);
    // With its own date, so that later lines replace or delete it.
    Some(json!(signer.sign(&draft, document.created_at)).to_string())
}
