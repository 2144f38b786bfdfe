//! What a delete names (CIP-4 §3).

use precast_protocol::{Cdid, Document, Key, Resource, Uri, key};
use precast_store::Reach;

use crate::{
    access::AccessView,
    base::{Error, Result},
};

/// Other writes wait while a range is deleted, which at this size is a few seconds.
const MAX_DOCUMENTS: usize = 100_000;

/// The four forms of §3.
pub(crate) enum DeleteTarget {
    Version(Uri),
    Keys(Key, &'static [Reach]),
}

impl DeleteTarget {
    pub(crate) fn parse(document: &Document) -> Result<Self> {
        let invalid = |problem: &dyn std::fmt::Display| Error::invalid("value", problem);
        let text = document.value.as_str().ok_or_else(|| invalid(&"a delete's value is its target's URI"))?;
        if text.starts_with("ccfs://") {
            let uri = key::parse_signed_uri(text).map_err(|error| invalid(&error))?;
            let is_document = matches!(uri.resource, Resource::Document(_));
            return is_document.then_some(Self::Version(uri)).ok_or_else(|| invalid(&"names no document"));
        }
        let (key, reach): (&str, &[Reach]) = match (text.strip_suffix("/*"), text.strip_suffix('*')) {
            (Some(key), _) => (key, &[Reach::Below]),
            (None, Some(key)) => (key, &[Reach::Key, Reach::Below]),
            (None, None) => (text, &[Reach::Key]),
        };
        key.parse().map(|key| Self::Keys(key, reach)).map_err(|error| invalid(&error))
    }

    /// `None` for a range or a version.
    pub(super) fn single_key(&self) -> Option<&str> {
        if let Self::Keys(key, [Reach::Key]) = self { Some(key.as_str()) } else { None }
    }

    /// §4.1 and §6.1.
    pub(super) fn covers(&self, document: &Document) -> bool {
        match (self, &document.key) {
            (Self::Version(uri), _) => document.is_named_by(uri),
            (Self::Keys(range, reaches), Some(key)) => reaches.iter().any(|reach| match reach {
                Reach::Key => key == range,
                Reach::Below => key::ancestors(key.as_str()).any(|above| above == range.as_str()),
            }),
            (Self::Keys(..), None) => false,
        }
    }

    pub(super) async fn list(&self, view: &mut AccessView<'_>) -> Result<Vec<Cdid>> {
        let mut versions = Vec::new();
        match self {
            Self::Version(uri) => {
                versions
                    .extend(view.held(std::slice::from_ref(uri)).await?.remove(0).map(|entry| entry.cdid));
            }
            Self::Keys(key, reaches) => {
                for &reach in *reaches {
                    versions.extend(view.snapshot.versions(key.as_str(), reach, MAX_DOCUMENTS + 1).await?);
                }
            }
        }
        if versions.len() > MAX_DOCUMENTS {
            return Err(Error::invalid(
                "value",
                format!("covers more than {MAX_DOCUMENTS} documents; delete it in parts"),
            ));
        }
        Ok(versions)
    }
}

#[cfg(test)]
mod tests {
    use precast_protocol::{Draft, SecretKey, Signer, Time};

    use super::*;

    #[test]
    fn a_range_covers_whole_segments_only() {
        let signer = Signer::master(SecretKey::generate());
        let document = |draft: Draft| signer.sign(&draft, Time::from_unix_nanos(0)).parse().unwrap();
        let covered = |target: &str| {
            let target =
                DeleteTarget::parse(&document(Draft::delete(format!("cckv://a.test/{target}")))).unwrap();
            ["k", "k/1", "k1"]
                .map(|key| target.covers(&document(Draft::record(format!("cckv://a.test/{key}"), 1))))
        };
        assert_eq!(covered("k"), [true, false, false]);
        assert_eq!(covered("k*"), [true, true, false]);
        assert_eq!(covered("k/*"), [false, true, false]);
    }
}
