//! The rows that say what moderators have hidden or taken down.
//!
//! Nothing is changed in the documents themselves. So hiding takes one row however much it covers, can be undone, and leaves
//! every policy in force.

use std::time::Duration;

use precast_protocol::{Cdid, Time};
use precast_store::{Effect, Entry, Role, Snapshot};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    base::Result,
    engine::{HIDDEN_ID, SETTINGS, Table},
};

/// By [`Subject::key`]. Every reader has all of it in memory.
pub(crate) const HIDDEN: Table<Hiding> = Table::json(HIDDEN_ID.0, "hidden");
/// By `ccfs://<owner>/blob/<sha256>`. A row stays after its file is collected, so that the bytes are not taken again.
pub(crate) const FILE_TAKEDOWNS: Table<Hiding> = Table::json(30, "file take-downs");
/// The keys are the CDIDs of take-downs that have been collected, which an import could bring back.
pub(crate) const COLLECTED_TAKEDOWNS: Table<String> = Table::text(35, "collected take-downs");
/// The same by [`Subject::key`], for the replaced versions that only an old export still has.
pub(crate) const COLLECTED_KEYS: Table<Hiding> = Table::json(40, "collected take-downs by key");
/// The setting that changes with [`HIDDEN`].
pub(crate) const HIDDEN_VERSION: &str = "hidden version";

/// After this long a take-down is collected.
const UNDO_PERIOD: Duration = Duration::from_hours(30 * 24);

/// What a row of [`HIDDEN`] covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    /// All that this CCID has written.
    User(String),
    /// The same, while a job erases it.
    ErasedUser(String),
    /// All that the users of this server have written.
    Peer(String),
    /// A record by its key, or an association or a file by its ccfs URI.
    Document(String),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Hiding {
    pub(crate) subject: Subject,
    pub(crate) at_nanos: i64,
    pub(crate) reason: String,
    pub(crate) author: Option<String>,
    /// The versions of a document that is held here. The last is the newest.
    pub(crate) cdids: Vec<String>,
    /// The timeline rows for it are hidden unless they are for a version that is dated after this.
    pub(crate) dated_until_nanos: i64,
    pub(crate) timelines: Vec<String>,
    /// The record that an association is attached to.
    pub(crate) attached_to: Option<String>,
    /// Its text is gone. What it still hides is a record's policy, in a document without a value.
    pub(crate) is_collected: bool,
}

impl Subject {
    pub(crate) fn key(&self) -> String {
        match self {
            Self::User(ccid) => format!("user {ccid}"),
            Self::ErasedUser(ccid) => format!("erased {ccid}"),
            Self::Peer(host) => format!("peer {host}"),
            // A record's key can be longer than a row's.
            Self::Document(uri) => format!("document {}", Cdid::hash_based(uri)),
        }
    }

    /// The CCID, the domain or the URI.
    pub fn name(&self) -> &str {
        let (Self::User(name) | Self::ErasedUser(name) | Self::Peer(name) | Self::Document(name)) = self;
        name
    }

    pub(crate) async fn is_hidden(&self, snapshot: &mut dyn Snapshot) -> Result<bool> {
        HIDDEN.contains(snapshot, &self.key()).await
    }

    pub(crate) fn unhide(&self) -> Vec<Effect> {
        vec![HIDDEN.remove(&self.key()), new_version()]
    }
}

impl Hiding {
    pub(crate) fn new(subject: Subject, reason: &str, now: Time) -> Self {
        Self {
            subject,
            at_nanos: now.unix_nanos(),
            reason: reason.into(),
            author: None,
            cdids: Vec::new(),
            dated_until_nanos: 0,
            timelines: Vec::new(),
            attached_to: None,
            is_collected: false,
        }
    }

    /// Makes it cover one more version.
    pub(crate) fn cover(&mut self, entry: &Entry) {
        let cdid = entry.cdid.to_string();
        self.cdids.retain(|other| *other != cdid);
        self.cdids.push(cdid);
        self.author = Some(entry.author.clone());
        self.dated_until_nanos = self.dated_until_nanos.max(entry.created_at.unix_nanos());
        self.timelines = entry.distributes().to_vec();
        self.is_collected = false;
        if let Role::Association(association) = &entry.role {
            self.attached_to = Some(association.target.clone());
        }
    }

    pub(crate) fn is_due(&self, now: Time) -> bool {
        Time::from_unix_nanos(self.at_nanos) + UNDO_PERIOD < now
    }

    /// Another server's post is never collected, since its rows can come again.
    pub(crate) fn is_foreign(&self) -> bool {
        self.dated_until_nanos == i64::MAX
    }

    pub(crate) fn store(&self) -> Vec<Effect> {
        vec![HIDDEN.put(&self.subject.key(), self), new_version()]
    }
}

/// Not a counter, since a transaction that is undone would leave its number in a cache.
fn new_version() -> Effect {
    SETTINGS.put(HIDDEN_VERSION, &Uuid::now_v7().to_string())
}
