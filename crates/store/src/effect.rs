use precast_protocol::{Cdid, Time};

use crate::{Entry, Error, Result, Status};

/// One step of a change. The store keeps every index in line with it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Appends an entry to the log. A current one takes its key from the entry that held it, which the same
    /// change has to retire.
    Log(Box<Entry>),
    /// Appends an entry of another store's log as it is, with its times.
    Copy(Box<Entry>),
    /// Gives a logged entry a status other than current.
    Retire(Cdid, Status),
    /// Takes the [spent](crate::Set::Spent) entry that was received at this time out of the log, if it is there.
    Discard(Time),
    /// Makes that entry a [tombstone](Entry::is_tombstone) instead.
    Blank(Time),
    /// Writes one row of a table, or with no `value` removes it.
    SetRow {
        /// The table.
        table: TableId,
        /// The row's key: at most 1,024 bytes, and not empty.
        key: String,
        /// The row's value.
        value: Option<String>,
    },
    /// Adds a row to [`TableId::CHANGES`]. Its key is one more than the last row's, as 19 decimal digits.
    AppendChange(String),
    /// Drops strings that [`Store::unused_strings`](crate::Store::unused_strings) has found, unless an entry has
    /// come to use one since.
    DropStrings(UnusedStrings),
}

/// The key of the row that [`Effect::AppendChange`] adds after the last one.
pub(crate) fn key_of_next_change(last: Option<String>) -> Result<String> {
    let last = last.map_or(Ok(0), |key| key.parse::<u64>());
    Ok(format!("{:019}", last.map_err(|_| Error::Damaged("the last change has no number"))? + 1))
}

/// The number of a table of text rows. Such tables hold all that is no document, such as accounts and jobs.
///
/// The numbers are part of the stored format. Whoever uses a table declares it; these are the few that the store itself
/// treats specially.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableId(pub u8);

impl TableId {
    /// The server's own values, such as its domain.
    pub const SETTINGS: Self = Self(0);
    /// The feed of committed changes. Its rows are not counted.
    pub const CHANGES: Self = Self(13);
}

/// Interned strings that no entry used at some moment.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnusedStrings {
    pub(crate) strings: Vec<String>,
    /// When the last entry that was looked at had been received.
    pub(crate) checked_until: Time,
}
