use std::{fmt::Display, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;

/// The code that [`Error::Unavailable`] has on the wire. Peers tell it from a rate limit by this.
pub const PEER_UNAVAILABLE: &str = "peer-unavailable";

/// Why a request was not carried out. All but the last three are worded for the client.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It is malformed, or its proof does not verify.
    #[error("{0}")]
    Invalid(String),
    /// It is in order, and the requester may not do it.
    #[error("{0}")]
    Refused(String),
    /// What it names is not there.
    #[error("{0}")]
    NotFound(String),
    /// The requester has no account here.
    #[error("this entity is not registered here")]
    NotRegistered,
    /// The requester has no room for it.
    #[error("{0}")]
    QuotaExceeded(String),
    /// It is larger than this server takes.
    #[error("{0}")]
    TooLarge(String),
    /// The key does not hold what the commit expects.
    #[error("{0}")]
    PreconditionFailed(String),
    /// A commit that has to take effect is older than what it would replace.
    #[error("{0}")]
    Outdated(String),
    /// Another write of its atomic group has failed.
    #[error("not applied, since another commit of its group has failed")]
    FailedDependency,
    /// A reader of changes cannot go on from its token, for this reason.
    #[error("{0}; drop your copy, and start again without a token")]
    Resync(&'static str),
    /// It belongs to another server (CIP-3 §3.1).
    #[error("{0}")]
    Misdirected(String),
    /// It depends on another host, which gives no usable answer just now.
    #[error("{0}")]
    Unavailable(String),
    /// Too many like it have come. It may be tried again after this long.
    #[error("{0}")]
    Limited(String, Duration),
    /// A read has turned out slow, and has had no turn among the others.
    #[error("too many slow reads are under way")]
    TooManySlowReads,
    /// The store cannot be reached just now. The text is for the log.
    #[error("{0}")]
    StoreAway(Arc<str>),
    /// The store has no room for a write. The text is for the log.
    #[error("{0}")]
    StoreFull(Arc<str>),
    /// The server failed. The text is for the log.
    #[error("{0}")]
    Internal(Arc<str>),
}

/// The outcome of a request.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Blames one member or parameter of the request.
    pub(crate) fn invalid(name: &str, problem: impl Display) -> Self {
        Self::Invalid(format!("{name}: {problem}"))
    }

    /// Says what failed with it. Whether trying again can help stays as it is.
    pub(crate) fn within(self, name: &str) -> Self {
        match self {
            Self::Unavailable(problem) => Self::Unavailable(format!("{name}: {problem}")),
            Self::Limited(..)
            | Self::StoreAway(_)
            | Self::StoreFull(_)
            | Self::TooManySlowReads
            | Self::Internal(_) => self,
            other => Self::invalid(name, other),
        }
    }

    pub(crate) fn internal(problem: impl Display) -> Self {
        Self::Internal(problem.to_string().into())
    }

    /// Runs work that must not take its thread or task down with it.
    pub(crate) async fn catch_panic<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await;
        outcome.unwrap_or_else(|_| Err(Self::internal("a panic; the line before has its message")))
    }

    /// Logs a failure of background work. The store itself logs when an outage begins and ends.
    pub(crate) fn log(&self, what_failed: &str) {
        match self {
            Self::StoreAway(_) => tracing::debug!(error = %self, "{what_failed}"),
            _ => tracing::error!(error = ?self.to_string(), "{what_failed}"),
        }
    }

    /// Splits the client's faults, which a caller may pass over, from the server's, which it must not.
    pub fn tolerate<T>(result: Result<T>) -> Result<Result<T>> {
        match result {
            Err(
                error
                @ (Self::StoreAway(_) | Self::StoreFull(_) | Self::TooManySlowReads | Self::Internal(_)),
            ) => Err(error),
            other => Ok(other),
        }
    }
}

impl From<precast_protocol::Error> for Error {
    fn from(error: precast_protocol::Error) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<precast_store::Error> for Error {
    fn from(error: precast_store::Error) -> Self {
        match error {
            precast_store::Error::Away(_) => Self::StoreAway(error.to_string().into()),
            precast_store::Error::Full(_) => Self::StoreFull(error.to_string().into()),
            precast_store::Error::TooManySlowReads => Self::TooManySlowReads,
            _ => Self::internal(error),
        }
    }
}
