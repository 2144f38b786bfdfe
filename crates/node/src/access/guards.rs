//! Loads the policies that stacks are made of (CIP-12 §5.3). Each key is read once for a view, however many
//! rows lie below it, and most are kept for later views. An ordinary page takes three reads of the store at most.

use std::{iter::repeat, sync::Arc};

use foldhash::{HashMap, HashSet};
use precast_policy::{Attachment, Unit};
use precast_protocol::key;
use precast_store::{Entry, Name, Record};

use super::Case;
use crate::{Error, Result, remote::Home, view::View};

/// Bounds how many whole entries are in memory just for their policies.
const KEYS_PER_READ: usize = 256;

/// What the stacks of one judgement may weigh. A post sent to 1,024 ordinary timelines weighs a third of it.
const MAX_WEIGHT_BYTES: usize = 16 << 20;

/// The policies of one document, or `None` while one of them is still to be fetched.
pub(crate) type Units = Option<Vec<Unit>>;

/// What the record at a key adds to the stacks that pass through it.
pub(crate) struct Layer {
    attachments: Vec<Arc<Attachment>>,
    pub(super) distributes: Vec<String>,
    weight_bytes: usize,
}

/// A layer with the policies that its URLs give just now.
pub(super) struct Guard {
    pub(super) units: Units,
    pub(super) layer: Arc<Layer>,
}

type GuardsByKey = HashMap<Arc<str>, Option<Guard>>;

/// Which of a key's ancestors add something to its stack, as one bit for each. Most keys have none that do.
#[derive(Clone, Copy)]
pub(crate) struct Levels(u64);

impl Levels {
    /// No record lies deeper than these.
    const ALL: Self = Self(u64::MAX);

    /// Those ancestors of `uri`, outermost first, each with its level.
    fn of(self, uri: &str) -> impl Iterator<Item = (u32, &str)> {
        let deepest = u64::BITS - self.0.leading_zeros();
        (0..deepest).zip(key::ancestors(uri)).filter(move |(level, _)| self.0 >> level & 1 == 1)
    }
}

#[derive(Default)]
pub(crate) struct Guards {
    /// By the parent that a stack ends in.
    levels: HashMap<Arc<str>, Levels>,
    current: GuardsByKey,
    /// The destinations that are not held here: deleted ones, which go on governing what was sent to them, and
    /// those on other servers.
    absent: GuardsByKey,
    weight_bytes: usize,
}

impl Guards {
    /// The records above `uri`, outermost first.
    pub(super) fn above<'a>(&'a self, uri: &'a str) -> impl Iterator<Item = (&'a str, &'a Guard)> {
        self.levels[parent(uri)].of(uri).filter_map(|(_, key)| Some((key, self.current[key].as_ref()?)))
    }

    pub(super) fn destination(&self, key: &str) -> Option<&Guard> {
        self.current[key].as_ref().or_else(|| self.absent[key].as_ref())
    }
}

/// Why a key is read.
#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// It is above a current record, so the store's generation covers it whatever it holds.
    AboveRow,
    Other,
    Deleted,
}

