use anyhow::{Context, Result};
use clap::Args;
use precast_store::Source;

use super::{files::Place, transfer::transfer};
use crate::{
    output::terminal,
    settings::{
        storage::Storage,
        values::{FilePlace, Text},
    },
};

/// Copy everything, the server key included, between a data folder and PostgreSQL. Stop the server first.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  precast migrate-store --from /var/lib/precast --to postgres://precast@localhost/precast"
)]
pub(crate) struct MigrateStore {
    /// A data folder or a postgres:// URL. It is left as it is
    #[arg(long, env = "PRECAST_MIGRATE_FROM", hide_env_values = true, value_name = "STORE")]
    from: String,

    /// A new data folder, or the URL of an empty database
    #[arg(long, env = "PRECAST_MIGRATE_TO", hide_env_values = true, value_name = "STORE")]
    to: String,

    /// Where users' files are to be: a folder, or s3://bucket/prefix. From a database to a data folder without --from-files,
    /// it is where they are now [default: files, in the new data folder]
    #[arg(long, env = "PRECAST_FILES", hide_env_values = true, value_name = "PLACE")]
    files: Option<Text<FilePlace>>,

    /// Where users' files are now [default: files, in the old data folder, or else --files]
    #[arg(long, value_name = "PLACE")]
    from_files: Option<Text<FilePlace>>,
}

impl MigrateStore {
    pub(crate) async fn run(self) -> Result<()> {
        // Parsed here, since clap would quote a URL with its password.
        let (from, to): (Storage, Storage) =
            (self.from.parse().context("--from")?, self.to.parse().context("--to")?);
        let [mut files, from_files] =
            [self.files, self.from_files].map(|place| place.map(|Text(FilePlace(location))| location));
        let from_files = from_files
            .or_else(|| from.own_files())
            .or_else(|| if to.own_files().is_some() { files.take() } else { files.clone() });
        let files = files.or_else(|| to.own_files());
        let source = Place { flag: "--from-files", ..Place::new(&from, &from_files) };
        let copied = transfer((source, Source::Stopped), Place::new(&to, &files)).await?;
        copied.conclude(&from)?;
        terminal::note(format_args!("Copied and verified {}. Serve from {to} now.", copied.amount));
        if let Some(files) = files.filter(|files| Some(files) != to.own_files().as_ref()) {
            terminal::note(format_args!("Give the server --files {files}."));
        }
        Ok(())
    }
}
