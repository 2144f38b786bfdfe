//! The vocabulary of Concrnt v2: identities, CCURIs, signed documents, tokens, pages and batch framing.
//!
//! Nothing here does I/O or reads a clock, so servers and clients share it.
//!
//! ```
//! use precast_protocol::{Draft, SecretKey, Signer};
//!
//! let signer = Signer::master(SecretKey::generate());
//! let key = format!("cckv://{}/hello", signer.ccid());
//! let signed = signer.sign(&Draft::record(key, "hi"), "2026-01-02T03:04:05.678Z".parse()?);
//!
//! let document = signed.verify_direct()?;
//! assert_eq!(document.value, "hi");
//! assert_eq!(&document.author, signer.ccid());
//! # Ok::<(), precast_protocol::Error>(())
//! ```

mod acked;
mod address;
pub mod batch;
mod cdid;
mod discovery;
mod document;
mod draft;
mod error;
mod event;
mod feed;
mod json;
pub mod key;
mod page;
mod phrase;
mod signature;
mod signed;
mod signer;
mod subkey;
mod time;
mod token;
mod uri;
mod warning;

pub use address::{Address, Ccid};
pub use cdid::Cdid;
pub use discovery::{Discovery, endpoint};
pub use document::{Document, Kind, schema};
pub use draft::Draft;
pub use error::Error;
pub use event::{Event, EventKind};
pub use feed::FeedEntry;
pub use json::parse_strict_json;
pub use key::Key;
pub use page::{Item, Order, Page};
pub use phrase::{Language, Phrase};
pub use signature::SecretKey;
pub use signed::{Proof, SignedDocument};
pub use signer::Signer;
pub use subkey::Subkey;
pub use time::Time;
pub use token::{Claims, Token};
pub use uri::{Host, Owner, Resource, Uri};
pub use warning::Warning;
