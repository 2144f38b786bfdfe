//! An account's export and import.

mod elsewhere;
mod export;
mod import;

pub use export::Exporter;
pub use import::{ImportFailure, Importer};
