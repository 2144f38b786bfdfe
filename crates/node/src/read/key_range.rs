use std::fmt;

use precast_protocol::key;
use precast_store::Set;

/// The records that `prefix` or `parent` selects (CIP-5 §3.1).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyRange {
    /// Those whose URIs start with these bytes.
    Prefix(String),
    /// Those one level below this URI, which has no hint and no final `/`.
    Children(String),
}

impl KeyRange {
    pub(crate) fn set(&self) -> Set<'_> {
        match self {
            Self::Prefix(prefix) => Set::Prefix(prefix),
            Self::Children(parent) => Set::Children(parent),
        }
    }

    /// As much of the owner as it has.
    pub(crate) fn owner(&self) -> &str {
        let (Self::Prefix(uri) | Self::Children(uri)) = self;
        key::owner(uri)
    }

    pub(crate) fn contains(&self, uri: &str) -> bool {
        match self {
            Self::Prefix(prefix) => uri.starts_with(prefix),
            Self::Children(parent) => key::parent(uri) == Some(parent),
        }
    }

    /// The keys that are above all of it, outermost first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &str> {
        let (uri, parent) = match self {
            Self::Prefix(prefix) => (prefix, None),
            Self::Children(parent) => (parent, key::parent(parent).map(|_| parent.as_str())),
        };
        key::ancestors(uri).chain(parent)
    }

    /// The part of it that is below a key, if any can be.
    pub(crate) fn below(&self, uri: &str) -> Option<Self> {
        if self.ancestors().any(|ancestor| ancestor == uri) {
            return Some(self.clone());
        }
        (matches!(self, Self::Prefix(_)) && self.contains(uri)).then(|| Self::Prefix(format!("{uri}/")))
    }
}

/// Cursors and tokens are bound to this text, so it cannot change.
impl fmt::Display for KeyRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Prefix(prefix) => write!(f, "prefix={prefix}"),
            Self::Children(parent) => write!(f, "parent={parent}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_below_a_key_is_all_of_the_range_a_part_or_nothing() {
        let (prefix, children) =
            (KeyRange::Prefix("cckv://o/a/b".into()), KeyRange::Children("cckv://o/a/b".into()));
        let part = Some(KeyRange::Prefix("cckv://o/a/bc/".into()));
        assert_eq!(
            ["cckv://o/a", "cckv://o/a/bc", "cckv://o/a/c"].map(|key| prefix.below(key)),
            [Some(prefix), part, None]
        );
        assert_eq!(["cckv://o/a/b", "cckv://o/a/b/c"].map(|key| children.below(key)), [Some(children), None]);
        assert_eq!(KeyRange::Children("cckv://o".into()).ancestors().count(), 0);
    }
}
