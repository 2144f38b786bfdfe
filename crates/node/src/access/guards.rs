//! Loads the policies that stacks are made of (CIP-12 §5.3). Each key is read once for a view, however many
//! rows lie below it, and a whole page takes three reads of the store.

use std::collections::{HashMap, HashSet};

use precast_policy::{Attachment, Unit};
use precast_protocol::key;
use precast_store::{Entry, Name, Record};

use crate::{Error, Result, view::View};

/// Bounds how many whole entries are in memory just for their policies.
const KEYS_PER_READ: usize = 1024;

/// Four levels with the most destinations that a document can have.
const MAX_VIRTUAL_PARENTS: usize = 4096;

/// The policies of one document, or `None` while one of them is still to be fetched.
pub(crate) type Units = Option<Vec<Unit>>;

/// What the record at a key adds to the stacks that pass through it.
pub(super) struct Guard {
    pub(super) units: Units,
    pub(super) distributes: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Guards {
    current: HashMap<String, Option<Guard>>,
    /// A deleted destination goes on governing what was sent to it.
    deleted: HashMap<String, Option<Guard>>,
}

impl Guards {
    /// The records above `uri`, outermost first.
    pub(super) fn above<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = (&'a str, &'a Guard)> {
        key::ancestors(uri).filter_map(|key| Some((key, self.current[key].as_ref()?)))
    }

    pub(super) fn destination(&self, key: &str) -> Option<&Guard> {
        self.current[key].as_ref().or_else(|| self.deleted[key].as_ref())
    }

    /// The destinations in the stack of `uri`, or `None` if there are too many to load.
    pub(super) fn virtual_parents<'a>(
        &'a self,
        uri: &'a str,
        own: Option<&'a Record>,
    ) -> Option<impl Iterator<Item = &'a str>> {
        let lists = move || {
            self.above(uri).map(|(_, guard)| &guard.distributes).chain(own.map(|own| &own.distributes))
        };
        (lists().map(Vec::len).sum::<usize>() <= MAX_VIRTUAL_PARENTS)
            .then(|| lists().flatten().map(String::as_str))
    }
}

impl View<'_> {
    /// Loads everything above and beside the given keys, each with the record that is its own layer.
    pub(super) async fn load_guards(&mut self, targets: &[(&str, Option<&Record>)]) -> Result<()> {
        let ancestors = targets.iter().flat_map(|(uri, _)| key::ancestors(uri));
        let ancestors = absent_from(&self.guards.current, ancestors);
        let loaded = self.read_guards(ancestors, |key| Name::Record(key)).await?;
        self.guards.current.extend(loaded);

        let destinations =
            targets.iter().filter_map(|&(uri, own)| self.guards.virtual_parents(uri, own)).flatten();
        let destinations: HashSet<&str> = destinations.collect();
        let destinations: Vec<String> = destinations.into_iter().map(str::to_owned).collect();
        let unread = absent_from(&self.guards.current, destinations.iter().map(String::as_str));
        let loaded = self.read_guards(unread, |key| Name::Record(key)).await?;
        self.guards.current.extend(loaded);

        let gone = destinations.iter().filter(|key| self.guards.current[*key].is_none()).map(String::as_str);
        let gone = absent_from(&self.guards.deleted, gone);
        let loaded = self.read_guards(gone, |key| Name::Deleted(key)).await?;
        self.guards.deleted.extend(loaded);
        Ok(())
    }

    async fn read_guards(
        &mut self,
        keys: Vec<&str>,
        name: fn(&str) -> Name<'_>,
    ) -> Result<Vec<(String, Option<Guard>)>> {
        let mut guards = Vec::with_capacity(keys.len());
        for keys in keys.chunks(KEYS_PER_READ) {
            let names: Vec<Name<'_>> = keys.iter().map(|key| name(key)).collect();
            for (key, entry) in keys.iter().zip(self.snapshot.entries(&names).await?) {
                let guard = match entry.as_ref().and_then(Entry::record) {
                    Some(record) => {
                        Some(Guard { units: self.units(record)?, distributes: record.distributes.clone() })
                    }
                    None => None,
                };
                guards.push((key.to_string(), guard));
            }
        }
        Ok(guards)
    }

    /// The policies that a record carries.
    pub(crate) fn units(&mut self, record: &Record) -> Result<Units> {
        let Some(policy) = &record.policy else { return Ok(Some(Vec::new())) };
        let attachments = Attachment::parse_all(policy)
            .map_err(|error| Error::internal(format!("the stored policy of {:?} {error}", record.key)))?;
        // Every URL is asked for before any is found missing, so that one round fetches them all.
        let policies: Vec<_> = attachments.iter().map(|attachment| self.policy(attachment.url())).collect();
        Ok(attachments
            .into_iter()
            .zip(policies)
            .map(|(attachment, policy)| Some(Unit { attachment, policy: policy? }))
            .collect())
    }
}

fn absent_from<'a, V>(loaded: &HashMap<String, V>, keys: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let distinct: HashSet<&str> = keys.collect();
    distinct.into_iter().filter(|key| !loaded.contains_key(*key)).collect()
}
