//! The tie-break of a `Link` header.
//!
//! Paging through rows of one time needs the CDID of the row that the next page starts with. That row may be
//! hidden, and its CDID would let a stranger test guesses at its text, so the CDID is encrypted. It is exactly
//! one AES block. A forged cursor decrypts to some random tie-break, which is harmless.

use std::{fmt, str::FromStr};

use aes::{
    Aes256,
    cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit},
};
use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use precast_protocol::{Cdid, SecretKey};
use sha2::{Digest, Sha256};

/// An opaque place among rows that have the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor([u8; 16]);

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = HEX.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("must be copied unchanged from a Link header")
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HEX.encode_display(&self.0).fmt(f)
    }
}

#[derive(Clone)]
pub(crate) struct CursorCipher(Aes256);

impl CursorCipher {
    /// Derived from the server key, so that cursors outlive a restart and work on every replica.
    pub(crate) fn new(key: &SecretKey) -> Self {
        Self(Aes256::new(&Sha256::digest(format!("precast cursor {}", key.to_hex()))))
    }

    pub(crate) fn seal(&self, cdid: Cdid) -> Cursor {
        let mut block = cdid.to_bytes().into();
        self.0.encrypt_block(&mut block);
        Cursor(block.into())
    }

    pub(crate) fn open(&self, cursor: Cursor) -> Cdid {
        let mut block = cursor.0.into();
        self.0.decrypt_block(&mut block);
        Cdid::from_bytes(block.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cursor_hides_its_cdid_and_gives_it_back_under_the_same_key() {
        let (key, cdid) = (SecretKey::generate(), Cdid::from_bytes([7; 16]));
        let cursor = CursorCipher::new(&key).seal(cdid);
        assert_ne!(cursor.0, cdid.to_bytes());
        assert_eq!(CursorCipher::new(&key).open(cursor.to_string().parse().unwrap()), cdid);
        assert!("07".parse::<Cursor>().is_err());
    }
}
