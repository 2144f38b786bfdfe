//! The members of a Document (CIP-1 §4 and §5), checked as far as can be done without a server.

use std::{collections::HashSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    Ccid, Cdid, Error, Key, Time, Uri,
    error::{quote, require},
    key::{self, parse_signed_uri},
    parse_strict_json,
};

/// The schemas that the protocol itself gives a meaning.
pub mod schema {
    /// An Entity Document (CIP-0 §8.1).
    pub const ENTITY: &str = "https://schema.concrnt.net/entity.json";
    /// A Reference (CIP-6).
    pub const REFERENCE: &str = "https://schema.concrnt.net/reference.json";
    /// An Enact Document (CIP-13 §3).
    pub const SUBKEY: &str = "https://schema.concrnt.net/subkey.json";
    /// A Revoked Subkey Document (CIP-13 §4).
    pub const REVOKED_SUBKEY: &str = "https://schema.concrnt.net/revoked-subkey.json";
    /// What the official client puts on a delete.
    pub const DELETE: &str = "https://schema.concrnt.net/delete.json";
}

/// CIP-1 §4.1.
const MAX_DOCUMENT_BYTES: usize = 32_768;
/// A schema is a URL, and is indexed.
const MAX_SCHEMA_BYTES: usize = 1024;
/// CIP-9 §3.
const MAX_VARIANT_BYTES: usize = 512;
/// A bridge sends 400.
const MAX_DESTINATIONS: usize = 1024;

const MEMBERS: [&str; 11] = [
    "kind",
    "key",
    "value",
    "author",
    "schema",
    "createdAt",
    "onUpdate",
    "distributes",
    "associate",
    "associationVariant",
    "policy",
];

/// What a document does (CIP-1 §5.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Kind {
    /// Declares a home server (CIP-0).
    Entity,
    /// Stores a value under a key (CIP-1).
    Record,
    /// Attaches something to another document (CIP-9).
    Association,
    /// Removes documents (CIP-4).
    Delete,
    /// Acknowledges another entity (CIP-10).
    Ack,
    /// Withdraws an ack.
    Unack,
    /// The copy of an ack that the other party holds.
    Acked,
    /// The copy of an unack that the other party holds.
    Unacked,
}

impl FromStr for Kind {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::deserialize(Value::from(text))
            .map_err(|_| Error::new(format!("{} is not a kind of CIP-1 §5.1, such as record", quote(text))))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A parsed Document. Parsing says nothing about who signed it: see
/// [`SignedDocument`](crate::SignedDocument), which also keeps the signed text.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Document {
    /// The content id of the signed text.
    pub cdid: Cdid,
    /// What the document does.
    pub kind: Kind,
    /// Where it is stored. Records have one, and no other kind does.
    pub key: Option<Key>,
    /// The URL that describes `value`; empty if there is none.
    pub schema: String,
    /// The payload.
    pub value: Value,
    /// Who made it.
    pub author: Ccid,
    /// When it was made, by the author's word.
    pub created_at: Time,
    /// Whether it stays readable by its ccfs URI once a newer document takes its key (CIP-1 §5.7).
    pub retain: bool,
    /// The timelines it should appear in, each once (CIP-7).
    pub distributes: Vec<Key>,
    /// The entries of `distributes` that are no keys. Only [`SignedDocument::parse`](crate::SignedDocument::parse) lets any pass.
    pub malformed_distributes: Vec<String>,
    /// What an association or ack is about (CIP-9, CIP-10).
    pub associate: Option<String>,
    /// An association's variant; empty if there is none.
    pub variant: String,
    /// The `policy` member (CIP-12 §5.1).
    pub policy: Option<Value>,
}

impl Document {
    /// Whether this is a Reference (CIP-6).
    pub fn is_reference(&self) -> bool {
        self.kind == Kind::Record && self.schema == schema::REFERENCE
    }

    /// What a Reference points at.
    pub fn href(&self) -> Option<&str> {
        self.value.get("href").and_then(Value::as_str).filter(|_| self.is_reference())
    }

    /// The namespace that holds the document, and so the owner in its ccfs URI (CIP-3 §3.1).
    pub fn owner(&self) -> &str {
        let target = match self.kind {
            Kind::Record => self.key.as_ref().map(Key::as_str),
            Kind::Association | Kind::Acked | Kind::Unacked => self.associate.as_deref(),
            Kind::Delete => self.value.as_str(),
            Kind::Entity | Kind::Ack | Kind::Unack => None,
        };
        target.map_or(self.author.as_str(), key::owner)
    }

    /// The URI that names this very document.
    pub fn ccfs(&self) -> String {
        format!("ccfs://{}/concrnt/{}", self.owner(), self.cdid)
    }

    /// Whether `uri` names this document (CIP-6 §5.1 step 6). A valid proof alone would let any other
    /// document stand in for the one that was asked for.
    pub fn is_named_by(&self, uri: &Uri) -> bool {
        let uri = uri.without_hint().to_string();
        uri == self.ccfs()
            || self.key.as_ref().is_some_and(|key| key.as_str() == uri)
            || (self.kind == Kind::Entity && uri == format!("cckv://{}", self.author))
    }
}

