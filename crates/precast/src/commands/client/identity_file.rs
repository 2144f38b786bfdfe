//! A key file: one JSON object, with mode 0600.

use std::{io::Write, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use precast_protocol::{SecretKey, SignedDocument, Signer};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::files::{output_file, text_file};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct IdentityFile {
    secret_key: String,
    /// The URI of the Enact Document, if the key is a subkey.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subkey: Option<String>,
    /// Where commands go that name no server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<String>,
    /// Tells servers other than the home server who this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) entity: Option<SignedDocument>,
    /// The old server, while `account move` is unfinished.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) moving_from: Option<String>,
}

impl IdentityFile {
    pub(super) fn new(secret: &SecretKey, subkey: Option<String>) -> Self {
        Self { secret_key: secret.to_hex(), subkey, server: None, entity: None, moving_from: None }
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let unusable = |problem: String| {
            anyhow!(
                "{} is no key file that can be used: {problem}. If it is damaged, `precast identity import` makes \
                 another from your recovery phrase; `precast identity new` makes a new identity",
                path.display()
            )
        };
        // The parser's own message could quote a secret.
        let identity: Self = serde_json::from_str(&text_file::read(path)?).map_err(|error| {
            let expected = if error.is_data() { "the members of a key file" } else { "JSON" };
            unusable(format!("expected {expected} at line {}, column {}", error.line(), error.column()))
        })?;
        identity.signer().map_err(|error| unusable(format!("{error:#}")))?;
        Ok(identity)
    }

    /// The domain that its Entity Document names.
    pub(super) fn home(&self) -> Option<String> {
        Some(self.entity.as_ref()?.parse().ok()?.value["domain"].as_str()?.to_owned())
    }

    pub(super) fn signer(&self) -> Result<Signer> {
        let secret: SecretKey = self.secret_key.parse().context("secretKey")?;
        match &self.subkey {
            Some(uri) => uri.parse().and_then(|key| Signer::subkey(secret, key)).context("subkey"),
            None => Ok(Signer::master(secret)),
        }
    }

    /// Fails early, before a secret is asked for or shown.
    pub(super) fn check_free(path: &Path) -> Result<()> {
        ensure!(
            !path.exists(),
            "{} exists, and a key file is never overwritten; choose another name",
            path.display()
        );
        Ok(())
    }

    pub(super) fn create(&self, path: &Path) -> Result<()> {
        let path = &output_file::destination(path)?;
        let created = self.stage(path).and_then(|file| Ok(file.persist_noclobber(path)?));
        created.map(drop).with_context(|| format!("cannot create {}", path.display()))
    }

    pub(super) fn replace(&self, path: &Path) -> Result<()> {
        let path = &path.canonicalize()?;
        self.stage(path)
            .and_then(|file| Ok(file.persist(path)?))
            .map(drop)
            .with_context(|| format!("cannot update {}", path.display()))
    }

    /// A temporary file has mode 0600 from the start, and takes its name whole or not at all.
    fn stage(&self, path: &Path) -> Result<NamedTempFile> {
        let mut file = output_file::stage(path)?;
        writeln!(file, "{}", serde_json::to_string_pretty(self)?)?;
        file.as_file().sync_all()?;
        Ok(file)
    }
}
