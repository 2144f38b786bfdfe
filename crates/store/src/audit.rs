//! Checks a store's indexes against its log.
//!
//! It asks only what a server would ask, so it holds for every kind of store and shares no rule with their writers.
//! The log says what each listing has to hold. That is kept as a sum, and compared with what the listing gives.

use std::collections::{BTreeMap, HashMap, HashSet};

use precast_protocol::{Cdid, Order, Time, key};

use crate::{
    Entry, Error, Filter, KeyListing, Listing, Name, Reach, Result, Role, Set, Side, Snapshot, Status,
};

const ENTRIES_PER_READ: usize = 1000;

/// Takes the whole log in order, and is then finished.
#[derive(Default)]
pub struct Audit {
    lists: HashMap<List, Sum>,
    counts: HashMap<Place, BTreeMap<(String, String), u64>>,
    /// For each key that has been emptied, when its last record was received.
    deleted: HashMap<String, Time>,
    retained: HashMap<String, HashSet<Cdid>>,
    faults: Vec<String>,
}

/// A [`Set`] that owns its texts, or the names in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Place {
    Log(String),
    Spent,
    Prefix(String),
    Children(String),
    Names(String),
    Removed(String),
    Associations(String, Option<String>),
    Acks(Side, String),
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct List {
    place: Place,
    schema: Option<String>,
    author: Option<String>,
}

/// Some entries, whatever their order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Sum {
    count: u64,
    receipts: i64,
}

impl Sum {
    fn add(&mut self, entry: &Entry) {
        (self.count, self.receipts) =
            (self.count + 1, self.receipts.wrapping_add(entry.received_at.unix_nanos()));
    }
}

impl Audit {
    /// Takes the next entries of the log.
    pub async fn add(&mut self, snapshot: &mut dyn Snapshot, entries: &[Entry]) -> Result<()> {
        for entry in entries {
            self.expect_in_lists(entry);
        }
        let names: Vec<Name<'_>> =
            entries.iter().flat_map(|entry| [Name::Cdid(entry.cdid), entry.name()]).collect();
        let Some(found) = self.sound(snapshot.entries(&names).await)? else { return Ok(()) };
        for (entry, found) in entries.iter().zip(found.chunks(2)) {
            let is_itself = |found: &Option<Entry>| found.as_ref() == Some(entry);
            // What left with a closed account may have been logged again.
            let is_by_cdid = found[0]
                .as_ref()
                .is_some_and(|found| found.cdid == entry.cdid && found.received_at >= entry.received_at);
            let is_by_name = matches!(entry.role, Role::Delete { .. })
                || is_itself(&found[1]) == (entry.status == Status::Current);
            if !(is_by_cdid && is_by_name) {
                self.faults.push(format!("{} is not found as its status requires", entry.ccfs()));
            }
        }
        Ok(())
    }

    /// Reads every listing, reports how many of how many are done, and gives all that is wrong.
    pub async fn finish(
        mut self,
        snapshot: &mut dyn Snapshot,
        mut report: impl FnMut(u64, u64),
    ) -> Result<Vec<String>> {
        let lists = std::mem::take(&mut self.lists);
        let (total, mut done) = (lists.values().map(|sum| sum.count).sum(), 0);
        for (list, expected) in lists {
            if self.sound(list.sum(snapshot).await)?.is_some_and(|found| found != expected) {
                self.faults.push(format!("the listing {list} differs from the log"));
            }
            done += expected.count;
            report(done, total);
        }
        for (place, expected) in std::mem::take(&mut self.counts) {
            let found = self.sound(snapshot.counts(place.set()).await)?.unwrap_or_default().into_iter();
            if found.map(|group| ((group.schema, group.variant), group.count)).collect::<BTreeMap<_, _>>()
                != expected
            {
                self.faults.push(format!("the counts of {place:?} differ from the log"));
            }
        }
        for (key, received_at) in std::mem::take(&mut self.deleted) {
            let found = self.sound(snapshot.entry(Name::Deleted(&key)).await)?.flatten();
            if found.is_none_or(|entry| entry.received_at != received_at) {
                self.faults.push(format!("the record that was deleted from {key} is not found"));
            }
        }
        for (key, cdids) in std::mem::take(&mut self.retained) {
            let found =
                self.sound(snapshot.versions(&key, Reach::Key, cdids.len() + 2).await)?.unwrap_or_default();
            if !cdids.is_subset(&found.into_iter().collect()) {
                self.faults.push(format!("a retained version of {key} is not found"));
            }
        }
        Ok(self.faults)
    }

