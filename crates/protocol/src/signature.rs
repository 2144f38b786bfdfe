//! Recoverable ECDSA on secp256k1 over Keccak-256 (CIP-0 §8.2).

use std::{fmt, str::FromStr};

use data_encoding::HEXLOWER_PERMISSIVE as HEX;
use secp256k1::{
    Message,
    ecdsa::{RecoverableSignature, RecoveryId},
};
use sha3::{Digest, Keccak256};

use crate::{Address, Error};

/// The private half of an entity's, a subkey's or a server's key pair.
///
/// It parses from 64 hex digits. `Debug` shows only the address.
#[derive(Clone)]
pub struct SecretKey {
    secret: secp256k1::SecretKey,
    address: Address,
}

impl SecretKey {
    /// Makes a new key.
    ///
    /// # Panics
    ///
    /// If the operating system cannot supply random bytes.
    pub fn generate() -> Self {
        Self::from_bytes(random()).expect("all but one in 2^128 strings of 32 bytes are a key")
    }

    /// Takes a key's 32 bytes, failing for zero and for numbers beyond the curve's order.
    pub fn from_bytes(bytes: [u8; 32]) -> Result<Self, Error> {
        let secret = secp256k1::SecretKey::from_secret_bytes(bytes)
            .map_err(|_| Error::new("the number is out of range for a secp256k1 private key"))?;
        Ok(Self { address: Address::of(&secret.public_key()), secret })
    }

    /// The secret as 64 hex digits, for a key file.
    pub fn to_hex(&self) -> String {
        HEX.encode(&self.secret.to_secret_bytes())
    }

    /// The address of the public half.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Signs as `r‖s‖v`.
    pub(crate) fn sign(&self, text: &str) -> Vec<u8> {
        let message = Message::from_digest(keccak(text));
        let (id, r_and_s) =
            RecoverableSignature::sign_ecdsa_recoverable(message, &self.secret).serialize_compact();
        [&r_and_s[..], &[id.to_u8()]].concat()
    }
}

impl FromStr for SecretKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let bytes = HEX.decode(text.as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        Self::from_bytes(bytes.ok_or_else(|| Error::new("a private key is 64 hex digits"))?)
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretKey(for {})", self.address.ccid())
    }
}

/// The address of the key that made `signature` over `text`.
pub(crate) fn recover(text: &str, signature: &[u8]) -> Result<Address, Error> {
    let (r_and_s, id) = match signature {
        [r_and_s @ .., 0 | 27] if r_and_s.len() == 64 => (r_and_s, RecoveryId::Zero),
        [r_and_s @ .., 1 | 28] if r_and_s.len() == 64 => (r_and_s, RecoveryId::One),
        _ => return Err(Error::new("a signature is 65 bytes, the last being 0 or 1 (CIP-0 §8.2)")),
    };
    RecoverableSignature::from_compact(r_and_s, id)
        .and_then(|signature| signature.recover(Message::from_digest(keccak(text))))
        .map(|public_key| Address::of(&public_key))
        .map_err(|_| Error::new("no key can have made this signature"))
}

pub(crate) fn keccak(text: &str) -> [u8; 32] {
    Keccak256::digest(text).into()
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system supplies random bytes");
    bytes
}
