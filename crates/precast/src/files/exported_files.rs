//! The folder that has a user's uploads, beside their export.

use std::{
    fmt,
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

/// It is made with its first file.
pub(crate) struct ExportedFiles(PathBuf);

impl ExportedFiles {
    pub(crate) fn beside(export: &Path) -> Self {
        Self(export.with_added_extension("files"))
    }

    pub(crate) fn stage(&self) -> Result<NamedTempFile> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.0);
        made.and_then(|()| NamedTempFile::new_in(&self.0))
            .with_context(|| format!("cannot write into {self}"))
    }

    /// The id comes from a server, and must not choose the place.
    pub(crate) fn keep(&self, file: NamedTempFile, id: &str, mime: &str) -> Result<()> {
        ensure!(
            !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'),
            "{id:?} is no file's id"
        );
        let subtype = mime.split(['/', ';']).nth(1).unwrap_or_default();
        let known = mime_guess::get_mime_extensions_str(mime).unwrap_or_default();
        // A list of several is in alphabetical order, so its first is often a rare one.
        let listed = known.iter().copied().find(|it| *it == subtype || known.len() == 1);
        let extension = precast_http::usual_extension(mime).map(|it| it.trim_start_matches('.')).or(listed);
        file.as_file().sync_all()?;
        Ok(file.persist(self.0.join(id).with_extension(extension.unwrap_or_default())).map(drop)?)
    }
}

impl fmt::Display for ExportedFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}