    /// An entry that is not current names its lists too, so that one that is left behind in them is noticed.
    fn expect_in_lists(&mut self, entry: &Entry) {
        let is_current = entry.status == Status::Current;
        self.expect(List::all(Place::Log(entry.owner().into())), entry, true);
        self.expect(List::all(Place::Spent), entry, entry.is_spent());
        match &entry.role {
            Role::Record(record) => {
                let parent = key::parent(&record.key).unwrap_or_default();
                self.expect_filtered(Place::Children(parent.into()), &entry.author, entry, is_current);
                self.expect_filtered(Place::Prefix(key::SCHEME.into()), &entry.author, entry, is_current);
                self.expect(List::all(Place::Names(parent.into())), entry, is_current);
                for above in std::iter::successors(Some(parent), |uri| key::parent(uri)) {
                    self.expect(List::all(Place::Prefix(format!("{above}/"))), entry, is_current);
                }
                if entry.removed_at.is_some() {
                    self.expect(List::all(Place::Removed(parent.into())), entry, true);
                    self.deleted.insert(record.key.clone(), entry.received_at);
                }
                if entry.status == Status::Retained {
                    self.retained.entry(record.key.clone()).or_default().insert(entry.cdid);
                }
            }
            Role::Association(association) => {
                let place =
                    |variant: Option<String>| Place::Associations(association.target.clone(), variant);
                self.expect_filtered(place(None), &entry.author, entry, is_current);
                self.expect(List::all(place(Some(association.variant.clone()))), entry, is_current);
                self.expect_counted(place(None), entry, &association.variant, is_current);
            }
            Role::Ack(ack) => {
                let (place, is_listed) =
                    (Place::Acks(ack.side, entry.owner().into()), is_current && ack.is_on);
                let party = if ack.side == Side::From { &ack.to } else { &entry.author };
                self.expect_filtered(place.clone(), party, entry, is_listed);
                self.expect_counted(place, entry, "", is_listed);
            }
            Role::Entity(_) | Role::Delete { .. } => {}
        }
    }

    fn expect_filtered(&mut self, place: Place, author: &str, entry: &Entry, is_listed: bool) {
        for (schema, author) in
            [(None, None), (Some(entry.schema.clone()), None), (None, Some(author.to_owned()))]
        {
            self.expect(List { place: place.clone(), schema, author }, entry, is_listed);
        }
    }

    fn expect(&mut self, list: List, entry: &Entry, is_listed: bool) {
        let sum = self.lists.entry(list).or_default();
        if is_listed {
            sum.add(entry);
        }
    }

    fn expect_counted(&mut self, place: Place, entry: &Entry, variant: &str, is_counted: bool) {
        let groups = self.counts.entry(place).or_default();
        if is_counted {
            *groups.entry((entry.schema.clone(), variant.into())).or_default() += 1;
        }
    }

    /// Damage is a finding. Any other failure ends the audit.
    fn sound<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(Error::Damaged(problem)) => self.faults.push(problem.into()),
            other => return other.map(Some),
        }
        Ok(None)
    }
}

impl Place {
    fn set(&self) -> Set<'_> {
        match self {
            Self::Log(owner) => Set::Log(Some(owner)),
            Self::Spent => Set::Spent,
            Self::Prefix(prefix) => Set::Prefix(prefix),
            Self::Children(parent) | Self::Names(parent) => Set::Children(parent),
            Self::Removed(parent) => Set::Removed(parent),
            Self::Associations(target, variant) => Set::Associations(target, variant.as_deref()),
            Self::Acks(side, holder) => Set::Acks(*side, holder),
        }
    }
}

impl List {
    fn all(place: Place) -> Self {
        Self { place, schema: None, author: None }
    }

    async fn sum(&self, snapshot: &mut dyn Snapshot) -> Result<Sum> {
        if let Place::Names(parent) = &self.place {
            return sum_by_name(snapshot, parent).await;
        }
        let filter = Filter { schema: self.schema.as_deref(), author: self.author.as_deref() };
        let (mut sum, mut next) = (
            Sum::default(),
            Some(Listing { filter, ..Listing::first(self.place.set(), Order::Asc, ENTRIES_PER_READ) }),
        );
        while let Some(listing) = next {
            let entries = snapshot.list(&listing).await?;
            entries.iter().for_each(|entry| sum.add(entry));
            next = listing.after(&entries);
        }
        Ok(sum)
    }
}

impl std::fmt::Display for List {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", self.place)?;
        self.schema.iter().chain(&self.author).try_for_each(|filter| write!(f, " by {filter:?}"))
    }
}

async fn sum_by_name(snapshot: &mut dyn Snapshot, parent: &str) -> Result<Sum> {
    let (mut sum, mut since) = (Sum::default(), None::<String>);
    loop {
        let listing = KeyListing {
            parent,
            filter: Filter::default(),
            since: since.as_deref(),
            until: None,
            order: Order::Asc,
            limit: ENTRIES_PER_READ + 1,
        };
        let mut children = snapshot.list_keys(&listing).await?;
        since = children.drain(ENTRIES_PER_READ.min(children.len())..).next().map(|following| following.key);
        children.iter().filter_map(|child| child.entry.as_ref()).for_each(|entry| sum.add(entry));
        if since.is_none() {
            return Ok(sum);
        }
    }
}
