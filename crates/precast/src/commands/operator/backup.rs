//! `backup` and `restore`. A backup is a data folder, whichever store it was taken from.

use std::{
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_node::{Clock, FileLocation, FolderArchive};
use precast_store::{Lmdb, Source};

use super::{backup_manifest, files::Place, transfer::transfer};
use crate::{
    files::{output_file, temporary_folder::TemporaryFolder},
    output::terminal,
    settings::{Location, storage::Storage, values::FilePlace},
};

/// Take a verified copy of everything as of one moment, with the server key and users' files. The server may be running.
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
    /// What `precast backup` made, or a scheduled backup's s3:// URL. It is left as it is
    folder: PathBuf,

    #[command(flatten)]
    location: Location,
}

impl Backup {
    pub(crate) async fn run(self) -> Result<()> {
        let ((source, files), folder) =
            (self.location.storage_with_files()?, output_file::destination(&self.folder)?);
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
        let (staged, taken_at) = (staging.path().join("unfinished"), Clock::system().now());
        let copy = Storage::Folder(staged.clone());
        let copied =
            transfer((Place::new(&source, &files), Source::Live), Place::new(&copy, &copy.own_files()))
                .await?;
        backup_manifest::write(&staged, taken_at, copied.checksum.clone())?;
        fs::rename(staged, &folder).with_context(|| format!("cannot make {}", folder.display()))?;
        File::open(beside)?.sync_all()?;
        terminal::note(format_args!(
            "Backed up {}. {} holds the server key, so keep it private.",
            copied.amount,
            folder.display()
        ));
        copied.conclude(&source)
    }
}

impl Restore {
    pub(crate) async fn run(mut self) -> Result<()> {
        let Some(Ok(FilePlace(bucket @ FileLocation::Bucket { .. }))) = self.folder.to_str().map(str::parse)
        else {
            return self.restore_folder().await;
        };
        let download = TemporaryFolder::new().context("cannot write into TMPDIR")?;
        FolderArchive::open(&bucket)?
            .download(download.path())
            .await
            .with_context(|| format!("cannot download {bucket}"))?;
        ensure!(
            download.path().join(backup_manifest::FILE).exists(),
            "{bucket} is no whole backup: it has no {}",
            backup_manifest::FILE
        );
        self.folder = download.path().into();
        self.restore_folder().await
    }

    async fn restore_folder(self) -> Result<()> {
        let (destination, files) = self.location.storage_with_files()?;
        ensure!(
            Lmdb::exists(&self.folder),
            "{} is no backup: it has no {}",
            self.folder.display(),
            Lmdb::FILE
        );
        let source = Storage::Folder(self.folder);
        let copied = transfer(
            (Place::new(&source, &source.own_files()), Source::Stopped),
            Place::new(&destination, &files),
        )
        .await?;
        if copied.taken_at.is_none() {
            terminal::warn(format_args!(
                "{source} has no {} that applies, so its files were not compared with one",
                backup_manifest::FILE
            ));
        }

        let moment = match (&copied.taken_at, copied.last_commit_at) {
            (Some(taken_at), _) => format!("The backup was taken at {taken_at}"),
            (None, Some(last_commit_at)) => format!("The backup's last commit is of {last_commit_at}"),
            (None, None) => "The backup has no commits".into(),
        };
        terminal::note(format_args!("Restored {} into {destination}.", copied.amount));
        terminal::note(format_args!(
            "{moment}. Later deletes and revocations are undone, as are later policies, blocks and take-downs: ask users and moderators to repeat them."
        ));
        // Damage can be why this fails, so that is reported first.
        let expired = match &copied.node {
            Some(node) => node.stored_settings().mark_restored().await,
            None => Ok(()),
        };
        copied.conclude(&source)?;
        expired.context("clients that follow changes could not be told of the restore")
    }
}
