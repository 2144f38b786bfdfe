//! What other servers tell of their own documents, because those are in timelines here.

use precast_protocol::{Document, EventKind, Key, Kind, SignedDocument};
use precast_store::{Effect, Entry, Role, Status};

use super::{
    context::{Commit, CommitServices},
    decision::Decision,
    delete_target::DeleteTarget,
    entity, proof, remote_deletes,
    removal::{Removal, references_to},
    submission::Submission,
};
use crate::{
    access::{AccessView, Requester},
    base::{BACKDATE_WINDOW, Error, Result},
    engine::Announcement,
};

/// Rows looked for in one delivery. A range of 1,000 posts with three timelines each has a fifth of it.
const MAX_SEARCHED_DESTINATIONS: usize = 16_384;

/// A propagated delete (CIP-4 §6.1). It is logged only if it removes a row.
pub(super) async fn decide_delete(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    target: &DeleteTarget,
) -> Result<Decision> {
    let submission = commit.submission;
    let mut decision =
        remove_from_timelines(view, commit.services, submission, commit.author, target).await?;
    if decision.effects.iter().any(|effect| matches!(effect, Effect::Retire(..))) {
        let entry = submission.entry(Role::Delete { owner: submission.document.owner().to_owned() });
        decision.effects.insert(0, Effect::Log(Box::new(entry)));
    }
    Ok(decision)
}

/// A further piece of a delete that is in the log, and so has been verified.
pub(super) async fn decide_repeated_delete(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    target: &DeleteTarget,
) -> Result<Decision> {
    match Error::tolerate(entity::author(view, submission, None).await)? {
        Ok((author, _)) if submission.document.created_at >= view.now - BACKDATE_WINDOW => {
            remove_from_timelines(view, services, submission, &author, target).await
        }
        _ => Ok(Decision::default()),
    }
}

/// The targets' proofs are not checked. They only say where to look: the author has signed what is to go, and
/// each row's policy says whether it may. A post whose subkey has been deleted could never leave its timelines otherwise.
async fn remove_from_timelines(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    author: &Requester,
    target: &DeleteTarget,
) -> Result<Decision> {
    let references = &submission.signed.references;
    let href_of = |document: &Document| document.key.as_ref().map_or_else(|| document.ccfs(), Key::to_string);
    let targets: Vec<_> = references
        .values()
        .filter_map(|signed| Some((signed, signed.parse().ok()?)))
        .filter(|(_, document)| target.covers(document))
        .map(|(signed, document)| (href_of(&document), signed, document))
        .collect();
    if targets.iter().map(|(.., document)| document.distributes.len()).sum::<usize>()
        > MAX_SEARCHED_DESTINATIONS
    {
        return Err(Error::invalid(
            "references",
            format!("name more than {MAX_SEARCHED_DESTINATIONS} destinations"),
        ));
    }
    let (mut removal, mut notice) = (Removal::new(author, Status::Deleted), Decision::default());
    notice.effects = remote_deletes::remember(view, &submission.document, &targets).await?;
    for (href, _, document) in &targets {
        let mut rows =
            references_to(view, href, document.cdid, document.distributes.iter().map(Key::as_str).collect())
                .await?;
        // Anyone can send a delete again with a post that has been written at its keys since. A post that is dated
        // ahead goes all the same, if its row was here first.
        rows.retain(|row| {
            // A row that was taken over from a dump has only its own time.
            (row.effective_at <= document.created_at || row.effective_at == row.created_at)
                && row.effective_at.min(row.received_at) <= submission.document.created_at
        });
        removal.remove_references(view, &rows).await?;

        let attached_to = document.associate.as_ref().filter(|_| document.kind == Kind::Association);
        if let Some(attached_to) = attached_to.and_then(|uri| references.get(uri)?.parse().ok()) {
            let told = announce_association(
                view,
                services,
                submission,
                EventKind::Unassociated,
                document,
                &attached_to,
            )
            .await?;
            notice.absorb(told.unwrap_or_default());
        }
    }
    let mut decision = removal.finish();
    decision.absorb(notice);
    Ok(decision)
}

/// An association of another server's record, sent for its event alone (CIP-9 §3.2). `None` if it is not that.
pub(super) async fn decide_association(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    uri: &str,
) -> Result<Option<Decision>> {
    let Submission { signed, document, .. } = commit.submission;
    let Some(bundled) = signed.references.get(uri).filter(|_| commit.route.is_live()) else {
        return Ok(None);
    };
    let target = proof::verify_bundled(view, bundled)
        .await
        .map_err(|error| error.within("references: the target fails"))?;
    let is_heard =
        target.distributes.iter().any(|channel| commit.services.realtime.may_be_heard(channel.as_str()));
    let shown = if is_heard { as_shown_to_guests(view, &document.ccfs()).await? } else { None };
    let Some(mut notice) = announce_association(
        view,
        commit.services,
        commit.submission,
        EventKind::Associated,
        document,
        &target,
    )
    .await?
    else {
        return Ok(None);
    };
    notice.events.iter_mut().for_each(|event| event.foreign = shown.clone());
    Ok(Some(notice))
}

/// The events on the target's timelines here, or `None` if it has none. A repeat has no events.
async fn announce_association(
    view: &mut AccessView<'_>,
    services: &CommitServices,
    submission: &Submission,
    kind: EventKind,
    association: &Document,
    target: &Document,
) -> Result<Option<Decision>> {
    let Some(uri) =
        target.key.as_ref().map(Key::as_str).filter(|key| association.associate.as_deref() == Some(key))
    else {
        return Ok(None);
    };
    let mut channels = Vec::new();
    for channel in &target.distributes {
        if view.manages(channel.owner()).await? {
            channels.push(channel.to_string());
        }
    }
    let Some(event) = Announcement::of_association(kind, &channels, uri, association.ccfs(), view.now) else {
        return Ok(None);
    };
    let Some(claim) = services.seen_notices.claim(submission.document.cdid) else {
        return Ok(Some(Decision::default()));
    };
    let mut notice = Decision { events: vec![event], ..Decision::default() };
    notice.remarks.notice = Some(claim);
    Ok(Some(notice))
}

/// The foreign target of a new row, for its `created` event.
pub(super) async fn target_for_subscribers(
    view: &mut AccessView<'_>,
    commit: Commit<'_>,
    row: &Entry,
) -> Result<Option<(String, SignedDocument)>> {
    let is_heard = |_: &&str| commit.route.is_live() && commit.services.realtime.may_be_heard(&row.href());
    let Some(href) = row.generated_href().filter(is_heard) else { return Ok(None) };
    // What was bundled has been verified, and what was fetched has not.
    let bundled = commit.submission.signed.references.get(href);
    let is_bundled = |shown: &SignedDocument| {
        bundled.is_some_and(|it| (&it.document, &it.proof) == (&shown.document, &shown.proof))
    };
    Ok(as_shown_to_guests(view, href).await?.filter(|(_, shown)| is_bundled(shown)))
}

/// Its policies cannot be known here, so an event holds it only if its own server shows it to a guest.
async fn as_shown_to_guests(
    view: &mut AccessView<'_>,
    uri: &str,
) -> Result<Option<(String, SignedDocument)>> {
    Ok(Error::tolerate(view.foreign_document(uri, None).await)?
        .ok()
        .map(|signed| (uri.to_owned(), SignedDocument::clone(&signed))))
}
