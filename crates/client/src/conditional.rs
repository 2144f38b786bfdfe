//! Commits that apply only if their key holds what the writer has seen. Only precast offers these.

use std::str::FromStr;

use http::{
    HeaderValue,
    header::{IF_MATCH, IF_NONE_MATCH},
};
use precast_protocol::{Cdid, Draft, SignedDocument, Time};

use crate::{Client, Error, Request, Result};

/// What a commit expects its key to hold. If the key holds something else, the commit fails with the status 412.
///
/// ```no_run
/// # async fn example(client: precast_client::Client, key: &str) -> precast_client::Result<()> {
/// use precast_client::{Expected, protocol::Draft};
///
/// loop {
///     let counter = client.resolve(key).await?.document;
///     let raised = Draft::record(key, counter.value.as_i64().unwrap_or(0) + 1);
///     match client.commit_if(&raised, Expected::Version(counter.cdid)).await {
///         Err(error) if error.code() == Some("precondition-failed") => continue,
///         outcome => return outcome.map(drop),
///     }
/// }
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expected {
    /// The record with this CDID.
    Version(Cdid),
    /// Any record.
    Any,
    /// No record.
    Absent,
}

/// Reads `*`, or a version by its CDID, its ccfs URI or its ETag.
impl FromStr for Expected {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().rsplit('/').next().unwrap_or_default().trim_matches('"') {
            "*" => Ok(Self::Any),
            cdid => cdid.to_ascii_lowercase().parse().map(Self::Version).map_err(Error::invalid),
        }
    }
}

impl<T> Request<T> {
    /// Makes a commit conditional. Its document should come from [`Client::sign_if`].
    pub fn only_if(self, expected: Expected) -> Self {
        match expected {
            Expected::Version(cdid) => {
                self.header(IF_MATCH, format!("\"{cdid}\"").parse().expect("a CDID is ASCII"))
            }
            Expected::Any => self.header(IF_MATCH, HeaderValue::from_static("*")),
            Expected::Absent => self.header(IF_NONE_MATCH, HeaderValue::from_static("*")),
        }
    }
}

impl Client {
    /// Signs a record, or a delete of one key, for a conditional commit. It is [unique](Draft::unique), and is dated after
    /// the version that it replaces.
    pub async fn sign_if(&self, draft: &Draft, expected: Expected) -> Result<SignedDocument> {
        let draft = draft.clone().unique();
        let replaced_at = match expected {
            Expected::Version(cdid) => cdid.created_at(),
            Expected::Any => self.time_of_replaced(&self.sign(&draft).await?).await?,
            Expected::Absent => Time::MIN,
        };
        self.sign_after(&draft, replaced_at).await
    }

    /// Signs a draft, and commits it if its key holds what is expected.
    pub async fn commit_if(&self, draft: &Draft, expected: Expected) -> Result<SignedDocument> {
        self.send(Request::commit(&self.sign_if(draft, expected).await?).only_if(expected)).await
    }

    async fn time_of_replaced(&self, signed: &SignedDocument) -> Result<Time> {
        let Some(key) = signed.parse().map_err(Error::invalid)?.key else { return Ok(Time::MIN) };
        match self.resolve_itself(key.as_str()).await {
            Ok(current) => Ok(current.parse().map_err(Error::malformed)?.created_at),
            // The commit itself says what is wrong, if anything is.
            Err(Error::Status { status, .. }) if status.is_client_error() => Ok(Time::MIN),
            Err(error) => Err(error),
        }
    }
}
