//! Everything that is asked of other hosts, and how long its answer is good for.

use std::{collections::HashSet, hash::Hash, sync::Arc, time::Duration};

use precast_client::{Counts, Manifest};
use precast_policy::Policy;
use precast_protocol::{Discovery, Host, Order, SignedDocument, Subkey, Time, Uri};
use precast_store::Side;

use crate::base::Result;

/// A lookup that failed is not made again for this long.
pub const FAILURE_KNOWN_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum FetchKey {
    Policy(String),
    Server(Host),
    Alias(Host),
    Acks(Host, AckList),
    /// One request about a URI. Those for one peer go as one batch.
    At(Host, String, Question),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Question {
    /// The Entity Document. It is committed here if it is newer than ours.
    Entity,
    Subkey,
    /// A timeline's `policy`.
    Destination,
    Document,
    /// Those of a document that may have no proof.
    TimeAndSchema,
    Manifest,
    LatestChunk(Arc<Manifest>, i64),
    Entries(Arc<Manifest>, i64),
    Removed(Arc<Manifest>),
    /// A page of one entity's acks, and their counts.
    AckPage(Box<(AckList, AckWindow)>),
    AckCounts(Box<AckList>),
}

#[derive(Clone)]
pub(super) enum Found {
    /// With its text, which is empty for a built-in one.
    Policy((Arc<Policy>, Arc<str>)),
    Server(Arc<Discovery>),
    Alias(Arc<[Uri]>),
    /// The other parties, and whether that is all of them.
    Acks((Arc<HashSet<String>>, bool)),
    Entity,
    Subkey(Arc<Subkey>),
    Destination(Arc<str>),
    Document(Arc<SignedDocument>),
    TimeAndSchema((Time, String)),
    Manifest(Arc<Manifest>),
    LatestChunk(Option<i64>),
    Entries(Arc<[(Time, String)]>),
    Removed(Arc<HashSet<String>>),
    /// Its JSON, and its `next`.
    AckPage((Arc<[u8]>, Option<Time>)),
    AckCounts(Arc<Counts>),
}

pub(super) type Answer = Result<Found>;

impl FetchKey {
    pub(super) fn fresh_for(&self, now: Time) -> Duration {
        const MINUTE: Duration = Duration::from_mins(1);
        match self {
            Self::At(_, _, Question::LatestChunk(manifest, chunk) | Question::Entries(manifest, chunk)) => {
                // A closed chunk changes only by a late delivery.
                let is_closed = manifest.start_of(chunk.saturating_add(1)) + MINUTE < now;
                if is_closed { 5 * MINUTE } else { Duration::from_secs(2) }
            }
            Self::At(_, _, Question::AckPage(_) | Question::AckCounts(_)) => Duration::from_secs(15),
            Self::At(_, _, Question::Removed(_) | Question::Document) => Duration::from_secs(2),
            Self::Policy(_) | Self::Server(_) | Self::At(_, _, Question::Entity | Question::Manifest) => {
                10 * MINUTE
            }
            // CIP-13 §8: this is how long a revocation or a lock can go unnoticed.
            _ => MINUTE,
        }
    }

    /// `earlier` is how often it has failed in a row before.
    pub(super) fn failure_known_for(&self, earlier: u32) -> Duration {
        match self {
            Self::Policy(_) | Self::At(_, _, Question::Entity) => Duration::from_mins(1),
            // Pages wait for these, and must not do so often for a server that is gone.
            Self::At(_, _, Question::Destination) => FAILURE_KNOWN_FOR * (1 << earlier.min(6)),
            _ => FAILURE_KNOWN_FOR,
        }
    }

    /// How long past its time an answer is still used, while it is asked for again in the background.
    pub(super) fn usable_when_stale_for(&self, is_failure: bool) -> Duration {
        match self {
            Self::Policy(_) => Duration::MAX,
            _ if is_failure => Duration::ZERO,
            Self::Server(_) | Self::At(_, _, Question::Manifest) => Duration::MAX,
            // The timeline may have been locked since.
            Self::At(_, _, Question::Destination) => Duration::from_mins(1),
            _ => Duration::ZERO,
        }
    }

    /// Whether the last good answer stands when asking again brings nothing.
    pub(super) fn outlasts_outage(&self) -> bool {
        matches!(self, Self::Policy(_) | Self::Server(_) | Self::At(_, _, Question::Destination))
            || self.is_about_feed()
    }

    pub(super) fn is_about_feed(&self) -> bool {
        matches!(
            self,
            Self::At(
                _,
                _,
                Question::Manifest | Question::LatestChunk(..) | Question::Entries(..) | Question::Removed(_)
            )
        )
    }
}

/// About what it takes to remember an answer.
pub(super) fn weigh(key: &FetchKey, answer: &Answer) -> usize {
    fn texts<'a>(texts: impl IntoIterator<Item = &'a str>) -> usize {
        texts.into_iter().map(|text| 48 + text.len()).sum()
    }
    let question = match key {
        FetchKey::At(
            _,
            uri,
            Question::LatestChunk(manifest, _) | Question::Entries(manifest, _) | Question::Removed(manifest),
        ) => uri.len() + texts(manifest.templates()),
        FetchKey::At(_, _, Question::AckPage(_) | Question::AckCounts(_)) => 2048,
        FetchKey::Policy(text) | FetchKey::At(_, text, _) => text.len(),
        _ => 2048,
    };
    let answer = match answer {
        Ok(Found::Policy((_, text))) => 5 * text.len(),
        Ok(Found::Server(discovery)) => 4 * serde_json::json!(**discovery).to_string().len(),
        Ok(Found::Alias(uris)) => 1024 * uris.len(),
        Ok(Found::Acks((set, _)) | Found::Removed(set)) => texts(set.iter().map(String::as_str)),
        Ok(Found::Destination(policy)) => policy.len(),
        Ok(Found::AckPage((json, _))) => json.len(),
        Ok(Found::AckCounts(counts)) => texts(counts.keys().map(String::as_str)),
        Ok(Found::Document(signed)) => 4096 + signed.document.len(),
        Ok(Found::Manifest(manifest)) => texts(manifest.templates()),
        Ok(Found::Entries(entries)) => texts(entries.iter().map(|(_, href)| href.as_str())),
        Ok(Found::Entity | Found::LatestChunk(_)) => 0,
        Ok(Found::Subkey(_) | Found::TimeAndSchema(_)) | Err(_) => 1024,
    };
    512 + question + answer
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AckList {
    pub(crate) side: Side,
    pub(crate) holder: String,
    pub(crate) schema: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct AckWindow {
    pub(crate) since: Option<Time>,
    pub(crate) until: Option<Time>,
    pub(crate) order: Order,
    pub(crate) limit: usize,
}

/// Takes out the value that a key of that kind is answered with.
macro_rules! found {
    ($variant:ident, $found:expr) => {
        match $found {
            Found::$variant(value) => value,
            _ => unreachable!("each key has one kind of answer"),
        }
    };
}
pub(super) use found;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timelines_server_that_stays_away_is_asked_less_and_less_often_up_to_a_limit() {
        let key = FetchKey::At("a.test".parse().unwrap(), "cckv://a.test/t".into(), Question::Destination);
        assert_eq!([0, 1, 6, 99].map(|earlier| key.failure_known_for(earlier).as_secs()), [10, 20, 640, 640]);
    }
}
