/// Why the store could not do what was asked. It is never the fault of a client.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store was written by a later release.
    #[error(
        "the store has format version {found}, and this release reads up to {known}; use a newer precast"
    )]
    NewerFormat {
        /// The store's version.
        found: u64,
        /// The newest that this release knows.
        known: u64,
    },
    /// The stored bytes contradict each other.
    #[error("the store is damaged: {0}")]
    Damaged(&'static str),
    /// Nothing of the transaction was written, and the store is as it was.
    #[error("the store cannot be written, and its disk is probably full: {0}")]
    Full(String),
    /// LMDB failed.
    #[error("LMDB: {0}")]
    Lmdb(heed::Error),
    /// The database cannot be reached just now. A transaction that was being committed may have been.
    #[error("PostgreSQL is away: {0}")]
    Away(String),
    /// PostgreSQL refused something.
    #[error("PostgreSQL: {0}")]
    Postgres(String),
    /// A copy cannot be made, or does not match its source.
    #[error("{0}")]
    Copy(String),
}

/// The outcome of a store operation.
pub type Result<T> = std::result::Result<T, Error>;
