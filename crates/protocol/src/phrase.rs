use std::{fmt, str::FromStr};

use bip32::ExtendedPrivateKey;
use bip39::Mnemonic;

use crate::{Error, SecretKey, signature::random};

/// CIP-0 §5.1.
const DERIVATION_PATH: &str = "m/44'/118'/0'/0/0";

/// A BIP-39 recovery phrase, which gives the same master key as in the official client.
///
/// It parses from English or Japanese words, in any case and with any white space between them. Neither
/// `Debug` nor an error shows a word.
///
/// ```
/// use precast_protocol::{Language, Phrase};
///
/// let phrase = Phrase::generate();
/// let typed: Phrase = phrase.words(Language::Japanese).parse()?;
/// assert_eq!(typed.secret_key().address(), phrase.secret_key().address());
/// # Ok::<(), precast_protocol::Error>(())
/// ```
#[derive(Clone)]
pub struct Phrase {
    entropy: Vec<u8>,
}

/// The word list that a [`Phrase`] is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Language {
    /// English.
    English,
    /// Japanese.
    Japanese,
}

impl Phrase {
    /// Makes a new phrase of twelve words.
    ///
    /// # Panics
    ///
    /// If the operating system cannot supply random bytes.
    pub fn generate() -> Self {
        Self { entropy: random::<16>().into() }
    }

    /// The words, separated by spaces.
    pub fn words(&self, language: Language) -> String {
        self.mnemonic(language).words().collect::<Vec<_>>().join(" ")
    }

    /// The master key. As in the official client, the seed always comes from the English words.
    pub fn secret_key(&self) -> SecretKey {
        let seed = self.mnemonic(Language::English).to_seed("");
        let derived = DERIVATION_PATH
            .parse()
            .and_then(|path| ExtendedPrivateKey::<secp256k1::SecretKey>::derive_from_path(&seed, &path));
        derived
            .ok()
            .and_then(|key| SecretKey::from_bytes(key.to_bytes()).ok())
            .expect("one seed in 2^127 gives no key")
    }

    fn mnemonic(&self, language: Language) -> Mnemonic {
        let list = match language {
            Language::English => bip39::Language::English,
            Language::Japanese => bip39::Language::Japanese,
        };
        Mnemonic::from_entropy_in(list, &self.entropy).expect("the entropy has a length that BIP-39 allows")
    }
}

impl FromStr for Phrase {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mnemonic = Mnemonic::parse(text.to_lowercase()).map_err(|error| {
            Error::new(match error {
                bip39::Error::UnknownWord(index) => {
                    format!("word {} of the phrase is in no word list", index + 1)
                }
                bip39::Error::BadWordCount(count) => {
                    format!("a phrase has 12, 15, 18, 21 or 24 words, and this has {count}")
                }
                _ => "the phrase fails its checksum; a word is wrong or out of order".into(),
            })
        })?;
        Ok(Self { entropy: mnemonic.to_entropy() })
    }
}

impl fmt::Debug for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Phrase").finish_non_exhaustive()
    }
}
