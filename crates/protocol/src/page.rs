//! The page envelope of CIP-5 §3.2, which every listing uses.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, SignedDocument, error::quote, signed::null_as_empty};

/// One page of a listing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Page {
    /// What the requester may read of the page. It can be empty while `next` is not.
    #[serde(deserialize_with = "null_as_empty")]
    pub items: Vec<Item>,
    /// The sort key of the page's first row.
    pub prev: Option<String>,
    /// The sort key of the following page's first row. Only `None` marks the end (CIP-5 §3.3).
    #[serde(deserialize_with = "Option::deserialize")]
    pub next: Option<String>,
}

/// One entry of a [`Page`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, try_from = "Map<String, Value>")]
pub enum Item {
    /// A document.
    Document(SignedDocument),
    /// A key that has no document, only keys below it (CIP-5 §3.2.1).
    Key {
        /// The key's URI.
        cckv: String,
    },
}

impl Item {
    /// The item's document, unless it is a bare key.
    pub fn document(&self) -> Option<&SignedDocument> {
        if let Self::Document(signed) = self { Some(signed) } else { None }
    }

    /// As [`Self::document`], taking the item.
    pub fn into_document(self) -> Option<SignedDocument> {
        if let Self::Document(signed) = self { Some(signed) } else { None }
    }

    /// The item's key, if it has one.
    pub fn cckv(&self) -> Option<&str> {
        match self {
            Self::Document(signed) => signed.cckv.as_deref(),
            Self::Key { cckv } => Some(cckv),
        }
    }
}

impl TryFrom<Map<String, Value>> for Item {
    type Error = serde_json::Error;

    fn try_from(mut members: Map<String, Value>) -> Result<Self, Self::Error> {
        if members.get("document").is_some_and(|document| !document.is_null()) {
            return serde_json::from_value(members.into()).map(Self::Document);
        }
        serde_json::from_value(members.remove("cckv").unwrap_or_default()).map(|cckv| Self::Key { cckv })
    }
}

/// The direction of a listing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    /// Smallest sort key first.
    Asc,
    /// Largest sort key first.
    Desc,
}

impl FromStr for Order {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "asc" => Ok(Self::Asc),
            "desc" => Ok(Self::Desc),
            _ => Err(Error::new(format!("{} is neither asc nor desc", quote(text)))),
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Asc { "asc" } else { "desc" })
    }
}
