//! A URI as the store is asked for it.

use std::borrow::Cow;

use precast_protocol::{Cdid, Owner, Resource, Uri, key};
use precast_store::{Entry, Name, Role};

pub(super) struct StoredUri<'a> {
    /// With no hint.
    uri: Cow<'a, str>,
    kind: Kind,
}

enum Kind {
    Entity,
    Document(Cdid),
    Record,
}

impl<'a> StoredUri<'a> {
    pub(super) fn of(uri: &Uri) -> Self {
        let kind = match (&uri.owner, &uri.resource) {
            (Owner::Entity(_), Resource::Owner) => Kind::Entity,
            (_, Resource::Document(cdid)) => Kind::Document(*cdid),
            _ => Kind::Record,
        };
        Self { uri: uri.to_string_without_hint().into(), kind }
    }

    /// `None` if it is no URI.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        // Nearly every href is a user's key as it is stored. With a wrong checksum it finds nothing, so that is not checked.
        let (owner, path) =
            text.strip_prefix(key::SCHEME).and_then(|rest| rest.split_once('/')).unwrap_or_default();
        let is_ccid =
            owner.starts_with("con1") && owner.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'));
        if is_ccid && !path.is_empty() {
            return Some(Self { uri: text.into(), kind: Kind::Record });
        }
        text.parse().ok().as_ref().map(Self::of)
    }

    pub(super) fn name(&self) -> Name<'_> {
        match self.kind {
            Kind::Entity => Name::Entity(key::owner(&self.uri)),
            Kind::Document(cdid) => Name::Cdid(cdid),
            Kind::Record => Name::Record(&self.uri),
        }
    }

    /// What the store has under its name, if the URI really resolves to that.
    pub(super) fn accept(&self, entry: Option<Entry>) -> Option<Entry> {
        entry.filter(|it| {
            it.is_held() && it.owner() == key::owner(&self.uri) && !matches!(it.role, Role::Delete { .. })
        })
    }
}
