//! The questions that a page asks of the store.

use precast_protocol::{Cdid, Order, Time};
use serde::{Deserialize, Serialize};

use crate::{
    Entry, Side,
    entry::{cdid_bytes, time_nanos},
};

/// Entries in the order of their [`Position`].
#[derive(Clone, Copy, Debug)]
pub struct Listing<'a> {
    /// Which entries.
    pub set: Set<'a>,
    /// Which of those.
    pub filter: Filter<'a>,
    /// The lowest position listed.
    pub since: Position,
    /// The highest position listed.
    pub until: Position,
    /// Which end comes first.
    pub order: Order,
    /// The most entries to return.
    pub limit: usize,
}

impl<'a> Listing<'a> {
    /// The first entries of a whole set.
    pub fn first(set: Set<'a>, order: Order, limit: usize) -> Self {
        let (since, until) = (Position::first_at(Time::MIN), Position::last_at(Time::MAX));
        Self { set, filter: Filter::default(), since, until, order, limit }
    }

    /// What follows `page`, which this listing gave; or `None` if that was the last.
    pub fn after(&self, page: &[Entry]) -> Option<Self> {
        let last = self.set.position(page.last().filter(|_| page.len() == self.limit)?);
        let step = if self.order == Order::Asc { 1 } else { -1 };
        // No CDID is at either end of the range: its first bytes are a time.
        let cdid = Cdid::from_bytes(
            u128::from_be_bytes(last.cdid.to_bytes()).saturating_add_signed(step).to_be_bytes(),
        );
        Some(match self.order {
            Order::Asc => Self { since: Position { cdid, ..last }, ..*self },
            Order::Desc => Self { until: Position { cdid, ..last }, ..*self },
        })
    }
}

/// What a [`Listing`] ranges over.
#[derive(Clone, Copy, Debug)]
pub enum Set<'a> {
    /// The current records whose keys start with these bytes.
    Prefix(&'a str),
    /// The current records one level below this key, or below this `cckv://<owner>`.
    Children(&'a str),
    /// The current records one level below any of these keys.
    ChildrenOfAny(&'a [String]),
    /// The records that have been deleted from one level below this key, by when that was.
    Removed(&'a str),
    /// The current associations of the record at this key; with a variant, only those of it.
    Associations(&'a str, Option<&'a str>),
    /// The acks that are on and that this CCID holds on this side. [`Filter::author`] is the other party.
    Acks(Side, &'a str),
    /// Every entry, or every one of this owner, by time of receipt. It takes no filter.
    Log(Option<&'a str>),
    /// The deletes, and the entries that are not held, by time of receipt. It takes no filter.
    Spent,
}

impl Set<'_> {
    /// Where an entry sorts in this set.
    pub fn position(&self, entry: &Entry) -> Position {
        let time = match self {
            Self::Log(_) | Self::Spent => entry.received_at,
            Self::Removed(_) => entry.removed_at.unwrap_or(Time::MIN),
            _ => entry.effective_at,
        };
        Position { time, cdid: entry.cdid }
    }
}

/// The size of one group in a set.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Count {
    /// The group's schema.
    pub schema: String,
    /// The group's variant; empty for acks.
    pub variant: String,
    /// How many entries it has, at least one.
    pub count: u64,
}

/// What the listed entries have to equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Filter<'a> {
    /// [`Entry::schema`].
    pub schema: Option<&'a str>,
    /// [`Entry::author`].
    pub author: Option<&'a str>,
}

/// A place in time order, with the CDID breaking ties (CIP-5 §3.2).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The sort time.
    #[serde(with = "time_nanos")]
    pub time: Time,
    /// The tie-break.
    #[serde(with = "cdid_bytes")]
    pub cdid: Cdid,
}

impl Position {
    /// Before every entry at `time`.
    pub const fn first_at(time: Time) -> Self {
        Self { time, cdid: Cdid::from_bytes([0; 16]) }
    }

    /// After every entry at `time`.
    pub const fn last_at(time: Time) -> Self {
        Self { time, cdid: Cdid::from_bytes([0xff; 16]) }
    }
}

/// The keys one level below `parent`, in byte order. Those without a record are listed unless there is a
/// filter (CIP-5 §3.2.1).
#[derive(Clone, Copy, Debug)]
pub struct KeyListing<'a> {
    /// A key, or `cckv://<owner>`.
    pub parent: &'a str,
    /// Which of its children.
    pub filter: Filter<'a>,
    /// The lowest URI listed. It need not be below `parent`.
    pub since: Option<&'a str>,
    /// The highest URI listed. It need not be below `parent`.
    pub until: Option<&'a str>,
    /// Which end comes first.
    pub order: Order,
    /// The most children to return.
    pub limit: usize,
}

/// One key of a [`KeyListing`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Child {
    /// Its cckv URI.
    pub key: String,
    /// Its current record, or `None` if it exists only for what is below it.
    pub entry: Option<Entry>,
}

/// Which keys around a key are meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The key alone.
    Key,
    /// Every key below it, and not the key.
    Below,
}
