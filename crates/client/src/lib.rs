//! An async client for any Concrnt v2 server. It needs a Tokio runtime.
//!
//! - [`Client`] finds every endpoint through discovery, signs, commits, resolves and verifies.
//! - [`Query`] is a listing of CIP-5, which [`Client::list`] walks as a stream.
//! - [`Associations`], [`Acks`] and [`Log`] are the other listings, and [`Client::subscribe`] gives live events.
//! - [`Batch`] sends many [`Request`]s at once (CIP-14), and gives each its typed answer.
//! - [`Client::upload`] stores a [`File`], such as a picture for a post.
//! - [`world`] builds the official app's posts, likes, follows and policies.
//! - [`Search`], [`Changes`], [`Expected`] and [`Batch::add_atomic`] are precast's own. With another server they fail with
//!   [`Error::Unsupported`].
//!
//! ```no_run
#![doc = include_str!("../examples/notes.rs")]
//! ```

mod account;
mod batch;
mod changes;
mod chunkline;
mod client;
mod conditional;
mod endpoint;
mod error;
mod files;
mod homes;
mod json_batch;
mod listing;
mod owners;
mod query;
mod realtime;
mod repository;
mod request;
mod resolve;
mod search;
mod social;
mod token_status;
mod transport;
mod verify;
pub mod world;

pub use batch::{Answers, Batch, Ticket};
pub use changes::{Change, ChangePage, Changes};
pub use chunkline::Manifest;
pub use client::{Builder, Client};
pub use conditional::Expected;
pub use error::{Error, Result};
pub use files::{File, FilePage, FileUsage};
pub use listing::{Listing, ResumablePage};
pub use precast_protocol as protocol;
pub use query::Query;
pub use realtime::Realtime;
pub use repository::Refusal;
pub use request::{Committed, Request};
pub use resolve::Verified;
pub use search::{CountPage, Match, Search, SearchPage};
pub use social::{Acks, Associations, Counts, Log};
#[doc(hidden)]
pub use transport::Egress;
