//! Bearer tokens (CIP-2 §4): JWTs with the algorithm `CONCRNT`, whose times are strings.

use std::str::FromStr;

use data_encoding::{BASE64URL_NOPAD as BASE64, HEXLOWER};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{
    Address, Error, Key, SecretKey, Time,
    error::require,
    signature::{random, recover},
};

/// The official client's tokens are about 600 bytes; the longest key would make one of 2,500.
const MAX_TOKEN_BYTES: usize = 4096;

/// What a token says.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Claims {
    /// The domain or CSID of the server that the token is for.
    #[serde(rename = "aud")]
    pub audience: String,
    /// Who speaks: a CCID, `cckv://<ccid>@<home server>`, or a server's own CSID.
    #[serde(rename = "iss")]
    pub issuer: String,
    /// [`Claims::USER`], or the type of a service account (CIP-2 §6).
    #[serde(rename = "sub")]
    pub subject: String,
    /// A unique id.
    #[serde(rename = "jti", default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// When it was signed, to the second.
    #[serde(rename = "iat", default, with = "seconds", skip_serializing_if = "Option::is_none")]
    pub issued_at: Option<Time>,
    /// When it ends, to the second.
    #[serde(rename = "exp", default, with = "seconds", skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Time>,
}

impl Claims {
    /// The subject of a user's token.
    pub const USER: &str = "concrnt";

    /// Claims with a random id.
    pub fn new(issuer: &str, subject: &str, audience: &str, expires_at: Time) -> Self {
        Self {
            audience: audience.to_owned(),
            issuer: issuer.to_owned(),
            subject: subject.to_owned(),
            id: Some(HEXLOWER.encode(&random::<16>())),
            issued_at: None,
            expires_at: Some(expires_at),
        }
    }
}

/// A well-formed token, and the key that signed it. Whether that key may speak for the issuer, and whether
/// the claims hold, is for a server to check (CIP-2 §5.2).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Token {
    /// What it says.
    pub claims: Claims,
    /// The `kid` header: the URI of the signing subkey's Enact Document.
    pub key: Option<String>,
    /// The address recovered from the signature.
    pub signer: Address,
}

#[derive(Serialize, Deserialize)]
struct Header {
    alg: String,
    typ: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kid: Option<String>,
}

impl FromStr for Token {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        require!(text.len() <= MAX_TOKEN_BYTES, "a token has at most {MAX_TOKEN_BYTES} bytes");
        let [header, claims, signature] = text.split('.').collect::<Vec<_>>()[..] else {
            return Err(Error::new("a token is three base64url parts joined by dots"));
        };
        let signed = &text[..header.len() + 1 + claims.len()];
        let header: Header = decode_json(header).map_err(|error| error.within("token header"))?;
        require!(header.alg == "CONCRNT" && header.typ == "JWT", "a token has alg CONCRNT and typ JWT");
        Ok(Self {
            claims: decode_json(claims).map_err(|error| error.within("token claims"))?,
            key: header.kid.filter(|key| !key.is_empty()),
            signer: recover(signed, &decode(signature)?)?,
        })
    }
}

pub(crate) fn sign(claims: &Claims, subkey: Option<&Key>, secret: &SecretKey) -> String {
    let header = Header { alg: "CONCRNT".into(), typ: "JWT".into(), kid: subkey.map(Key::to_string) };
    let signed = format!("{}.{}", encode_json(&header), encode_json(claims));
    format!("{signed}.{}", BASE64.encode(&secret.sign(&signed)))
}

fn encode_json(part: &impl Serialize) -> String {
    BASE64.encode(&serde_json::to_vec(part).expect("token parts hold only strings"))
}

fn decode(part: &str) -> Result<Vec<u8>, Error> {
    BASE64.decode(part.as_bytes()).map_err(|_| Error::new("not base64url without padding"))
}

fn decode_json<T: DeserializeOwned>(part: &str) -> Result<T, Error> {
    serde_json::from_slice(&decode(part)?).map_err(|error| Error::new(error.to_string()))
}

mod seconds {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use crate::Time;

    pub(super) fn serialize<S: Serializer>(time: &Option<Time>, writer: S) -> Result<S::Ok, S::Error> {
        time.map(|time| time.unix_seconds().to_string()).serialize(writer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(parser: D) -> Result<Option<Time>, D::Error> {
        let text = Option::<String>::deserialize(parser)?;
        let seconds = text.map(|text| text.parse::<i64>()).transpose().map_err(D::Error::custom)?;
        Ok(seconds.map(|seconds| Time::from_unix_nanos(seconds.saturating_mul(1_000_000_000))))
    }
}
