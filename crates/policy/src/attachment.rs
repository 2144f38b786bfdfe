//! A document's `policy` member (CIP-12 §5.1).

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    action::{ByAction, NAMES},
    conclusion::Conclusion,
};

/// Each entry can cost a fetch. The official client attaches two at most.
const MAX_ENTRIES: usize = 16;

/// A fetched policy is stored under its URL.
pub const MAX_URL_BYTES: usize = 1024;

/// One of the `entries`: a policy's URL, and what this resource gives it.
#[derive(Debug)]
pub struct Attachment {
    url: String,
    pub(crate) params: Value,
    pub(crate) defaults: ByAction<Fallback>,
}

/// What an entry's `defaults` say of one action.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    Absent,
    Given(Conclusion),
    /// The official client locks a profile with `"no"`, which is no conclusion.
    UnknownWord,
}

/// Why a `policy` member is refused at commit.
#[derive(Debug, thiserror::Error)]
pub enum InvalidAttachment {
    /// A member has the wrong type or name.
    #[error(r#"must have the form {{"entries": [{{"url", "params", "defaults"}}]}}: {0}"#)]
    Shape(#[from] serde_json::Error),
    /// There are too many entries.
    #[error("has more than {MAX_ENTRIES} entries")]
    TooMany,
    /// An entry's URL is too long.
    #[error("has a url of more than {MAX_URL_BYTES} bytes")]
    LongUrl,
}

#[derive(Deserialize)]
struct Entry {
    url: Option<String>,
    params: Option<Map<String, Value>>,
    defaults: Option<HashMap<String, String>>,
}

impl Attachment {
    /// Reads the JSON text of a `policy` member.
    pub fn parse_all(policy: &str) -> Result<Vec<Self>, InvalidAttachment> {
        let mut members: Map<String, Value> = serde_json::from_str(policy)?;
        let entries = match members.remove("entries") {
            Some(entries) => serde_json::from_value::<Option<Vec<Entry>>>(entries)?.unwrap_or_default(),
            None if members.is_empty() => Vec::new(),
            // Its author meant to protect something, and nothing would.
            None => return Err(InvalidAttachment::Shape(serde::de::Error::missing_field("entries"))),
        };
        if entries.len() > MAX_ENTRIES {
            return Err(InvalidAttachment::TooMany);
        }
        entries.into_iter().map(Self::from_entry).collect()
    }

    fn from_entry(entry: Entry) -> Result<Self, InvalidAttachment> {
        let url = entry.url.unwrap_or_default();
        if url.len() > MAX_URL_BYTES {
            return Err(InvalidAttachment::LongUrl);
        }
        let words = entry.defaults.unwrap_or_default();
        let defaults = NAMES.map(|action| match words.get(action) {
            Some(word) => Conclusion::parse(word).map_or(Fallback::UnknownWord, Fallback::Given),
            None => Fallback::Absent,
        });
        Ok(Self { url, params: entry.params.unwrap_or_default().into(), defaults })
    }

    /// What it gives the policy.
    pub fn params(&self) -> &Value {
        &self.params
    }

    /// Where the policy is published. Empty if the entry does not say.
    pub fn url(&self) -> &str {
        &self.url
    }
}
