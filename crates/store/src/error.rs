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
    /// LMDB failed, as it does on a full disk.
    #[error("LMDB: {0}")]
    Lmdb(#[from] heed::Error),
}

/// The outcome of a store operation.
pub type Result<T> = std::result::Result<T, Error>;
