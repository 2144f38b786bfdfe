//! What a commit expects its key to hold (RFC 9110 §13.1.1 and §13.1.2).

use precast_protocol::Cdid;
use precast_store::Entry;

use crate::base::{Error, Result};

/// What a commit expects its key to hold. The default expects nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Precondition {
    /// From `If-Match`.
    pub current: Option<ExpectedVersion>,
    /// From `If-None-Match: *`.
    pub must_be_absent: bool,
}

/// The record that has to be at a key.
#[derive(Clone, Debug, PartialEq)]
pub enum ExpectedVersion {
    /// Any record.
    Any,
    /// One of these.
    OneOf(Vec<Cdid>),
}

impl Precondition {
    pub(super) fn is_given(&self) -> bool {
        self.current.is_some() || self.must_be_absent
    }

    /// Call it after authorisation. The error does not name the current version, since its sender may not read that.
    pub(super) fn check(&self, key: &str, stored: Option<&Entry>) -> Result<()> {
        let problem = match (&self.current, stored) {
            (_, Some(_)) if self.must_be_absent => {
                format!("If-None-Match: there is a record at {key} already")
            }
            (Some(ExpectedVersion::OneOf(versions)), _) if versions.is_empty() => {
                "If-Match: is no CDID, so it matches no version".into()
            }
            (Some(_), None) => format!("If-Match: there is no record at {key}"),
            (Some(ExpectedVersion::OneOf(versions)), Some(stored)) if !versions.contains(&stored.cdid) => {
                format!("If-Match: {key} holds another version; read it again")
            }
            _ => return Ok(()),
        };
        Err(Error::PreconditionFailed(problem))
    }
}
