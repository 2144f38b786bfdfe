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
    /// The store has to be upgraded before it is written to, and a process that would not notice may have it open.
    #[error("the store needs an upgrade, and another process has it open; stop the older precast first")]
    InUseByOlderRelease,
    /// The stored bytes contradict each other.
    #[error("the store is damaged: {0}")]
    Damaged(&'static str),
    /// The store's file is too short for the data that it should hold.
    #[error("the store is damaged: {file} has been cut short, to {bytes} bytes; restore a backup")]
    CutShort {
        /// The file's name.
        file: &'static str,
        /// Its length.
        bytes: u64,
    },
    /// Nothing of the transaction was written. Call [`Store::grow`](crate::Store::grow), and run it again.
    #[error("the transaction does not fit into the store's memory map")]
    MapFull,
    /// Nothing of the transaction was written, and the store is as it was.
    #[error("the store cannot be written, and has no room: {0}")]
    Full(String),
    /// LMDB failed.
    #[error("LMDB: {0}")]
    Lmdb(heed::Error),
    /// The database cannot be reached just now. A transaction that was being committed may have been.
    #[error("PostgreSQL is away: {0}")]
    Away(String),
    /// See [`Pace`](crate::Pace).
    #[error("too many slow reads are under way")]
    TooManySlowReads,
    /// The store's file cannot be read.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// PostgreSQL refused something.
    #[error("PostgreSQL: {0}")]
    Postgres(String),
    /// A copy's destination holds something already.
    #[error("the destination is not empty; move it aside, or choose a new one")]
    NotEmpty,
    /// A copy has been written, and does not match its source.
    #[error(
        "the copy's {0} from the source's; stop every server on both, empty the destination, and copy again"
    )]
    CopyDiffers(&'static str),
}

/// The outcome of a store operation.
pub type Result<T> = std::result::Result<T, Error>;