impl View<'_> {
    /// Loads everything above and beside the cases. If that weighs too much, it forgets all that it has loaded and
    /// gives `false`.
    pub(super) async fn load_guards(&mut self, cases: &[&Case<'_>]) -> Result<bool> {
        // What earlier judgements left behind must not count against this one.
        let has_leftovers = self.guards.weight_bytes > 0;
        Ok(self.add_guards(cases).await? || (has_leftovers && self.add_guards(cases).await?))
    }

    async fn add_guards(&mut self, cases: &[&Case<'_>]) -> Result<bool> {
        let mut guards = std::mem::take(&mut self.guards);
        let is_loaded = self.add_stacks(cases, &mut guards).await?;
        if is_loaded {
            self.guards = guards;
        }
        Ok(is_loaded)
    }

    async fn add_stacks(&mut self, cases: &[&Case<'_>], guards: &mut Guards) -> Result<bool> {
        let (Guards { levels, current, weight_bytes, .. }, generation) =
            (&mut *guards, self.generation().await?);
        let (mut ancestors, mut unmapped) = (Vec::new(), Vec::new());
        for case in cases {
            if levels.contains_key(parent(case.uri)) {
                continue;
            }
            let part = if case.is_on_current_record() { Part::AboveRow } else { Part::Other };
            let kept = self.core.levels.get(generation.filter(|_| part == Part::AboveRow), parent(case.uri));
            if kept.is_none() && part == Part::AboveRow {
                unmapped.push(case.uri);
            }
            let (key, known) = kept.unwrap_or_else(|| (parent(case.uri).into(), Levels::ALL));
            *weight_bytes += weigh(&key, None);
            levels.insert(key, known);
            ancestors.extend(known.of(case.uri).map(|(_, key)| (key, part)));
        }
        if !self.read_guards(&ancestors, current, weight_bytes).await? {
            return Ok(false);
        }
        let layer = |key: &str| Some(&current[key].as_ref()?.layer);
        for uri in unmapped {
            let adding =
                Levels::ALL.of(uri).filter(|(_, key)| layer(key).is_some_and(|layer| !layer.is_empty()));
            let found = Levels(adding.map(|(level, _)| 1 << level).sum());
            self.core.levels.insert(generation, parent(uri).into(), found, weigh(uri, None));
        }
        let above = ancestors.iter().filter_map(|(key, _)| Some((*key, layer(key)?)));
        let senders: HashMap<&str, Arc<Layer>> = above
            .filter(|(_, layer)| !layer.distributes.is_empty())
            .map(|(key, layer)| (key, layer.clone()))
            .collect();
        let own = cases.iter().filter_map(|case| case.own).flat_map(|record| &record.distributes);
        let destinations = own.chain(senders.values().flat_map(|layer| &layer.distributes));
        let destinations: Vec<(&str, Part)> = destinations.map(|key| (key.as_str(), Part::Other)).collect();
        Ok(destinations.is_empty() || self.add_destinations(&destinations, guards).await?)
    }

    async fn add_destinations(&mut self, keys: &[(&str, Part)], guards: &mut Guards) -> Result<bool> {
        let Guards { current, absent, weight_bytes, .. } = guards;
        if !self.read_guards(keys, current, weight_bytes).await? {
            return Ok(false);
        }
        let keys = keys.iter().map(|(key, _)| *key);
        let gone: HashSet<&str> =
            keys.filter(|key| current[*key].is_none() && !absent.contains_key(*key)).collect();
        let gone: Vec<(&str, Part)> = gone.into_iter().zip(repeat(Part::Deleted)).collect();
        Ok(gone.is_empty()
            || (self.read_guards(&gone, absent, weight_bytes).await?
                && Box::pin(self.add_foreign_guards(&gone, absent, weight_bytes)).await?))
    }

    /// One whose policy has never been seen adds nothing, like an errored unit without defaults (§5.3.4).
    async fn add_foreign_guards(
        &mut self,
        keys: &[(&str, Part)],
        guards: &mut GuardsByKey,
        weight_bytes: &mut usize,
    ) -> Result<bool> {
        self.load_entities(&keys.iter().map(|(key, _)| key::owner(key)).collect::<Vec<_>>()).await?;
        for &(key, _) in keys {
            let Home::Peer(home) = self.home(key::owner(key), None).await? else { continue };
            let policy = match self.foreign_policy(home, key) {
                Some(None) => continue,
                known => known.flatten(),
            };
            let layer = Layer::new(key, policy.as_deref(), Vec::new(), 0)?;
            *weight_bytes += layer.weight_bytes;
            if *weight_bytes > MAX_WEIGHT_BYTES {
                return Ok(false);
            }
            let units = policy.and_then(|_| self.resolve_units(&layer.attachments));
            guards.insert(key.into(), Some(Guard { units, layer }));
        }
        Ok(true)
    }

    async fn read_guards(
        &mut self,
        keys: &[(&str, Part)],
        guards: &mut GuardsByKey,
        weight_bytes: &mut usize,
    ) -> Result<bool> {
        let (generation, mut unread) = (self.generation().await?, HashMap::default());
        let mut add =
            |view: &mut Self, guards: &mut GuardsByKey, key: Arc<str>, layer: Option<Arc<Layer>>| {
                *weight_bytes += weigh(&key, layer.as_deref());
                guards.insert(
                    key,
                    layer.map(|layer| Guard { units: view.resolve_units(&layer.attachments), layer }),
                );
                *weight_bytes <= MAX_WEIGHT_BYTES
            };
        for &(key, part) in keys {
            if guards.contains_key(key) {
                continue;
            }
            match self.core.layers.get(generation.filter(|_| part != Part::Deleted), key) {
                Some((key, layer)) => {
                    if !add(self, guards, key, layer) {
                        return Ok(false);
                    }
                }
                None => _ = unread.insert(key, part),
            }
        }
        for keys in Vec::from_iter(unread).chunks(KEYS_PER_READ) {
            let names: Vec<Name<'_>> = keys
                .iter()
                .map(
                    |&(key, part)| if part == Part::Deleted { Name::Deleted(key) } else { Name::Record(key) },
                )
                .collect();
            for (&(key, part), entry) in keys.iter().zip(self.snapshot.entries(&names).await?) {
                let (key, layer): (Arc<str>, _) = (key.into(), entry.as_ref().map(Layer::of).transpose()?);
                if part == Part::AboveRow
                    || (part == Part::Other && entry.is_some_and(|entry| entry.governs()))
                {
                    self.core.layers.insert(
                        generation,
                        key.clone(),
                        layer.clone(),
                        weigh(&key, layer.as_deref()),
                    );
                }
                if !add(self, guards, key, layer) {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// The policies that a record carries.
    pub(crate) fn units(&mut self, record: &Record) -> Result<Units> {
        Ok(self.resolve_units(&attachments(&record.key, record.policy.as_deref())?))
    }

    fn resolve_units(&mut self, attachments: &[Arc<Attachment>]) -> Units {
        // Every URL is asked for before any is found missing, so that one round fetches them all.
        let unit = |attachment: &Arc<Attachment>| {
            Some(Unit { policy: self.policy(attachment.url())?, attachment: attachment.clone() })
        };
        let units: Vec<Unit> = attachments.iter().filter_map(unit).collect();
        (units.len() == attachments.len()).then_some(units)
    }
}

impl Layer {
    fn is_empty(&self) -> bool {
        self.attachments.is_empty() && self.distributes.is_empty()
    }

    fn of(entry: &Entry) -> Result<Arc<Self>> {
        let record =
            entry.record().ok_or_else(|| Error::internal("a key holds something that is no record"))?;
        Self::new(&record.key, record.policy.as_deref(), record.distributes.clone(), entry.signed.len())
    }

    fn new(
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
            attachments: attachments(key, policy)?,
            distributes,
            weight_bytes: read_bytes + parsed.sum::<usize>(),
        }))
    }
}

fn parent(uri: &str) -> &str {
    key::parent(uri).unwrap_or_default()
}

fn attachments(key: &str, policy: Option<&str>) -> Result<Vec<Arc<Attachment>>> {
    let parsed = policy.map_or(Ok(Vec::new()), Attachment::parse_all);
    let parsed = parsed.map_err(|error| Error::internal(format!("the stored policy of {key:?} {error}")))?;
    Ok(parsed.into_iter().map(Arc::new).collect())
}

/// About what it takes to read an entry and keep its policy parsed.
fn weigh(key: &str, layer: Option<&Layer>) -> usize {
    128 + key.len() + layer.map_or(0, |layer| layer.weight_bytes)
}
