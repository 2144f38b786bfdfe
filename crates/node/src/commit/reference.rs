//! References (CIP-6).

use precast_protocol::{Document, Key, Proof, Time, Uri, parse_strict_json};
use precast_store::Reference;
use serde_json::json;

use super::{
    checks::check_not_ahead,
    context::Commit,
    key_slot::ReferenceTarget,
    proof,
    roles::{is_v1_alias, points_at_reference},
};
use crate::{
    access::{AccessView, Gate},
    base::{Error, Result},
    engine::{Home, signed_document},
};

/// The target of a Reference that its author signed, if it is held here, bundled, or for a resident on another server.
///
/// A row shows its target's time and schema to everyone, so a held target counts only if the author may
/// read it. The Reference's own `value` never counts.
pub(super) async fn find_target(
    view: &mut AccessView<'_>,
    Commit { submission, author, .. }: Commit<'_>,
    reference: &Reference,
) -> Result<Option<ReferenceTarget>> {
    let Ok(uri) = reference.href.parse::<Uri>() else { return Ok(None) };
    let mut held = view.held(std::slice::from_ref(&uri)).await?;
    // The record that protected it may be gone already.
    if held[0].is_some() && view.is_being_withdrawn(&uri.owner.to_string()).await? {
        held[0] = None;
    }
    if let Some(readable) = (Gate { view, requester: author }).admit(held).await?.remove(0) {
        let entry = readable.entry();
        if entry.reference().is_some() {
            return Err(points_at_reference());
        }
        return Ok(Some(ReferenceTarget { created_at: entry.created_at, schema: entry.schema.clone() }));
    }
    if let Some(bundled) = submission.signed.references.get(&reference.href)
        && let Ok(target) = Error::tolerate(proof::verify_bundled(view, bundled).await)?
        && target.is_named_by(&uri)
    {
        return accept(target, view.now).map(Some);
    }
    if !view.manages(submission.document.author.as_str()).await? {
        return Ok(None);
    }
    fetch_target(view, &uri).await
}

/// §3.2: its own server vouches for it. No document from the older protocol has a proof, and the official client finds a
/// list's communities by their schema.
async fn fetch_target(view: &mut AccessView<'_>, uri: &Uri) -> Result<Option<ReferenceTarget>> {
    let Home::Peer(home) = view.home(&uri.owner.to_string(), uri.hint.as_ref()).await? else {
        return Ok(None);
    };
    let found = Error::tolerate(view.lookups.time_and_schema(home, &uri.to_string_without_hint()))?.ok();
    let found = found.filter(|(created_at, _)| check_not_ahead("createdAt", *created_at, view.now).is_ok());
    Ok(found.map(|(created_at, schema)| ReferenceTarget { created_at, schema }))
}

/// Verifies a `document-reference` proof (§5.1).
///
/// That proof binds neither key nor time, so anyone with one signed post could overwrite its author's
/// records. It is therefore good only for exactly what CIP-7 §4.1 has the target's server generate.
///
/// An import also restores the References to documents that are held here, and those that the official client
/// makes for posts from the older protocol: keyed by the post's CDID, with its schema in `value`. And it restores the
/// aliases that keep such posts' old links working.
pub(super) async fn verify_generated(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
) -> Result<ReferenceTarget> {
    let (signed, document) = (&commit.submission.signed, &commit.submission.document);
    let (href, is_restored) = (document.href().unwrap_or_default(), commit.route.restores(document));
    if !matches!(&signed.proof, Proof::Reference { href: proven } if proven == href) {
        return Err(Error::invalid("proof.href", "differs from value.href"));
    }
    let held = if is_restored { view.held(&[href.parse()?]).await?.remove(0) } else { None };
    let target = match (&held, signed.references.get(href).zip(commit.submission.target.clone())) {
        (Some(held), _) => signed_document(held)?.parse()?,
        (None, Some((bundled, recovered))) => {
            let verified = async {
                let (target, signer) = recovered?;
                proof::verify_subkey(view, bundled, &target, signer).await.map(|()| target)
            };
            verified.await.map_err(|error| error.within("references: the target fails"))?
        }
        // §5.1 step 3. An export of the Go reference server bundles nothing.
        (None, None) => {
            let fetched = view.foreign_document(href, commit.route.hint()).await;
            let fetched = fetched.map_err(|error| error.within("references: lacks the target"))?;
            proof::verify_bundled(view, &fetched).await.map_err(|error| error.within("the target fails"))?
        }
    };

    // Parsing has found the other five: kind, key, schema, author and createdAt.
    let has_six_members =
        parse_strict_json(&signed.document)?.as_object().is_some_and(|members| members.len() == 6);
    let has_plain_value = document.value == json!({ "href": href })
        || (is_restored && document.value == json!({ "href": href, "schema": target.schema }));
    let is_at = |destination: &Key| {
        destination.reference_key(href).ok() == document.key
            || (is_restored && format!("{destination}/{}", target.cdid).parse().ok() == document.key)
    };
    let is_alias = held.as_ref().is_some_and(|held| held.record().is_some())
        && document.key.as_ref().is_some_and(|key| is_v1_alias(key.as_str(), document.author.as_str()));
    let problem = if !(has_six_members && has_plain_value) {
        "document-reference is good only for the members of CIP-7 §4.1"
    } else if target.author != document.author {
        "the target has another author"
    } else if href != target.key.as_ref().map_or_else(|| target.ccfs(), ToString::to_string) {
        "the bundled document is not the one that href names"
    } else if !is_alias && !target.distributes.iter().any(is_at) {
        "the key is not the target's place in one of its distributes"
    } else if held.is_none() && view.manages(target.owner()).await? {
        "the target is this server's, and only this server makes References to it"
    } else {
        return accept(target, view.now);
    };
    Err(Error::invalid("proof", problem))
}

fn accept(target: Document, now: Time) -> Result<ReferenceTarget> {
    if target.is_reference() {
        return Err(points_at_reference());
    }
    // §3.2: it would sit at the top of a feed until that time came.
    check_not_ahead("the target's createdAt", target.created_at, now)?;
    Ok(ReferenceTarget { created_at: target.created_at, schema: target.schema })
}
