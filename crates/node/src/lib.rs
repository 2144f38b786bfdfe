//! What a Concrnt server does, apart from HTTP: it takes commits, and answers reads under policy.
//!
//! Internal to precast. The store is private to this crate, and a stored document leaves it only through
//! `access::gate`, which is bound to a requester, or for a server that its author has signed it over to.

mod abuse;
mod access;
mod account;
mod acks;
mod associations;
mod auth;
mod budget;
mod check;
mod chunkline;
mod collection;
mod commit;
mod cursor;
mod delivery;
mod error;
mod export;
mod import;
mod invite;
mod kept;
mod listing;
mod notes;
mod outbound;
mod query;
mod realtime;
mod recent;
mod register;
mod remote;
mod replication;
mod resolve;
mod settings;
mod startup;
mod state;
mod tags;
mod takeover;
mod users;
mod view;
mod writer;

use std::sync::{Arc, atomic::AtomicU64};

pub use acks::{Acks, Side};
pub use associations::{Associations, Counts};
pub use auth::{Requester, system_token};
pub use budget::Budget;
pub use check::{CheckStage, Findings};
pub use chunkline::CHUNK_SECONDS;
pub use cursor::Cursor;
pub use delivery::{GivenUp, PeerReport};
pub use error::{Error, PEER_UNAVAILABLE, Result};
pub use import::ImportFailure;
pub use invite::{Invite, invite};
pub use listing::{Next, Page, Window};
pub use outbound::{Outbound, SERVER_AGENT};
use precast_protocol::{Cdid, SecretKey, Subkey};
use precast_store::Store;
pub use query::{Query, Selection};
pub use realtime::Subscription;
pub use remote::FAILURE_KNOWN_FOR;
pub use resolve::Resolved;
pub use settings::{Clock, PeerLimits, Rate, Registration, Settings};
pub use startup::StartError;
pub use state::State;
pub use tags::BLOCKED;
pub use takeover::{Pass, Takeover, Tally};
pub use users::User;

/// A running server. Clones share it.
#[derive(Clone)]
pub struct Node {
    core: Arc<Core>,
    writer: writer::Writer,
}

/// What readers and the writer's thread share.
///
/// Other processes write to the store too, so nothing here may go stale with it: tokens and subkeys are
/// cached by their content, and what is read from the store by its generation.
struct Core {
    settings: Settings,
    key: SecretKey,
    csid: String,
    store: Arc<dyn Store>,
    clock: Clock,
    outbound: Arc<Outbound>,
    /// The `globals` of CIP-12 §4.2.6.
    globals: serde_json::Value,
    cursors: cursor::Cipher,
    tokens: moka::sync::Cache<String, Arc<auth::Credential>, foldhash::quality::RandomState>,
    subkeys: moka::sync::Cache<Cdid, Arc<Subkey>>,
    /// Local users, by token.
    requesters: kept::Kept<auth::Identity>,
    layers: kept::Kept<Option<Arc<access::Layer>>>,
    levels: kept::Kept<access::Levels>,
    /// How many decisions policies have refused.
    refusals: AtomicU64,
    memo: remote::Memo,
    traffic: remote::Traffic,
    ingress: commit::Ingress,
    doorbell: delivery::Doorbell,
    relays: realtime::Relays,
    subscribers: realtime::Subscribers,
    /// Whether other replicas may be running on the store.
    is_shared: bool,
}

/// For background tasks, which end with the last [`Node`].
#[derive(Clone)]
struct WeakNode {
    core: Arc<Core>,
    writer: writer::WeakWriter,
}

impl WeakNode {
    fn upgrade(&self) -> Option<Node> {
        Some(Node { core: self.core.clone(), writer: self.writer.upgrade()? })
    }
}

impl Core {
    /// Whether anyone may be listening to `source`. Other replicas have subscribers of their own.
    fn may_be_heard(&self, source: &str) -> bool {
        self.is_shared || self.subscribers.has_any(source)
    }

    /// Whether `owner` is this server itself, by domain or CSID.
    fn is_this_server(&self, owner: &str) -> bool {
        owner == self.settings.domain.as_str() || owner == self.csid
    }
}

impl Node {
    fn downgrade(&self) -> WeakNode {
        WeakNode { core: self.core.clone(), writer: self.writer.downgrade() }
    }

    /// What the server was started with.
    pub fn settings(&self) -> &Settings {
        &self.core.settings
    }

    /// The server's identifier.
    pub fn csid(&self) -> &str {
        &self.core.csid
    }
}
