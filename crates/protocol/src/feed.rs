use serde::{Deserialize, Serialize};

use crate::Time;

/// One entry of a timeline, in a chunkline body (CIP-8 §4.2) or from `timeline.recent`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FeedEntry {
    /// The document's time, in RFC 3339.
    pub timestamp: String,
    /// The document's URI. It is empty in a feed whose entries hold their text themselves.
    #[serde(default)]
    pub href: String,
    /// The media type of what `href` names.
    #[serde(default)]
    pub content_type: String,
    /// The timeline that it was found in, when several are merged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
}

impl FeedEntry {
    /// An entry for a Concrnt document.
    pub fn new(href: String, timestamp: Time) -> Self {
        Self {
            timestamp: timestamp.to_string(),
            href,
            content_type: "application/concrnt.document+json".into(),
            source: None,
        }
    }
}
