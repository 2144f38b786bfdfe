//! Changes, which only precast offers.

use std::time::Duration;

use precast_protocol::{SignedDocument, endpoint};
use serde::{Deserialize, Serialize};

use crate::{Listing, Request, transport::json};

/// What has changed in a range of keys.
///
/// ```no_run
/// # async fn example(client: precast_client::Client) -> precast_client::Result<()> {
/// use std::{collections::HashMap, time::Duration};
///
/// use precast_client::{Change, Changes, Request};
///
/// let all = Changes::parent("cckv://example.org/tasks").wait(Duration::from_secs(30));
/// let (mut copy, mut next) = (HashMap::new(), all.clone());
/// loop {
///     let page = match client.send(Request::changes(next)).await {
///         Err(error) if error.code() == Some("resync") => {
///             (copy, next) = (HashMap::new(), all.clone());
///             continue;
///         }
///         answer => answer?,
///     };
///     for change in page.changes {
///         match change {
///             Change::Put { uri, item } => copy.insert(uri, item),
///             Change::Delete { uri } => copy.remove(&uri),
///         };
///     }
///     next = all.clone().token(&page.token);
/// }
/// # }
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Changes {
    listing: Listing,
    wait: Duration,
}

/// One answer to [`Changes`].
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct ChangePage {
    /// To be applied in order.
    pub changes: Vec<Change>,
    /// For [`Changes::token`]. Store it only once the changes have been applied.
    pub token: String,
    /// Once this is false, the copy has what a query lists.
    pub more: bool,
}

/// What to do to one key of a copy. Doing it twice does no harm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Change {
    /// Add or replace a record.
    Put {
        /// Its key.
        uri: String,
        /// As a query gives it. It is not verified.
        item: SignedDocument,
    },
    /// Remove a record, if the copy has one.
    Delete {
        /// Its key.
        uri: String,
    },
}

impl Changes {
    /// Of the records whose URIs start with `prefix`, which has to have a whole owner.
    pub fn prefix(prefix: impl Into<String>) -> Self {
        Self::new("prefix", prefix.into())
    }

    /// Of the records one level below `parent`.
    pub fn parent(parent: impl Into<String>) -> Self {
        Self::new("parent", parent.into())
    }

    fn new(selector: &'static str, uri: String) -> Self {
        Self { listing: Listing::new(endpoint::CHANGES, vec![(selector, uri)]), wait: Duration::ZERO }
    }

    /// Goes on after the page that had this token. Without one, the changes start with all that there is.
    pub fn token(self, token: &str) -> Self {
        Self { listing: self.listing.with("token", token), ..self }
    }

    /// The most changes on a page, up to 1,000.
    pub fn limit(self, limit: u32) -> Self {
        Self { listing: self.listing.with("limit", limit), ..self }
    }

    /// Lets the server hold an empty answer for these whole seconds, up to 60. They are added to the client's timeout.
    pub fn wait(self, wait: Duration) -> Self {
        Self { listing: self.listing.with("wait", wait.as_secs()), wait }
    }
}

impl Request<ChangePage> {
    /// Asks for the next changes. An error with the [code](crate::Error::code) `resync` means that the copy has to be
    /// dropped, and made again without a token.
    pub fn changes(Changes { listing, wait }: Changes) -> Self {
        let mut request = Self::get(listing.endpoint, listing.variables, json);
        request.message.wait = wait;
        request
    }
}
