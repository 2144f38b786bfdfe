use std::{fmt, str::FromStr};

use data_encoding::Encoding;

use crate::{Error, Time, error::quote, signature::keccak};

/// CIP-1 §6.1. The alphabet ascends, so texts and bytes sort alike.
const BASE32: Encoding = data_encoding_macro::new_encoding! { symbols: "0123456789abcdefghjkmnpqrstuvwyz", };

/// A document's content id: its time in milliseconds, then ten bytes of its hash (CIP-1 §6.2).
///
/// CDIDs compare as their texts do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cdid([u8; 16]);

impl Cdid {
    /// The CDID of a document's signed text, given its `createdAt`.
    pub fn of(document: &str, created_at: Time) -> Self {
        let mut bytes = [0; 16];
        bytes[..6].copy_from_slice(&created_at.unix_millis().to_be_bytes()[2..]);
        bytes[6..].copy_from_slice(&keccak(document)[..10]);
        Self(bytes)
    }

    /// The hash-based CDID of any text (CIP-1 §6.3), as used for the last segment of a Reference's key.
    pub fn hash_based(text: &str) -> String {
        format!("x{}", BASE32.encode_display(&keccak(text)[..15]))
    }

    /// The document's `createdAt`, cut to milliseconds.
    pub fn created_at(self) -> Time {
        let millis = (u128::from_be_bytes(self.0) >> 80) as i64;
        Time::from_unix_nanos(millis.saturating_mul(1_000_000))
    }

    /// Takes the 16 bytes of a CDID.
    pub const fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(bytes)
    }

    /// The 26 characters of its text.
    pub fn to_ascii(self) -> [u8; 26] {
        let mut text = [0; 26];
        BASE32.encode_mut(&self.0, &mut text);
        text
    }

    /// The 16 bytes of the CDID.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0
    }
}

impl FromStr for Cdid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = BASE32.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| {
            Error::new(format!("{} is not a document's CDID of 26 characters (CIP-1 §6.2)", quote(text)))
        })
    }
}

impl fmt::Display for Cdid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(BASE32.encode_mut_str(&self.0, &mut [0; 26]))
    }
}

impl fmt::Debug for Cdid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cdid({self})")
    }
}
