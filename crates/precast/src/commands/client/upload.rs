use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::{Client, File};

use super::connection::Connection;
use crate::{files::output_file, output::print_object};

/// Store a file on the server, and print its URL. Anyone who has that can read it.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast upload heron.jpg")]
pub(crate) struct Upload {
    /// The file. It is stored as it is, with any metadata
    file: PathBuf,

    /// Its media type [default: by its extension]
    #[arg(long = "type", value_name = "TYPE")]
    content_type: Option<String>,
}

impl Upload {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let file = upload(&connection.signed_in_client()?, &self.file, self.content_type.as_deref()).await?;
        print_object(connection.format(), &serde_json::to_value(file)?)
    }
}

pub(super) async fn upload(client: &Client, path: &Path, content_type: Option<&str>) -> Result<File> {
    check_file(path)?;
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!bytes.is_empty(), "{} is empty", path.display());
    ensure!(content_type.is_none_or(|it| it.contains('/')), "--type takes a media type, such as image/jpeg");
    let guessed = mime_guess::from_path(path).first_or_octet_stream();
    Ok(client.upload(content_type.unwrap_or(guessed.as_ref()), bytes.into()).await?)
}

/// What can be found out without reading it, which for a pipe works only once.
pub(super) fn check_file(path: &Path) -> Result<()> {
    let metadata = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!metadata.is_dir(), "{} is a folder", path.display());
    ensure!(!metadata.is_file() || metadata.len() > 0, "{} is empty", path.display());
    ensure!(!output_file::is_key_file(path), "{} is a key file, and an upload is public", path.display());
    Ok(())
}
