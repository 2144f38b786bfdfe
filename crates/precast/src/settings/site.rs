//! The operator's own texts and web app.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use precast_http::Text;

use crate::files::text_file;

/// The default texts, with those replaced that `folder` has a file for.
pub(crate) fn texts(folder: Option<&Path>) -> Result<Vec<Text>> {
    let mut texts = Text::defaults();
    let Some(folder) = folder else { return Ok(texts) };
    let names: Vec<&str> = texts.iter().map(|text| text.file_name).collect();
    ensure!(
        names.iter().any(|name| folder.join(name).exists()),
        "texts: {} has none of {}",
        folder.display(),
        names.join(", ")
    );
    for text in &mut texts {
        let path = folder.join(text.file_name);
        if path.exists() {
            text.content = text_file::read(&path)?;
        }
        if text.is_json() {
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
    data.map_or(Ok(()), |data| check_not_inside(data, folder))?;
    Ok(folder.to_owned())
}

fn check_not_inside(data: &Path, folder: &Path) -> Result<()> {
    // The data folder may not exist yet.
    let data = std::path::absolute(data)?;
    let nearest_to_data = data.ancestors().find_map(|above| above.canonicalize().ok());
    ensure!(
        !nearest_to_data.zip(folder.canonicalize().ok()).is_some_and(|(data, root)| data.starts_with(root)),
        "web-root: {} contains the data folder {}, so anyone could download the server key; keep them apart",
        folder.display(),
        data.display()
    );
    Ok(())
}
