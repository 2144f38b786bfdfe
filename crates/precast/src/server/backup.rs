//! `backup` and `restore`. A backup is a data folder, whichever store it was taken from.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_store::Source;

use super::{migrate::transfer, settings::Location, storage::Storage};
use crate::terminal;

/// Take a verified copy of everything as of one moment, the server key included. The server may be running.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast backup /backups/precast-monday --data /var/lib/precast")]
pub(crate) struct Backup {
    /// A new or empty folder. It gets its content whole or not at all
    folder: PathBuf,

    #[command(flatten)]
    location: Location,
}

/// Bring a backup back, into a new data folder or an empty database.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast restore /backups/precast-monday --data /var/lib/precast")]
pub(crate) struct Restore {
    /// What `precast backup` made. It is left as it is
    folder: PathBuf,

    #[command(flatten)]
    location: Location,
}

impl Backup {
    pub(crate) async fn run(self) -> Result<()> {
        let (source, folder) = (self.location.storage()?, std::path::absolute(&self.folder)?);
        let is_free = !folder.exists() || fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_none());
        ensure!(
            is_free,
            "{} exists, and a backup never replaces anything; choose another name",
            folder.display()
        );

        let beside = folder.parent().context("a backup needs a folder of its own")?;
        let staging = fs::create_dir_all(beside)
            .and_then(|()| tempfile::Builder::new().prefix(".precast-backup-").tempdir_in(beside));
        let staging = staging.with_context(|| format!("cannot write into {}", beside.display()))?;
        let staged = staging.path().join("unfinished");
        let copied = transfer((&source, Source::Live), &Storage::Folder(staged.clone())).await?;
        fs::rename(staged, &folder).with_context(|| format!("cannot make {}", folder.display()))?;
        File::open(beside)?.sync_all()?;
        terminal::note(format_args!(
            "Backed up {copied} entries and notes. {} holds the server key, so keep it private.",
            folder.display()
        ));
        Ok(())
    }
}

impl Restore {
    pub(crate) async fn run(self) -> Result<()> {
        let destination = self.location.storage()?;
        ensure!(precast_store::Lmdb::exists(&self.folder), "{} is no backup", self.folder.display());
        let copied = transfer((&Storage::Folder(self.folder), Source::Stopped), &destination).await?;
        terminal::note(format_args!("Restored {copied} entries and notes into {destination}."));
        Ok(())
    }
}
