//! Turns a reader's state into a text that it can hand back, but can neither read nor alter.

use aws_lc_rs::aead::{AES_256_GCM_SIV, Aad, LessSafeKey, Nonce, UnboundKey};
use data_encoding::BASE64URL_NOPAD;
use precast_protocol::SecretKey;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

/// The state may come from hidden records, so its length says little.
const PADDED_TO_BYTES: usize = 64;

pub(crate) struct Sealer(LessSafeKey);

impl Sealer {
    /// Derived from the server key, so that texts outlive a restart and work on every replica.
    pub(crate) fn new(key: &SecretKey) -> Self {
        let secret = Sha256::digest(format!("precast sealed state {}", key.to_hex()));
        Self(LessSafeKey::new(UnboundKey::new(&AES_256_GCM_SIV, &secret).expect("it has 32 bytes")))
    }

    /// The text opens only for the same `purpose`.
    pub(crate) fn seal(&self, purpose: &str, state: &impl Serialize) -> String {
        let mut bytes = postcard::to_stdvec(state).expect("a state has no sequence of unknown length");
        bytes.resize(bytes.len().next_multiple_of(PADDED_TO_BYTES), 0);
        self.0.seal_in_place_append_tag(nonce(), Aad::from(purpose), &mut bytes).expect("it is short");
        BASE64URL_NOPAD.encode(&bytes)
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Option<T> {
        let mut bytes = BASE64URL_NOPAD.decode(text.trim().as_bytes()).ok()?;
        postcard::from_bytes(self.0.open_in_place(nonce(), Aad::from(purpose), &mut bytes).ok()?).ok()
    }
}

/// With GCM-SIV a repeated nonce shows only that two states are equal, which keeps equal answers equal.
fn nonce() -> Nonce {
    Nonce::assume_unique_for_key([0; 12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_opens_only_unchanged_and_for_its_key_and_purpose() {
        let [sealer, other] = [(); 2].map(|()| Sealer::new(&SecretKey::generate()));
        let text = sealer.seal("a", &7_u64);
        assert_eq!(sealer.open("a", &text), Some(7_u64));
        assert_eq!(text.len(), sealer.seal("a", &u64::MAX).len());
        let refused = [
            other.open("a", &text),
            sealer.open("b", &text),
            sealer.open("a", &text[4..]),
            sealer.open("a", ""),
        ];
        assert_eq!(refused, [None::<u64>; 4]);
    }
}
