//! The key with which the server identifies itself to push services (RFC 8292).

use data_encoding::BASE64URL_NOPAD;
use web_push_native::jwt_simple::algorithms::{ECDSAP256PublicKeyLike, ES256KeyPair};

use super::device::decode_base64;
use crate::{
    base::{Error, Result},
    engine::{Database, Mutation, Plan, SETTINGS, View},
};

/// The private key in base64url, as the Go reference server's configuration has it.
const SETTING: &str = "vapid key";

const KEY_BYTES: usize = 32;

pub(crate) struct Vapid {
    pub(super) key: ES256KeyPair,
    /// The uncompressed point in base64url, which browsers subscribe with.
    pub(crate) public_key: String,
}

impl Vapid {
    /// Makes the key at the first start. Of replicas that start together, the first has its own taken.
    pub(crate) async fn load(database: &Database) -> Result<Self> {
        let fresh = BASE64URL_NOPAD.encode(&ES256KeyPair::generate().to_bytes());
        let text = database.write(KeepOrStore(fresh)).await?.output;
        Self::parse(&text).ok_or_else(|| Error::internal("the stored VAPID key is damaged"))
    }

    fn parse(private_key: &str) -> Option<Self> {
        // Go writes a number without its leading zeros.
        let bytes = decode_base64(private_key)?;
        let key =
            ES256KeyPair::from_bytes(&[vec![0; KEY_BYTES.checked_sub(bytes.len())?], bytes].concat()).ok()?;
        Some(Self {
            public_key: BASE64URL_NOPAD.encode(&key.public_key().public_key().to_bytes_uncompressed()),
            key,
        })
    }
}

/// Another server's key, which its users' browsers are subscribed with.
pub struct VapidKey(String);

impl VapidKey {
    /// Fails unless the two, in base64, are a pair.
    pub fn from_pair(public_key: &str, private_key: &str) -> std::result::Result<Self, &'static str> {
        let vapid = Vapid::parse(private_key).ok_or("the private key is no P-256 key in base64")?;
        if decode_base64(public_key) != decode_base64(&vapid.public_key) {
            return Err("the public key is not that of the private key");
        }
        Ok(Self(BASE64URL_NOPAD.encode(&vapid.key.to_bytes())))
    }

    /// Says whether the store has this key now.
    pub(super) async fn store_unless_there_is_one(&self, database: &Database) -> Result<bool> {
        Ok(database.write(KeepOrStore(self.0.clone())).await?.output == self.0)
    }
}

struct KeepOrStore(String);

impl Mutation for KeepOrStore {
    type Output = String;

    async fn decide(&self, mut view: View<'_>) -> Result<Plan<String>> {
        Ok(match SETTINGS.get(&mut *view.snapshot, SETTING).await? {
            Some(stored) => Plan { output: stored, ..Plan::default() },
            None => Plan { output: self.0.clone(), ..Plan::apply(vec![SETTINGS.put(SETTING, &self.0)]) },
        })
    }
}
