//! The key with which the server identifies itself to push services (RFC 8292).

use data_encoding::BASE64URL_NOPAD;
use web_push_native::jwt_simple::algorithms::{ECDSAP256PublicKeyLike, ES256KeyPair};

use crate::{
    base::{Error, Result},
    engine::{Database, Mutation, Plan, SETTINGS, View},
};

/// The private key in base64url, as the Go reference server's configuration has it.
const SETTING: &str = "vapid key";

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
        let key = BASE64URL_NOPAD
            .decode(text.as_bytes())
            .ok()
            .and_then(|bytes| ES256KeyPair::from_bytes(&bytes).ok());
        let key = key.ok_or_else(|| Error::internal("the stored VAPID key is damaged"))?;
        Ok(Self {
            public_key: BASE64URL_NOPAD.encode(&key.public_key().public_key().to_bytes_uncompressed()),
            key,
        })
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