impl FromStr for Document {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let document = Self::parse_stored(text)?;
        document.check_distributes().map(|()| document)
    }
}

impl Document {
    /// Fails if an entry of `distributes` is no key.
    pub fn check_distributes(&self) -> Result<(), Error> {
        let checked = self.malformed_distributes.iter().try_for_each(|uri| uri.parse::<Key>().map(drop));
        checked.map_err(|error| error.within("distributes"))
    }

    /// The Go reference server stores any text in `distributes`, so a document with such an entry has to be readable.
    pub(crate) fn parse_stored(text: &str) -> Result<Self, Error> {
        let mut members = Members::parse(text).map_err(|error| error.within("document"))?;
        let kind: Kind = members.required("kind")?;
        let created_at: Time = members.required("createdAt")?;
        let key = match kind {
            Kind::Record => Some(members.required("key")?),
            // The official client gives an entity the key `cckv://<ccid>` when it sets an alias.
            Kind::Entity => None,
            _ => {
                require!(members.text("key")?.is_empty(), "key: a document of kind {kind} has none");
                None
            }
        };
        let retain = match members.text("onUpdate")?.as_str() {
            "retain" => true,
            "forget" | "" => false,
            other => return Err(Error::new(format!("onUpdate: {} is not forget or retain", quote(other)))),
        };
        let associate = Some(members.text("associate")?).filter(|uri| !uri.is_empty());
        if let Some(uri) = &associate {
            parse_signed_uri(uri).map_err(|error| error.within("associate"))?;
        }
        let (distributes, malformed_distributes) =
            members.destinations().map_err(|error| error.within("distributes"))?;
        Ok(Self {
            cdid: Cdid::of(text, created_at),
            kind,
            key,
            schema: members.short_text("schema", MAX_SCHEMA_BYTES)?,
            value: members.0.remove("value").ok_or_else(|| Error::new("value: missing; it may be null"))?,
            author: members.required("author")?,
            created_at,
            retain,
            distributes,
            malformed_distributes,
            associate,
            variant: members.short_text("associationVariant", MAX_VARIANT_BYTES)?,
            policy: members.take("policy"),
        })
    }
}

struct Members(Map<String, Value>);

impl Members {
    fn parse(text: &str) -> Result<Self, Error> {
        let bytes = text.len();
        require!(bytes <= MAX_DOCUMENT_BYTES, "{bytes} bytes, and the most is {MAX_DOCUMENT_BYTES}");
        let Value::Object(members) = parse_strict_json(text)? else {
            return Err(Error::new("must be a JSON object"));
        };
        // Go matches member names in any case, so its servers would read `Key` where we read nothing.
        for name in members.keys().filter(|name| !MEMBERS.contains(&name.as_str())) {
            if let Some(known) = MEMBERS.iter().find(|known| known.to_uppercase() == name.to_uppercase()) {
                return Err(Error::new(format!("the member {} must be spelled {known:?}", quote(name))));
            }
        }
        Ok(Self(members))
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name).filter(|value| !value.is_null())
    }

    /// Go writes `""` for a string that is absent, so the two are one.
    fn text(&mut self, name: &str) -> Result<String, Error> {
        match self.take(name) {
            None => Ok(String::new()),
            Some(Value::String(text)) => Ok(text),
            Some(_) => Err(Error::new("must be a string").within(name)),
        }
    }

    fn short_text(&mut self, name: &str, max_bytes: usize) -> Result<String, Error> {
        let text = self.text(name)?;
        require!(text.len() <= max_bytes, "{name}: {} bytes, and the most is {max_bytes}", text.len());
        Ok(text)
    }

    fn required<T: FromStr<Err = Error>>(&mut self, name: &str) -> Result<T, Error> {
        let text = self.text(name)?;
        require!(!text.is_empty(), "{name}: missing");
        text.parse().map_err(|error: Error| error.within(name))
    }

    /// The keys, and the entries that are malformed.
    fn destinations(&mut self) -> Result<(Vec<Key>, Vec<String>), Error> {
        let Some(list) = self.take("distributes") else { return Ok(Default::default()) };
        let uris: Vec<Option<String>> =
            serde_json::from_value(list).map_err(|_| Error::new("must be an array of cckv URIs"))?;
        require!(
            uris.len() <= MAX_DESTINATIONS,
            "{} entries, and the most is {MAX_DESTINATIONS}",
            uris.len()
        );
        let (mut keys, mut malformed, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for uri in uris.iter().map(|uri| uri.as_deref().unwrap_or_default()) {
            let uri = uri.strip_suffix('/').unwrap_or(uri);
            let key = uri.parse::<Key>().ok().or_else(|| {
                malformed.push(uri.to_owned());
                // With a hint or in capitals it still names a timeline, whose policy may protect the document.
                uri.trim().parse::<Uri>().ok()?.without_hint().to_string().parse().ok()
            });
            keys.extend(key.filter(|key| seen.insert(key.clone())));
        }
        Ok((keys, malformed))
    }
}
