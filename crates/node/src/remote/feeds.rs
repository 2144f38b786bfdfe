//! Reads a peer's timelines by their chunklines (CIP-8), newest first.
//!
//! A round asks one chunk of each timeline that can still get onto the page, all in one batch. It asks for the
//! iterator below that chunk as well, so that an empty chunk costs no round of its own.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use precast_client::Manifest;
use precast_protocol::{FeedEntry, Host, Time};
use tokio::time::Instant;

use super::{Answer, Found, Want, found, want::Question};
use crate::Node;

/// A page of 64 from a feed with one entry to a chunk. Only a feed that sends nothing but its chunk needs them.
const MAX_ROUNDS: usize = 66;
const MAX_HREF_BYTES: usize = 2048;

/// The newest `limit` entries within inclusive bounds.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub(crate) since: Time,
    pub(crate) until: Time,
    pub(crate) limit: usize,
}

/// A timeline that has more to give.
struct Cursor<'a> {
    timeline: &'a str,
    manifest: Arc<Manifest>,
    chunk: i64,
    removed: Option<Arc<HashSet<String>>>,
}

impl Node {
    /// The newest entries of a peer's timelines that can be had by `deadline`, each with its timeline.
    pub(crate) async fn read_feeds<'a>(
        &self,
        peer: &Host,
        timelines: &'a [String],
        mut span: Span,
        deadline: Instant,
    ) -> Vec<(Time, String, &'a str)> {
        let want = |timeline: &str, question: Question| Want::At(peer.clone(), timeline.to_owned(), question);
        let mut manifests = self
            .look_up_all(
                timelines.iter().map(|timeline| want(timeline, Question::Manifest)).collect(),
                deadline,
            )
            .await;
        let start = |timeline: &'a String| {
            let manifest = found!(Manifest, manifests.remove(&want(timeline, Question::Manifest))?.ok()?);
            Some(Cursor { timeline, chunk: manifest.chunk_of(span.until), manifest, removed: None })
        };
        let mut cursors: Vec<Cursor<'a>> = timelines.iter().filter_map(start).collect();

        let mut page: Vec<(Time, String, &str)> = Vec::new();
        for _ in 0..MAX_ROUNDS {
            cursors.retain(|cursor| cursor.manifest.start_of(cursor.chunk.saturating_add(1)) > span.since);
            if cursors.is_empty() || Instant::now() >= deadline {
                break;
            }
            let wants = cursors.iter().flat_map(|cursor| {
                let questions =
                    cursor.questions().into_iter().take(if cursor.removed.is_some() { 2 } else { 3 });
                questions.map(|question| want(cursor.timeline, question))
            });
            let mut answers: HashMap<Want, Answer> = self.look_up_all(wants.collect(), deadline).await;
            cursors.retain_mut(|cursor| {
                let answers =
                    cursor.questions().map(|question| answers.remove(&want(cursor.timeline, question))?.ok());
                cursor.advance(answers, span, &mut page).is_some()
            });

            page.sort_by(|left, right| right.cmp(left));
            let mut seen = HashSet::new();
            page.retain(|(_, href, _)| seen.len() < span.limit && seen.insert(href.clone()));
            span.since = page.get(span.limit - 1).map_or(span.since, |(time, ..)| *time);
        }
        page
    }
}

impl<'a> Cursor<'a> {
    fn questions(&self) -> [Question; 3] {
        let manifest = || self.manifest.clone();
        [
            Question::Entries(manifest(), self.chunk),
            Question::LatestChunk(manifest(), self.chunk.saturating_sub(1)),
            Question::Removed(manifest()),
        ]
    }

    /// Adds a round's entries to the page, and moves on. `None` at the timeline's end, or if it failed.
    fn advance(
        &mut self,
        [entries, below, removed]: [Option<Found>; 3],
        span: Span,
        page: &mut Vec<(Time, String, &'a str)>,
    ) -> Option<()> {
        let entries = found!(Entries, entries?);
        let removed = self
            .removed
            .get_or_insert_with(|| removed.map(|removed| found!(Removed, removed)).unwrap_or_default());
        let is_listed = |(time, href): &&(Time, String)| {
            (span.since..=span.until).contains(time) && !href.is_empty() && !removed.contains(href)
        };
        page.extend(
            entries.iter().filter(is_listed).map(|(time, href)| (*time, href.clone(), self.timeline)),
        );

        // Older entries that came along leave no gap above them, but their last chunk may hold more.
        let oldest = entries.iter().map(|(time, _)| *time).min();
        if oldest.is_some_and(|oldest| oldest < span.since) {
            return None;
        }
        let next = match oldest.map(|oldest| self.manifest.chunk_of(oldest)) {
            Some(chunk) if chunk < self.chunk => chunk,
            _ => found!(LatestChunk, below?)?,
        };
        (next < self.chunk).then(|| self.chunk = next)
    }
}

/// An entry that holds its text itself has no href, and the web app cannot show it.
pub(super) fn read_entries(_: &str, entries: Vec<FeedEntry>) -> Answer {
    let entries = entries.into_iter().filter(|entry| entry.href.len() <= MAX_HREF_BYTES);
    Ok(Found::Entries(
        entries.filter_map(|entry| Some((entry.timestamp.parse().ok()?, entry.href))).collect(),
    ))
}
