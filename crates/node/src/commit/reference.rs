//! References (CIP-6).

use precast_protocol::{Document, Proof, SignedDocument, Time, Uri, parse_strict_json};
use precast_store::Reference;
use serde_json::{Value, json};
use url::Url;

use super::{Submission, check_not_ahead, proof};
use crate::{Error, Requester, Result, access::Gate, view::View};

/// An href goes into a `Location` header. The longest CCURI has about 1,550 bytes.
const MAX_HREF_BYTES: usize = 2048;

/// What a Reference's row takes from its verified target (§3.2).
pub(super) struct Target {
    pub(super) created_at: Time,
    pub(super) schema: String,
}

pub(super) fn parse(signed: &SignedDocument, document: &Document) -> Result<Option<Reference>> {
    if !document.is_reference() {
        return Ok(None);
    }
    let href =
        document.href().ok_or_else(|| Error::invalid("value.href", "a Reference needs its target's URI"))?;
    if href.len() > MAX_HREF_BYTES {
        return Err(Error::invalid("value.href", format!("more than {MAX_HREF_BYTES} bytes")));
    }
    if href.starts_with("cckv:") || href.starts_with("ccfs:") {
        let uri: Uri = href.parse().map_err(|error| Error::invalid("value.href", error))?;
        if document.key.as_ref().is_some_and(|key| key.as_str() == uri.without_hint().to_string()) {
            return Err(points_at_reference());
        }
    } else {
        Url::parse(href).map_err(|error| Error::invalid("value.href", format!("not a URI: {error}")))?;
    }
    Ok(Some(Reference {
        href: href.to_owned(),
        is_generated: matches!(signed.proof, Proof::Reference { .. }),
    }))
}

/// The target of a Reference that its author signed, if it is held here or bundled.
///
/// A row shows its target's time and schema to everyone, so a held target counts only if the author may
/// read it. The Reference's own `value` never counts.
pub(super) async fn find_target(
    view: &mut View<'_>,
    submission: &Submission,
    reference: &Reference,
    author: &Requester,
) -> Result<Option<Target>> {
    let Ok(uri) = reference.href.parse::<Uri>() else { return Ok(None) };
    let held = view.held(std::slice::from_ref(&uri)).await?;
    if let Some(readable) = (Gate { view, requester: author }).admit(held).await?.remove(0) {
        let entry = readable.entry();
        if entry.reference().is_some() {
            return Err(points_at_reference());
        }
        return Ok(Some(Target { created_at: entry.created_at, schema: entry.schema.clone() }));
    }
    let Some(bundled) = submission.signed.references.get(&reference.href) else { return Ok(None) };
    let verified = Error::tolerate(proof::verify_bundled(view, bundled).await)?.ok();
    verified.filter(|target| target.is_named_by(&uri)).map(|target| accept(target, view.now)).transpose()
}

/// Verifies a `document-reference` proof (§5.1).
///
/// That proof binds neither key nor time, so anyone with one signed post could overwrite its author's
/// records. It is therefore good only for exactly what CIP-7 §4.1 has the target's server generate.
pub(super) async fn verify_generated(view: &mut View<'_>, submission: &Submission) -> Result<Target> {
    let (signed, document) = (&submission.signed, &submission.document);
    let href = document.href().unwrap_or_default();
    if !matches!(&signed.proof, Proof::Reference { href: proven } if proven == href) {
        return Err(Error::invalid("proof.href", "differs from value.href"));
    }
    if !has_generated_shape(&parse_strict_json(&signed.document)?, href) {
        return Err(Error::invalid("proof", "document-reference is good only for the members of CIP-7 §4.1"));
    }
    let bundled =
        signed.references.get(href).ok_or_else(|| Error::invalid("references", "lacks the target"))?;
    let target = Error::tolerate(proof::verify_bundled(view, bundled).await)?
        .map_err(|error| Error::invalid("references", format!("the target fails: {error}")))?;

    let is_at_destination = target.distributes.iter().any(|to| to.reference_key(href).ok() == document.key);
    let problem = if target.author != document.author {
        "the target has another author"
    } else if href != target.key.as_ref().map_or_else(|| target.ccfs(), ToString::to_string) {
        "the bundled document is not the one that href names"
    } else if !is_at_destination {
        "the key is not the target's place in one of its distributes"
    } else if view.manages(target.owner()).await? {
        "the target is this server's, and only this server makes References to it"
    } else {
        return accept(target, view.now);
    };
    Err(Error::invalid("proof", problem))
}

fn has_generated_shape(document: &Value, href: &str) -> bool {
    // Parsing has found the other five: kind, key, schema, author and createdAt.
    document.as_object().is_some_and(|members| members.len() == 6)
        && document["value"] == json!({ "href": href })
}

fn accept(target: Document, now: Time) -> Result<Target> {
    if target.is_reference() {
        return Err(points_at_reference());
    }
    // §3.2: it would sit at the top of a feed until that time came.
    check_not_ahead("the target's createdAt", target.created_at, now)?;
    Ok(Target { created_at: target.created_at, schema: target.schema })
}

fn points_at_reference() -> Error {
    Error::invalid("value.href", "a Reference may not point at a Reference (CIP-6 §3.1)")
}
