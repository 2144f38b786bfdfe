//! Loads the policies that stacks are made of (CIP-12 §5.3). Each key is read once for a view, however many
//! rows lie below it, and an ordinary page takes three reads of the store at most.

use std::collections::{HashMap, HashSet};

use precast_policy::{Attachment, Unit};
use precast_protocol::key;
use precast_store::{Entry, Name, Record};

use crate::{Error, Result, view::View};

/// Bounds how many whole entries are in memory just for their policies.
const KEYS_PER_READ: usize = 256;

/// What the stacks of one judgement may weigh. A post sent to 1,024 ordinary timelines weighs a third of it.
const MAX_WEIGHT_BYTES: usize = 16 << 20;

/// The policies of one document, or `None` while one of them is still to be fetched.
pub(crate) type Units = Option<Vec<Unit>>;

/// What the record at a key adds to the stacks that pass through it.
pub(super) struct Guard {
    pub(super) units: Units,
    pub(super) distributes: Vec<String>,
}

type GuardsByKey = HashMap<String, Option<Guard>>;

#[derive(Default)]
pub(crate) struct Guards {
    current: GuardsByKey,
    /// A deleted destination goes on governing what was sent to it.
    deleted: GuardsByKey,
    weight_bytes: usize,
}

impl Guards {
    /// The records above `uri`, outermost first.
    pub(super) fn above<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = (&'a str, &'a Guard)> {
        key::ancestors(uri).filter_map(|key| Some((key, self.current[key].as_ref()?)))
    }

    pub(super) fn destination(&self, key: &str) -> Option<&Guard> {
        self.current[key].as_ref().or_else(|| self.deleted[key].as_ref())
    }
}

impl View<'_> {
    /// Loads everything above and beside the given keys, each with the record that is its own layer. If that
    /// weighs too much, it forgets all that it has loaded and gives `false`.
    pub(super) async fn load_guards(&mut self, targets: &[(&str, Option<&Record>)]) -> Result<bool> {
        // What earlier judgements left behind must not count against this one.
        let has_leftovers = self.guards.weight_bytes > 0;
        Ok(self.add_guards(targets).await? || (has_leftovers && self.add_guards(targets).await?))
    }

    async fn add_guards(&mut self, targets: &[(&str, Option<&Record>)]) -> Result<bool> {
        let mut guards = std::mem::take(&mut self.guards);
        let Guards { current, deleted, weight_bytes } = &mut guards;
        let ancestors: HashSet<&str> = targets.iter().flat_map(|(uri, _)| key::ancestors(uri)).collect();
        if !self
            .read_guards(ancestors.iter().copied(), |key| Name::Record(key), current, weight_bytes)
            .await?
        {
            return Ok(false);
        }
        let inherited =
            ancestors.iter().filter_map(|key| current[*key].as_ref()).flat_map(|guard| &guard.distributes);
        let inherited: Vec<String> = inherited.cloned().collect();
        let own = targets.iter().filter_map(|(_, own)| *own).flat_map(|record| &record.distributes);
        let destinations: HashSet<&str> = own.chain(&inherited).map(String::as_str).collect();
        if !self
            .read_guards(destinations.iter().copied(), |key| Name::Record(key), current, weight_bytes)
            .await?
        {
            return Ok(false);
        }
        let gone: Vec<&str> = destinations.into_iter().filter(|key| current[*key].is_none()).collect();
        if !self.read_guards(gone, |key| Name::Deleted(key), deleted, weight_bytes).await? {
            return Ok(false);
        }
        self.guards = guards;
        Ok(true)
    }

    async fn read_guards(
        &mut self,
        keys: impl IntoIterator<Item = &str>,
        name: fn(&str) -> Name<'_>,
        guards: &mut GuardsByKey,
        weight_bytes: &mut usize,
    ) -> Result<bool> {
        let unread: Vec<&str> = keys.into_iter().filter(|key| !guards.contains_key(*key)).collect();
        for keys in unread.chunks(KEYS_PER_READ) {
            let names: Vec<Name<'_>> = keys.iter().map(|key| name(key)).collect();
            for (key, entry) in keys.iter().zip(self.snapshot.entries(&names).await?) {
                *weight_bytes += weigh(key, entry.as_ref());
                if *weight_bytes > MAX_WEIGHT_BYTES {
                    return Ok(false);
                }
                let guard = match entry.as_ref().and_then(Entry::record) {
                    Some(record) => {
                        Some(Guard { units: self.units(record)?, distributes: record.distributes.clone() })
                    }
                    None => None,
                };
                guards.insert(key.to_string(), guard);
            }
        }
        Ok(true)
    }

    /// The policies that a record carries.
    pub(crate) fn units(&mut self, record: &Record) -> Result<Units> {
        let Some(policy) = &record.policy else { return Ok(Some(Vec::new())) };
        let attachments = Attachment::parse_all(policy)
            .map_err(|error| Error::internal(format!("the stored policy of {:?} {error}", record.key)))?;
        // Every URL is asked for before any is found missing, so that one round fetches them all.
        let policies: Vec<_> = attachments.iter().map(|attachment| self.policy(attachment.url())).collect();
        let units = attachments.into_iter().zip(policies);
        Ok(units.map(|(attachment, policy)| Some(Unit { attachment, policy: policy? })).collect())
    }
}

/// About what it takes to read an entry and keep its policy parsed. A JSON object of a few bytes takes a whole
/// node of a B-tree.
fn weigh(key: &str, entry: Option<&Entry>) -> usize {
    let policy =
        entry.and_then(Entry::record).and_then(|record| record.policy.as_deref()).unwrap_or_default();
    let parsed = policy.bytes().map(|byte| match byte {
        b'{' => 640,
        b'[' | b',' => 64,
        _ => 1,
    });
    128 + key.len() + entry.map_or(0, |entry| entry.signed.len()) + parsed.sum::<usize>()
}
