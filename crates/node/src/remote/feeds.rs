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

use super::{
    fetch_key::{Answer, FetchKey, Found, Question, found},
    fetcher::Remote,
};

/// A page of 64 from a feed with one entry to a chunk. Only a feed that sends nothing but its chunk needs them.
const MAX_ROUNDS: usize = 66;
const MAX_HREF_BYTES: usize = 2048;

/// The newest `limit` entries within inclusive bounds.
#[derive(Clone, Copy)]
pub(crate) struct FeedRange {
    pub(crate) since: Time,
    pub(crate) until: Time,
    pub(crate) limit: usize,
}

/// A timeline that has more to give.
struct FeedPosition<'a> {
    timeline: &'a str,
    manifest: Arc<Manifest>,
    chunk: i64,
    removed: Option<Arc<HashSet<String>>>,
}

impl Remote {
    /// The newest entries of a peer's timelines that can be had by `deadline`, each with its timeline.
    pub(crate) async fn read_feeds<'a>(
        self: &Arc<Self>,
        peer: &Host,
        timelines: &'a [String],
        mut range: FeedRange,
        deadline: Instant,
    ) -> Vec<(Time, String, &'a str)> {
        let key =
            |timeline: &str, question: Question| FetchKey::At(peer.clone(), timeline.to_owned(), question);
        let mut manifests = self
            .look_up_all(
                timelines.iter().map(|timeline| key(timeline, Question::Manifest)).collect(),
                deadline,
            )
            .await;
        let start = |timeline: &'a String| {
            let manifest = found!(Manifest, manifests.remove(&key(timeline, Question::Manifest))?.ok()?);
            Some(FeedPosition { timeline, chunk: manifest.chunk_of(range.until), manifest, removed: None })
        };
        let mut positions: Vec<FeedPosition<'a>> = timelines.iter().filter_map(start).collect();

        let mut page: Vec<(Time, String, &str)> = Vec::new();
        for _ in 0..MAX_ROUNDS {
            positions.retain(|position| {
                position.manifest.start_of(position.chunk.saturating_add(1)) > range.since
            });
            if positions.is_empty() || Instant::now() >= deadline {
                break;
            }
            let keys = positions.iter().flat_map(|position| {
                let questions =
                    position.questions().into_iter().take(if position.removed.is_some() { 2 } else { 3 });
                questions.map(|question| key(position.timeline, question))
            });
            let mut answers: HashMap<FetchKey, Answer> = self.look_up_all(keys.collect(), deadline).await;
            positions.retain_mut(|position| {
                let answers = position
                    .questions()
                    .map(|question| answers.remove(&key(position.timeline, question))?.ok());
                position.advance(answers, range, &mut page).is_some()
            });

            page.sort_by(|left, right| right.cmp(left));
            let mut seen = HashSet::new();
            page.retain(|(_, href, _)| seen.len() < range.limit && seen.insert(href.clone()));
            range.since = page.get(range.limit - 1).map_or(range.since, |(time, ..)| *time);
        }
        page
    }
}

impl<'a> FeedPosition<'a> {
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
        range: FeedRange,
        page: &mut Vec<(Time, String, &'a str)>,
    ) -> Option<()> {
        let entries = found!(Entries, entries?);
        let removed = self
            .removed
            .get_or_insert_with(|| removed.map(|removed| found!(Removed, removed)).unwrap_or_default());
        let is_listed = |(time, href): &&(Time, String)| {
            (range.since..=range.until).contains(time) && !href.is_empty() && !removed.contains(href)
        };
        page.extend(
            entries.iter().filter(is_listed).map(|(time, href)| (*time, href.clone(), self.timeline)),
        );

        // Older entries that came along leave no gap above them, but their last chunk may hold more.
        let oldest = entries.iter().map(|(time, _)| *time).min();
        if oldest.is_some_and(|oldest| oldest < range.since) {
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
