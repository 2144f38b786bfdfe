//! What the server needs from other hosts: policies, subkeys, entities, feeds and aliases.
//!
//! Work that holds a snapshot or the transaction never waits on the network. It asks its [`Lookups`], which answer
//! from the cache or note what is missing. The work finishes a first pass, the missing things are fetched together,
//! and it runs again.

mod acks;
mod aliases;
mod cache;
mod documents;
mod entities;
mod failures;
mod feeds;
mod fetch;
mod fetch_key;
mod fetcher;
mod in_flight;
mod lookups;
mod outbound;
mod policies;
mod servers;
mod storage;

pub(crate) use feeds::FeedRange;
pub use fetch_key::FAILURE_KNOWN_FOR;
pub(crate) use fetch_key::{AckList, AckWindow};
pub(crate) use fetcher::Remote;
pub(crate) use lookups::Lookups;
pub(crate) use outbound::{Failure, Purpose};
pub use outbound::{Outbound, SERVER_AGENT};
pub(crate) use servers::stored_discovery;
pub(crate) use storage::{CopyKind, RemoteStorage};
