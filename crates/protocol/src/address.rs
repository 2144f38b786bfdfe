use std::{fmt, str::FromStr};

use bech32::{Bech32, Hrp, primitives::decode::CheckedHrpstring};
use ripemd::Ripemd160;
use sha2::{Digest, Sha256};

use crate::{
    Error,
    error::{quote, require},
};

/// The 20 bytes that name a public key (CIP-0 §5.2). A CCID, CSID or CKID spells them in Bech32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Address([u8; 20]);

impl Address {
    pub(crate) fn of(public_key: &secp256k1::PublicKey) -> Self {
        Self(Ripemd160::digest(Sha256::digest(public_key.serialize())).into())
    }

    /// The address as an entity's identifier, `con1...`.
    pub fn ccid(self) -> Ccid {
        Ccid { text: self.spell("con"), address: self }
    }

    /// The address as a server's identifier, `ccs1...`.
    pub fn csid(self) -> String {
        self.spell("ccs")
    }

    /// The address as a subkey's identifier, `cck1...`.
    pub fn ckid(self) -> String {
        self.spell("cck")
    }

    fn spell(self, prefix: &str) -> String {
        bech32::encode::<Bech32>(Hrp::parse_unchecked(prefix), &self.0).expect("20 bytes fit in Bech32")
    }
}

/// Reads an identifier under any prefix, since only the bytes of a CKID count (CIP-13 §3).
impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = || Error::new(format!("{} is not a Bech32 address; check it for typos", quote(text)));
        require!(!text.contains('…'), "{} is shortened; give all of it", quote(text));
        let checked = CheckedHrpstring::new::<Bech32>(text).map_err(|_| {
            Error::new(format!(
                "{} is not a Bech32 address: its checksum fails; check it for typos",
                quote(text)
            ))
        })?;
        // Spare bits at the end would give one address a second spelling.
        if checked.data_part_ascii_no_checksum().len() != 32 {
            return Err(invalid());
        }
        require!(
            !text.bytes().any(|byte| byte.is_ascii_uppercase()),
            "{} must be written in lower case (CIP-0 §5.2)",
            quote(text)
        );
        checked.byte_iter().collect::<Vec<u8>>().try_into().map(Self).map_err(|_| invalid())
    }
}

/// An entity's identifier, `con1...` (CIP-0 §5.2).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ccid {
    text: String,
    address: Address,
}

impl Ccid {
    /// The identifier as it is written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The address of the entity's master key.
    pub fn address(&self) -> Address {
        self.address
    }
}

impl FromStr for Ccid {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let prefix = text.rsplit_once('1').map_or("", |(prefix, _)| prefix);
        require!(prefix.eq_ignore_ascii_case("con"), "{} is not a CCID, which starts with con1", quote(text));
        Ok(Self { address: text.parse()?, text: text.to_owned() })
    }
}

impl fmt::Display for Ccid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
