//! Loads the policies that stacks are made of (CIP-12 §5.3). Each key is read once for a view, however many
//! rows lie below it, and most are kept for later views. An ordinary page takes three reads of the store at most.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use precast_policy::{Attachment, Unit};
use precast_protocol::key;
use precast_store::{Name, Record, Scope};

use super::{
    case::Case,
    stacks::{
        Layer, LayersByKey, Levels, ResolvedLayer, Stacks, Units, parent_of, parse_attachments, weigh_layer,
    },
    view::AccessView,
};
use crate::{
    base::Result,
    engine::{Dependencies, Home},
};

/// Bounds how many whole entries are in memory just for their policies.
const KEYS_PER_READ: usize = 256;

/// What the stacks of one decision may weigh. A post sent to 1,024 ordinary timelines weighs a third of it.
const MAX_WEIGHT_BYTES: usize = 16 << 20;

/// Which record at a key is meant.
#[derive(Clone, Copy, PartialEq)]
enum Version {
    Current,
    Deleted,
}

impl Version {
    fn name(self, key: &str) -> Name<'_> {
        if self == Self::Deleted { Name::Deleted(key) } else { Name::Record(key) }
    }
}

impl AccessView<'_> {
    /// Loads everything above and beside the cases. If that weighs too much, it forgets all that it has loaded and
    /// gives `false`.
    pub(super) async fn load_stacks(&mut self, cases: &[&Case<'_>]) -> Result<bool> {
        // What earlier decisions left behind must not count against this one.
        let has_leftovers = self.stacks.weight_bytes > 0;
        Ok(self.try_load_stacks(cases).await? || (has_leftovers && self.try_load_stacks(cases).await?))
    }

    async fn try_load_stacks(&mut self, cases: &[&Case<'_>]) -> Result<bool> {
        let mut stacks = std::mem::take(&mut self.stacks);
        let is_loaded = self.add_stacks(cases, &mut stacks).await?;
        if is_loaded {
            self.stacks = stacks;
        }
        Ok(is_loaded)
    }

    async fn add_stacks(&mut self, cases: &[&Case<'_>], stacks: &mut Stacks) -> Result<bool> {
        let revision = self.revision;
        let Stacks { levels, current, weight_bytes, .. } = &mut *stacks;
        let (mut ancestors, mut unmapped) = (Vec::new(), Vec::new());
        for case in cases {
            if levels.contains_key(parent_of(case.uri)) {
                continue;
            }
            let cached = self.caches.levels.get(revision, parent_of(case.uri));
            if cached.is_none() {
                unmapped.push(case.uri);
            }
            let (key, known) = cached.unwrap_or_else(|| (parent_of(case.uri).into(), Levels::ALL));
            *weight_bytes += weigh_layer(&key, None);
            levels.insert(key, known);
            ancestors.extend(known.of(case.uri).map(|(_, key)| key));
        }
        if !self.read_layers(&ancestors, Version::Current, current, weight_bytes).await? {
            return Ok(false);
        }
        let layer = |key: &str| Some(&current[key].as_ref()?.layer);
        for uri in unmapped {
            let adding =
                Levels::ALL.of(uri).filter(|(_, key)| layer(key).is_some_and(|layer| !layer.is_empty()));
            let found = Levels(adding.map(|(level, _)| 1 << level).sum());
            let dependencies = revision.map(|it| Dependencies::new(it, key::ancestors(uri).map(Scope::key)));
            self.caches.levels.insert(parent_of(uri).into(), found, dependencies, 0);
        }
        let above = ancestors.iter().filter_map(|key| Some((*key, layer(key)?)));
        let senders: HashMap<&str, Arc<Layer>> = above
            .filter(|(_, layer)| !layer.distributes.is_empty())
            .map(|(key, layer)| (key, layer.clone()))
            .collect();
        let own = cases.iter().filter_map(|case| case.own).flat_map(|record| &record.distributes);
        let destinations = own.chain(senders.values().flat_map(|layer| &layer.distributes));
        let destinations = Vec::from_iter(destinations.map(String::as_str));
        Ok(destinations.is_empty() || self.add_destinations(&destinations, stacks).await?)
    }

    async fn add_destinations(&mut self, keys: &[&str], stacks: &mut Stacks) -> Result<bool> {
        let Stacks { current, absent, weight_bytes, .. } = stacks;
        if !self.read_layers(keys, Version::Current, current, weight_bytes).await? {
            return Ok(false);
        }
        let keys = keys.iter().copied();
        let gone: HashSet<&str> =
            keys.filter(|key| current[*key].is_none() && !absent.contains_key(*key)).collect();
        let gone = Vec::from_iter(gone);
        Ok(gone.is_empty()
            || (self.read_layers(&gone, Version::Deleted, absent, weight_bytes).await?
                && Box::pin(self.add_foreign_layers(&gone, absent, weight_bytes)).await?))
    }

    /// One whose policy has never been seen adds nothing, like an errored unit without defaults (§5.3.4).
    async fn add_foreign_layers(
        &mut self,
        keys: &[&str],
        stacks: &mut LayersByKey,
        weight_bytes: &mut usize,
    ) -> Result<bool> {
        self.load_entities(&keys.iter().map(|key| key::owner(key)).collect::<Vec<_>>()).await?;
        for &key in keys {
            let Home::Peer(home) = self.home(key::owner(key), None).await? else { continue };
            let policy = match self.lookups.foreign_policy(home, key) {
                Some(None) => continue,
                known => known.flatten(),
            };
            let layer = Layer::new(key, policy.as_deref(), Vec::new(), 0)?;
            *weight_bytes += layer.weight_bytes;
            if *weight_bytes > MAX_WEIGHT_BYTES {
                return Ok(false);
            }
            let units = policy.and_then(|_| self.resolve_units(&layer.attachments));
            stacks.insert(key.into(), Some(ResolvedLayer { units, layer }));
        }
        Ok(true)
    }

    async fn read_layers(
        &mut self,
        keys: &[&str],
        version: Version,
        stacks: &mut LayersByKey,
        weight_bytes: &mut usize,
    ) -> Result<bool> {
        let (revision, mut unread) =
            (self.revision.filter(|_| version == Version::Current), HashSet::default());
        let mut add =
            |view: &mut Self, stacks: &mut LayersByKey, key: Arc<str>, layer: Option<Arc<Layer>>| {
                *weight_bytes += weigh_layer(&key, layer.as_deref());
                stacks.insert(
                    key,
                    layer.map(|layer| ResolvedLayer { units: view.resolve_units(&layer.attachments), layer }),
                );
                *weight_bytes <= MAX_WEIGHT_BYTES
            };
        for &key in keys {
            if stacks.contains_key(key) {
                continue;
            }
            match self.caches.layers.get(revision, key) {
                Some((key, layer)) => {
                    if !add(self, stacks, key, layer) {
                        return Ok(false);
                    }
                }
                None => _ = unread.insert(key),
            }
        }
        for keys in Vec::from_iter(unread).chunks(KEYS_PER_READ) {
            let names: Vec<Name<'_>> = keys.iter().map(|key| version.name(key)).collect();
            for (&key, entry) in keys.iter().zip(self.snapshot.entries(&names).await?) {
                let (key, layer): (Arc<str>, _) = (key.into(), entry.as_ref().map(Layer::of).transpose()?);
                let dependencies = revision.map(|revision| Dependencies::new(revision, [Scope::key(&key)]));
                let bytes = layer.as_ref().map_or(0, |layer| layer.weight_bytes);
                self.caches.layers.insert(key.clone(), layer.clone(), dependencies, bytes);
                if !add(self, stacks, key, layer) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The policies that a record carries.
    pub(super) fn units(&mut self, record: &Record) -> Result<Units> {
        Ok(self.resolve_units(&parse_attachments(&record.key, record.policy.as_deref())?))
    }

    pub(super) fn resolve_units(&mut self, attachments: &[Arc<Attachment>]) -> Units {
        // Every URL is asked for before any is found missing, so that one round fetches them all.
        let unit = |attachment: &Arc<Attachment>| {
            Some(Unit { policy: self.lookups.policy(attachment.url())?, attachment: attachment.clone() })
        };
        let units: Vec<Unit> = attachments.iter().filter_map(unit).collect();
        (units.len() == attachments.len()).then_some(units)
    }
}
