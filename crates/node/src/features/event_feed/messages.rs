//! Events as the bridges read them: realtime events, with `isPublic` on each document.

use precast_protocol::{Event, Proof, SignedDocument, Time};
use serde_json::{Value, json};

use crate::{
    access::{AccessRead, AccessView},
    base::{Error, Result},
    engine::Announcement,
    fanout::Redaction,
};

const CHANNEL_PREFIX: &str = "cc-event:";

pub(super) struct Message {
    pub(super) channel: String,
    pub(super) payload: String,
}

/// Each announcement comes with the one of its channels that is meant.
pub(super) struct ReadMessages<'a>(pub(super) &'a [(&'a str, &'a Announcement)]);

impl AccessRead for ReadMessages<'_> {
    type Answer = Vec<Message>;

    async fn run(&self, view: &mut AccessView<'_>) -> Result<Vec<Message>> {
        let mut events = Redaction(self.0).run(view).await?;
        for event in &mut events {
            for row in event.documents.values_mut() {
                attach_foreign_target(view, row, event.timestamp.parse()?).await?;
            }
        }
        Ok(events.iter().map(message_of).collect())
    }
}

/// A commit fetches it only for a realtime subscriber, since no commit is to wait for this feed.
async fn attach_foreign_target(
    view: &mut AccessView<'_>,
    row: &mut SignedDocument,
    version: Time,
) -> Result<()> {
    let Proof::Reference { href } = &row.proof else { return Ok(()) };
    if row.references.contains_key(href) {
        return Ok(());
    }
    let Ok(target) = Error::tolerate(view.foreign_document(href, None).await)? else { return Ok(()) };
    // What was fetched may be from before an edit.
    let document = target.parse()?;
    if document.author == row.parse()?.author && document.created_at >= version {
        row.references.insert(href.clone(), SignedDocument::clone(&target));
    }
    Ok(())
}

fn message_of(event: &Event) -> Message {
    let mut payload = json!(event);
    mark_public(payload.get_mut("documents"));
    Message { channel: format!("{CHANNEL_PREFIX}{}", event.source), payload: payload.to_string() }
}

/// The Bluesky bridge drops a document without the mark, a nested one too.
fn mark_public(documents: Option<&mut Value>) {
    for document in documents.and_then(Value::as_object_mut).into_iter().flat_map(|all| all.values_mut()) {
        document["isPublic"] = true.into();
        mark_public(document.get_mut("references"));
    }
}
