//! The keys that records are stored under, and the hierarchy that `/` makes of them (CIP-0 §7.2).

use std::{fmt, str::FromStr};

use crate::{
    Cdid, Error, Owner, Resource, Uri,
    error::{quote, require},
};

/// What every key starts with.
pub const SCHEME: &str = "cckv://";

/// CIP-0 §7.2. Scheme and owner do not count.
const MAX_KEY_BYTES: usize = 1024;

/// Each level costs an index entry and a policy layer. The official client goes six deep.
const MAX_SEGMENTS: usize = 64;

/// The whole cckv URI of a record, in the one spelling that a signed document may use: with a key part, and
/// with neither alias nor hint (CIP-3 §3.1).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(String);

impl Key {
    /// The whole URI.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The owner part.
    pub fn owner(&self) -> &str {
        owner(&self.0)
    }

    /// Where a Reference to `href` goes when this key is its destination (CIP-7 §4.1).
    ///
    /// Fails if that would be longer or deeper than a key may be.
    pub fn reference_key(&self, href: &str) -> Result<Self, Error> {
        format!("{self}/{}", Cdid::hash_based(href)).parse()
    }
}

impl FromStr for Key {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let Resource::Record(path) = parse_signed_uri(text)?.resource else {
            return Err(Error::new(format!("{} is not of the form cckv://<owner>/<key>", quote(text))));
        };
        let bytes = path.len();
        require!(bytes <= MAX_KEY_BYTES, "the key has {bytes} bytes, and the most is {MAX_KEY_BYTES}");
        require!(!path.contains('*'), "a key may not contain *, which marks a range (CIP-0 §7.2)");
        require!(!path.split('/').any(str::is_empty), "the key has an empty segment; remove the extra /");
        let segments = path.split('/').count();
        require!(segments <= MAX_SEGMENTS, "the key has {segments} segments, and the most is {MAX_SEGMENTS}");
        Ok(Self(text.to_owned()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Reads the target of a signed document, whose owner has to be written in its one plain form (CIP-3 §3.1).
pub fn parse_signed_uri(text: &str) -> Result<Uri, Error> {
    let uri: Uri = text.parse()?;
    let written = owner(text);
    require!(!written.contains('@'), "the owner may be neither an alias nor carry a hint (CIP-3 §3.1)");
    if let Owner::Domain(domain) = &uri.owner {
        require!(domain.as_str() == written, "write the owner {} in lower case", quote(written));
    }
    Ok(uri)
}

/// What stands between `://` and the next `/`.
pub fn owner(uri: &str) -> &str {
    let rest = uri.get(SCHEME.len()..).unwrap_or_default();
    memchr::memchr(b'/', rest.as_bytes()).map_or(rest, |slash| &rest[..slash])
}

/// The URI one level up, which for a top-level key is the bare `cckv://<owner>`. That has no parent.
pub fn parent(uri: &str) -> Option<&str> {
    memchr::memrchr(b'/', uri.as_bytes()).filter(|&slash| slash >= SCHEME.len()).map(|slash| &uri[..slash])
}

/// The keys above `uri`, outermost first.
///
/// ```
/// let above: Vec<_> = precast_protocol::key::ancestors("cckv://example.org/a/b/c").collect();
/// assert_eq!(above, ["cckv://example.org/a", "cckv://example.org/a/b"]);
/// ```
pub fn ancestors(uri: &str) -> impl Iterator<Item = &str> {
    // The first three slashes are the scheme's two and the one after the owner.
    memchr::memchr_iter(b'/', uri.as_bytes()).skip(3).map(|slash| &uri[..slash])
}
