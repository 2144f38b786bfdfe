//! The operator's own texts and web app.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use precast_http::Text;

use crate::files::text_file;

/// The default texts, with those replaced that `folder` has a file for.
pub(crate) fn texts(folder: Option<&Path>) -> Result<Vec<Text>> {
    let mut texts = Text::defaults();
    let Some(folder) = folder else { return Ok(texts) };
    let names: Vec<&str> = texts.iter().filter_map(|text| text.file_name).collect();
    ensure!(
        names.iter().any(|name| folder.join(name).exists()),
        "texts: {} has none of {}",
        folder.display(),
        names.join(", ")
    );
    for text in &mut texts {
        let path = folder.join(text.file_name.unwrap_or_default());
        if path.exists() {
            text.content = text_file::read(&path)?;
        }
        if text.is_json {
            precast_protocol::parse_strict_json(&text.content).with_context(|| path.display().to_string())?;
        }
    }
    Ok(texts)
}

pub(crate) fn web_root(folder: &Path, data: Option<&Path>) -> Result<PathBuf> {
    ensure!(
        folder.join("index.html").is_file(),
        "web-root: {} has no index.html; give the built app",
        folder.display()
    );
    if let Some(data) = data {
        ensure!(
            !is_inside(data, folder)?,
            "web-root: {} contains the data folder {}, so anyone could download the server key; keep them apart",
            folder.display(),
            std::path::absolute(data)?.display()
        );
    }
    Ok(folder.to_owned())
}

/// `inner` need not exist yet.
pub(super) fn is_inside(inner: &Path, folder: &Path) -> Result<bool> {
    let nearest = std::path::absolute(inner)?.ancestors().find_map(|above| above.canonicalize().ok());
    Ok(nearest.zip(folder.canonicalize().ok()).is_some_and(|(inner, folder)| inner.starts_with(folder)))
}
