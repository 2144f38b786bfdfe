//! The policies that have been loaded for one view, by the keys that they are attached to.

use std::sync::Arc;

use foldhash::HashMap;
use precast_policy::{Attachment, Unit};
use precast_protocol::key;
use precast_store::Entry;

use super::case::Case;
use crate::base::{Error, Result};

/// The policies of one document, or `None` while one of them is still to be fetched.
pub(crate) type Units = Option<Vec<Unit>>;

/// What the record at a key adds to the stacks that pass through it.
pub(crate) struct Layer {
    pub(super) attachments: Vec<Arc<Attachment>>,
    pub(super) distributes: Vec<String>,
    pub(super) weight_bytes: usize,
}

/// A layer with the policies that its URLs give just now.
pub(super) struct ResolvedLayer {
    pub(super) units: Units,
    pub(super) layer: Arc<Layer>,
}

pub(super) type LayersByKey = HashMap<Arc<str>, Option<ResolvedLayer>>;

/// Which of a key's ancestors add something to its stack, as one bit for each. Most keys have none that do.
#[derive(Clone, Copy)]
pub(crate) struct Levels(pub(super) u64);

impl Levels {
    /// No record lies deeper than these.
    pub(super) const ALL: Self = Self(u64::MAX);

    /// Those ancestors of `uri`, outermost first, each with its level.
    pub(super) fn of(self, uri: &str) -> impl Iterator<Item = (u32, &str)> {
        let deepest = u64::BITS - self.0.leading_zeros();
        (0..deepest).zip(key::ancestors(uri)).filter(move |(level, _)| self.0 >> level & 1 == 1)
    }
}

#[derive(Default)]
pub(crate) struct Stacks {
    /// By the parent that a stack ends in.
    pub(super) levels: HashMap<Arc<str>, Levels>,
    pub(super) current: LayersByKey,
    /// The destinations that are not held here: deleted ones, which go on governing what was sent to them, and
    /// those on other servers.
    pub(super) absent: LayersByKey,
    pub(super) weight_bytes: usize,
}

impl Stacks {
    /// The records above `uri`, outermost first.
    pub(super) fn above<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = (&'a str, &'a ResolvedLayer)> {
        self.levels[parent_of(uri)].of(uri).filter_map(|(_, key)| Some((key, self.current[key].as_ref()?)))
    }

    /// The key, the timelines and the policies of each record in a case's stack. `own` are those of the last.
    pub(super) fn layers_of<'a>(
        &'a self,
        case: &Case<'a>,
        own: &'a Units,
    ) -> impl Iterator<Item = (&'a str, &'a [String], &'a Units)> + use<'a> {
        let above = self
            .above(case.uri)
            .map(|(key, resolved)| (key, &resolved.layer.distributes[..], &resolved.units));
        above.chain(case.own.map(|record| (case.uri, &record.distributes[..], own)))
    }

    pub(super) fn destination(&self, key: &str) -> Option<&ResolvedLayer> {
        self.current[key].as_ref().or_else(|| self.absent[key].as_ref())
    }
}

impl Layer {
    pub(super) fn is_empty(&self) -> bool {
        self.attachments.is_empty() && self.distributes.is_empty()
    }

    pub(super) fn of(entry: &Entry) -> Result<Arc<Self>> {
        let record =
            entry.record().ok_or_else(|| Error::internal("a key holds something that is no record"))?;
        Self::new(&record.key, record.policy.as_deref(), record.distributes.clone(), entry.signed.len())
    }

    pub(super) fn new(
        key: &str,
        policy: Option<&str>,
        distributes: Vec<String>,
        read_bytes: usize,
    ) -> Result<Arc<Self>> {
        // A JSON object of a few bytes takes a whole node of a B-tree.
        let parsed = policy.unwrap_or_default().bytes().map(|byte| match byte {
            b'{' => 640,
            b'[' | b',' => 64,
            _ => 1,
        });
        Ok(Arc::new(Self {
            attachments: parse_attachments(key, policy)?,
            distributes,
            weight_bytes: read_bytes + parsed.sum::<usize>(),
        }))
    }
}

pub(super) fn parent_of(uri: &str) -> &str {
    key::parent(uri).unwrap_or_default()
}

pub(super) fn parse_attachments(key: &str, policy: Option<&str>) -> Result<Vec<Arc<Attachment>>> {
    let parsed = policy.map_or(Ok(Vec::new()), Attachment::parse_all);
    let parsed = parsed.map_err(|error| Error::internal(format!("the stored policy of {key:?} {error}")))?;
    Ok(parsed.into_iter().map(Arc::new).collect())
}

/// About what it takes to read an entry and keep its policy parsed.
pub(super) fn weigh_layer(key: &str, layer: Option<&Layer>) -> usize {
    128 + key.len() + layer.map_or(0, |layer| layer.weight_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_pick_ancestors_outermost_first() {
        let picked = |levels: Levels| Vec::from_iter(levels.of("cckv://o/a/b/c/d").map(|(_, key)| key));
        let all = picked(Levels::ALL);
        assert_eq!(all, Vec::from_iter(key::ancestors("cckv://o/a/b/c/d")));
        assert_eq!(picked(Levels(0b101)), [all[0], all[2]]);
        assert!(picked(Levels(0)).is_empty());
    }
}
