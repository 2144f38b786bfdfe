//! Who may read something.

use std::{collections::BTreeMap, fmt};

/// Policies name some users, and treat all others alike.
#[derive(Clone, Debug, Default)]
pub(super) struct Audience {
    pub(super) has_guests: bool,
    /// The users with a token that no policy names.
    pub(super) has_other_users: bool,
    /// Whether each named CCID may read.
    pub(super) named: BTreeMap<String, bool>,
    /// A policy could not be read, or depends on something that only the server knows.
    pub(super) is_uncertain: bool,
}

impl Audience {
    pub(super) fn has(&self, ccid: &str) -> bool {
        self.named.get(ccid).copied().unwrap_or(self.has_other_users)
    }

    /// Whether anyone is in this one who was not, or may not have been, in `before`.
    pub(super) fn is_wider_than(&self, before: &Self) -> bool {
        let mut named = self.named.keys().chain(before.named.keys());
        (self.has_guests && (!before.has_guests || before.is_uncertain))
            || (self.has_other_users && !before.has_other_users)
            || named.any(|ccid| self.has(ccid) && !before.has(ccid))
    }

    /// CCIDs, or the one word `everyone` or `users`.
    pub(super) fn readers(&self) -> Vec<&str> {
        match self {
            Self { has_guests: true, .. } => vec!["everyone"],
            Self { has_other_users: true, .. } => vec!["users"],
            _ => self.named_with(true),
        }
    }

    /// The exceptions to `everyone` or `users`.
    pub(super) fn excluded(&self) -> Vec<&str> {
        if self.has_guests || self.has_other_users { self.named_with(false) } else { Vec::new() }
    }

    fn named_with(&self, may_read: bool) -> Vec<&str> {
        self.named.iter().filter(|(_, may)| **may == may_read).map(|(ccid, _)| ccid.as_str()).collect()
    }
}

impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.readers()[..] {
            [] => f.write_str("nobody")?,
            ["users"] => f.write_str("every user with a token")?,
            readers => f.write_str(&readers.join(", "))?,
        }
        match &self.excluded()[..] {
            [] => Ok(()),
            excluded => write!(f, " except {}", excluded.join(", ")),
        }
    }
}
