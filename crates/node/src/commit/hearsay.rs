//! What other servers tell of their own documents, because those are in timelines here.

use precast_protocol::{Document, EventKind, Key, Kind, SignedDocument};
use precast_store::{Effect, Entry, Role, Standing};

use super::{BACKDATE_WINDOW, Commit, Removal, Submission, delete::Target, entity, proof, removal::rows_for};
use crate::{Error, Requester, Result, realtime::Announcement, view::View, writer::Decision};

/// Rows looked for in one delivery. A range of 1,000 posts with three timelines each has a fifth of it.
const MAX_SWEPT_DESTINATIONS: usize = 16_384;

/// A propagated delete (CIP-4 §6.1). It is logged only if it removes a row.
pub(super) async fn sweep(view: &mut View<'_>, commit: Commit<'_>, target: &Target) -> Result<Decision> {
    let submission = commit.submission;
    let mut decision = remove_rows(view, submission, commit.author, target).await?;
    if !decision.effects.is_empty() {
        let entry = submission.entry(Role::Delete { owner: submission.document.owner().to_owned() });
        decision.effects.insert(0, Effect::Log(Box::new(entry)));
    }
    Ok(decision)
}

/// A further piece of a delete that is in the log, and so has been verified.
pub(super) async fn sweep_again(
    view: &mut View<'_>,
    submission: &Submission,
    target: &Target,
) -> Result<Decision> {
    match Error::tolerate(entity::author(view, submission, None).await)? {
        Ok((author, _)) if submission.document.created_at >= view.now - BACKDATE_WINDOW => {
            remove_rows(view, submission, &author, target).await
        }
        _ => Ok(Decision::default()),
    }
}

/// The targets' proofs are not checked. They only say where to look: the author has signed what is to go, and
/// each row's policy says whether it may. A post whose subkey has been deleted could never be swept otherwise.
async fn remove_rows(
    view: &mut View<'_>,
    submission: &Submission,
    author: &Requester,
    target: &Target,
) -> Result<Decision> {
    let references = &submission.signed.references;
    let targets: Vec<Document> = references
        .values()
        .filter_map(|signed| signed.parse().ok())
        .filter(|document| target.covers(document))
        .collect();
    if targets.iter().map(|document| document.distributes.len()).sum::<usize>() > MAX_SWEPT_DESTINATIONS {
        return Err(Error::invalid(
            "references",
            format!("name more than {MAX_SWEPT_DESTINATIONS} destinations"),
        ));
    }
    let (mut removal, mut events) = (Removal::new(author, Standing::Deleted), Vec::new());
    for document in &targets {
        let href = document.key.as_ref().map_or_else(|| document.ccfs(), Key::to_string);
        let mut rows =
            rows_for(view, &href, document.cdid, document.distributes.iter().map(Key::as_str).collect())
                .await?;
        // Anyone can send a delete again with a post that has been written at its keys since. A post that is dated
        // ahead goes all the same, if its row was here first.
        rows.retain(|row| {
            // A row that was taken over from a dump has only its own time.
            (row.effective_at <= document.created_at || row.effective_at == row.created_at)
                && row.effective_at.min(row.received_at) <= submission.document.created_at
        });
        removal.take_rows(view, &rows).await?;

        let attached_to = document.associate.as_ref().filter(|_| document.kind == Kind::Association);
        if let Some(attached_to) = attached_to.and_then(|uri| references.get(uri)?.parse().ok()) {
            events = tell(view, submission, EventKind::Unassociated, document, &attached_to)
                .await?
                .unwrap_or_default();
        }
    }
    let mut decision = removal.finish();
    decision.events.extend(events);
    Ok(decision)
}

/// An association of another server's record, sent for its event alone (CIP-9 §3.2). `None` if it is not that.
pub(super) async fn associated(
    view: &mut View<'_>,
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
    let is_heard = target.distributes.iter().any(|channel| view.core.may_be_heard(channel.as_str()));
    let shown = if is_heard { as_shown_to_guests(view, &document.ccfs()).await? } else { None };
    let Some(mut events) = tell(view, commit.submission, EventKind::Associated, document, &target).await?
    else {
        return Ok(None);
    };
    events.iter_mut().for_each(|event| event.foreign = shown.clone());
    Ok(Some(Decision::announce(events)))
}

/// The events on the target's timelines here, or `None` if it has none. Nothing of them is logged, so it is
/// only in memory that a repeat is noticed.
async fn tell(
    view: &mut View<'_>,
    submission: &Submission,
    kind: EventKind,
    association: &Document,
    target: &Document,
) -> Result<Option<Vec<Announcement>>> {
    let Some(uri) =
        target.key.as_ref().map(Key::as_str).filter(|key| association.associate.as_deref() == Some(key))
    else {
        return Ok(None);
    };
    let mut events = Vec::new();
    for channel in &target.distributes {
        if view.manages(channel.owner()).await? {
            events.push(Announcement::of_association(
                kind,
                channel.as_str(),
                uri,
                association.ccfs(),
                view.now,
            ));
        }
    }
    if events.is_empty() {
        return Ok(None);
    }
    let is_news = !view.lookups.is_waiting() && view.core.ingress.is_first_hearing(submission.document.cdid);
    Ok(Some(if is_news { events } else { Vec::new() }))
}

/// The foreign target of a new row, for its `created` event.
pub(super) async fn target_for_subscribers(
    view: &mut View<'_>,
    commit: Commit<'_>,
    row: &Entry,
) -> Result<Option<(String, SignedDocument)>> {
    let is_heard = |_: &&str| commit.route.is_live() && view.core.may_be_heard(&row.href());
    let Some(href) = row.generated_href().filter(is_heard) else { return Ok(None) };
    // What was bundled has been verified, and what was fetched has not.
    let bundled = commit.submission.signed.references.get(href);
    let is_bundled = |shown: &SignedDocument| {
        bundled.is_some_and(|it| (&it.document, &it.proof) == (&shown.document, &shown.proof))
    };
    Ok(as_shown_to_guests(view, href).await?.filter(|(_, shown)| is_bundled(shown)))
}

/// Its policies cannot be known here, so an event holds it only if its own server shows it to a guest.
async fn as_shown_to_guests(view: &mut View<'_>, uri: &str) -> Result<Option<(String, SignedDocument)>> {
    Ok(Error::tolerate(view.foreign_document(uri, None).await)?
        .ok()
        .map(|signed| (uri.to_owned(), SignedDocument::clone(&signed))))
}
