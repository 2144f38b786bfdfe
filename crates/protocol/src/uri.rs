//! CCURIs (CIP-0 §7). They are never percent-decoded, and only `/` has a meaning inside a key.

use std::{fmt, str::FromStr};

use crate::{
    Address, Ccid, Cdid, Error,
    error::{quote, require},
};

/// A `cckv://` or `ccfs://` URI, as a reader may write it. [`Key`](crate::Key) is the stricter form that a
/// record is stored under.
///
/// ```
/// use precast_protocol::{Resource, Uri};
///
/// let uri: Uri = "cckv://Example.org/communities/1".parse()?;
/// assert_eq!(uri.owner.to_string(), "example.org");
/// assert_eq!(uri.resource, Resource::Record("communities/1".into()));
/// # Ok::<(), precast_protocol::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Uri {
    /// Whose namespace it points into.
    pub owner: Owner,
    /// Where the owner may be found. A hint that is no host name is dropped.
    pub hint: Option<Host>,
    /// What it names there.
    pub resource: Resource,
}

/// The holder of a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// An entity.
    Entity(Ccid),
    /// A server, by its domain.
    Domain(Host),
    /// A server, by its CSID.
    Server(Address),
    /// The entity that DNS names for this alias.
    Alias(Host),
}

/// What a [`Uri`] names inside a namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// The entity or server itself.
    Owner,
    /// The record at this key part.
    Record(String),
    /// One document, by content id.
    Document(Cdid),
    /// One file, by SHA-256 in hex.
    Blob(String),
}

impl Uri {
    /// A URI with no hint.
    pub fn new(owner: Owner, resource: Resource) -> Self {
        Self { owner, hint: None, resource }
    }

    /// The same URI with its hint removed, which is how URIs are compared (CIP-6 §5.1).
    pub fn without_hint(&self) -> Self {
        Self::new(self.owner.clone(), self.resource.clone())
    }

    /// The text of [`Self::without_hint`].
    pub fn to_string_without_hint(&self) -> String {
        match (&self.owner, &self.resource) {
            // Most requests name one such key, and a page of a timeline a hundred.
            (Owner::Entity(ccid), Resource::Record(key)) => ["cckv://", ccid.as_str(), "/", key].concat(),
            _ => self.without_hint().to_string(),
        }
    }
}

impl FromStr for Uri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let Some((scheme @ ("cckv" | "ccfs"), rest)) = text.split_once("://") else {
            return Err(Error::new(format!("{} does not start with cckv:// or ccfs://", quote(text))));
        };
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (owner, hint) = match authority.split_once('@') {
            Some((owner, hint)) if !owner.is_empty() => (owner, hint.parse().ok()),
            _ => (authority, None),
        };
        let resource = match (scheme, path) {
            ("cckv", "") => Resource::Owner,
            ("cckv", key) => Resource::Record(key.to_owned()),
            _ => parse_ccfs_path(path)?,
        };
        Ok(Self { owner: owner.parse()?, hint, resource })
    }
}

fn parse_ccfs_path(path: &str) -> Result<Resource, Error> {
    match path.split_once('/') {
        Some(("concrnt", cdid)) => cdid.parse().map(Resource::Document),
        Some(("blob", hash)) => {
            let is_hash = hash.len() == 64 && hash.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
            require!(is_hash, "a blob is named by 64 lower-case hex digits (CIP-0 §7.1)");
            Ok(Resource::Blob(hash.to_owned()))
        }
        // Older documents name their targets as `ccfs://<owner>/<cdid>`.
        _ => path
            .parse()
            .map(Resource::Document)
            .map_err(|_| Error::new("a ccfs URI ends in /concrnt/<cdid> or /blob/<sha256> (CIP-0 §7.1)")),
    }
}

impl fmt::Display for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let by_key = matches!(self.resource, Resource::Owner | Resource::Record(_));
        write!(f, "{}://{}", if by_key { "cckv" } else { "ccfs" }, self.owner)?;
        if let Some(hint) = &self.hint {
            write!(f, "@{hint}")?;
        }
        match &self.resource {
            Resource::Owner => Ok(()),
            Resource::Record(key) => write!(f, "/{key}"),
            Resource::Document(cdid) => write!(f, "/concrnt/{cdid}"),
            Resource::Blob(hash) => write!(f, "/blob/{hash}"),
        }
    }
}

impl FromStr for Owner {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.strip_prefix('@') {
            Some(alias) => alias.parse().map(Self::Alias),
            None if looks_like("con1", text) => text.parse().map(Self::Entity),
            None if looks_like("ccs1", text) => text.parse().map(Self::Server),
            None => text.parse().map(Self::Domain),
        }
    }
}

fn looks_like(prefix: &str, text: &str) -> bool {
    text.len() == 42
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
        && text[..4].eq_ignore_ascii_case(prefix)
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entity(ccid) => ccid.fmt(f),
            Self::Domain(host) => host.fmt(f),
            Self::Server(address) => f.write_str(&address.csid()),
            Self::Alias(host) => write!(f, "@{host}"),
        }
    }
}

/// A server's domain: a host name in lower case, with a port if it has one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Host(String);

impl Host {
    /// The name with its port, if any.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The name without a port.
    pub fn name(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(name, _)| name)
    }
}

impl FromStr for Host {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, port) = text.split_once(':').unwrap_or((text, "443"));
        let is_label = |label: &str| {
            (1..=63).contains(&label.len()) && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-')
        };
        let is_port = port.len() <= 5 && !port.starts_with('+') && port.parse::<u16>().is_ok();
        // The web app sends CCIDs as hints, and one would pass for a label.
        let is_identifier = looks_like("con1", name) || looks_like("ccs1", name);
        require!(
            name.len() <= 253 && name.split('.').all(is_label) && is_port && !is_identifier,
            "{} is not a host name such as example.org",
            quote(text)
        );
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
