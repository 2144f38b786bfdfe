//! The settings of scheduled backups.

use std::{ffi::OsString, time::Duration};

use anyhow::{Result, ensure};
use precast_node::FileLocation;

use super::{
    server::Settings,
    site,
    storage::Storage,
    values::{FilePlace, Text},
};

const DEFAULT_INTERVAL: Duration = Duration::from_hours(24);
const DEFAULT_KEPT: usize = 7;

#[derive(Clone)]
pub(crate) struct BackupSettings {
    pub(crate) place: FileLocation,
    pub(crate) interval: Duration,
    pub(crate) kept: usize,
    /// The variables with which `precast backup` finds this server's store and files. A password stays off its command line.
    pub(crate) source: Vec<(&'static str, OsString)>,
}

/// `None` if none are scheduled.
pub(crate) fn backups(settings: &Settings, storage: &Storage) -> Result<Option<BackupSettings>> {
    let Some(Text(FilePlace(place))) = settings.backup_to.clone().filter(|_| !settings.is_demo()) else {
        let is_half_given = settings.backup_every.is_some() || settings.backup_keep.is_some();
        ensure!(!is_half_given || settings.is_demo(), "backup-every and backup-keep need backup-to");
        return Ok(None);
    };
    let interval = settings.backup_every.as_ref().map_or(DEFAULT_INTERVAL, |Text(interval)| **interval);
    ensure!(interval >= Duration::from_secs(1), "backup-every: give a second at least, such as 6h or 1day");
    if let (FileLocation::Folder(folder), Some(root)) = (&place, &settings.web_root) {
        ensure!(
            !site::is_inside(folder, root)?,
            "backup-to: it is inside web-root, where anyone could download it"
        );
    }
    let files = settings.file_location(storage);
    ensure!(Some(&place) != files.as_ref(), "backup-to: give another place than that of `files`");

    let mut source = vec![match storage {
        Storage::Folder(folder) => ("PRECAST_DATA", folder.into()),
        Storage::Database(_) => ("PRECAST_DATABASE", settings.database.clone().unwrap_or_default().into()),
    }];
    source.extend(files.map(|files| ("PRECAST_FILES", files.to_string().into())));
    let kept = settings.backup_keep.map_or(DEFAULT_KEPT, |kept| kept.get() as usize);
    Ok(Some(BackupSettings { place, interval, kept, source }))
}
