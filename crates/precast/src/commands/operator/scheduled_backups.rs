//! Makes backups while the server runs, and removes old ones.
//!
//! Each is `precast backup` in a process of its own, since a process can open a data folder only once, and the copy takes
//! much memory. It gets its final name only after it has passed its checks, and only then are older ones removed.

use std::{
    fs,
    path::{Path, PathBuf},
    pin::pin,
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use precast_node::{Administration, Clock, FileLocation, FolderArchive, Node};
use tokio::{process::Command, time::sleep};

use super::backup_manifest::FILE as MANIFEST;
use crate::{files::temporary_folder::TemporaryFolder, settings::backups::BackupSettings};

const POLL_INTERVAL: Duration = Duration::from_secs(10);
const CLAIM_EXTENDED_EVERY: Duration = Duration::from_mins(1);
const NAME_PREFIX: &str = "precast-";
/// The latest copy that failed its checks. It may be all that is left, so it is kept until a good one has been made.
const DAMAGED: &str = "precast-damaged";

pub(super) fn start(node: &Node, settings: BackupSettings) -> Result<()> {
    // Asked now, since after an upgrade the system names a file that is gone.
    let (program, administration) = (std::env::current_exe()?, node.administration().clone());
    node.tasks().spawn("backups", move || run(administration.clone(), settings.clone(), program.clone()));
    Ok(())
}

async fn run(administration: Administration, settings: BackupSettings, program: PathBuf) {
    if let Err(error) = forget_backup_elsewhere(&administration, &settings).await {
        tracing::warn!(error = ?error.to_string(), "the state of backups was not read or written");
    }
    loop {
        if let Err(error) = take_turn(&administration, &settings, &program).await {
            tracing::warn!(error = ?error.to_string(), "the state of backups was not read or written");
        }
        sleep(POLL_INTERVAL.min(settings.interval)).await;
    }
}

/// Only at the start, since replicas with different settings would otherwise back up without end.
async fn forget_backup_elsewhere(administration: &Administration, settings: &BackupSettings) -> Result<()> {
    let Some(last) = administration.backup_state().await?.and_then(|state| state.place) else {
        return Ok(());
    };
    let place = settings.place.to_string();
    let is_in_place = last.rsplit_once('/').is_some_and(|(parent, _)| parent == place.trim_end_matches('/'));
    let is_gone = matches!(settings.place, FileLocation::Folder(_)) && !Path::new(&last).exists();
    if !is_in_place || is_gone {
        administration.forget_last_backup().await?;
    }
    Ok(())
}

async fn take_turn(administration: &Administration, settings: &BackupSettings, program: &Path) -> Result<()> {
    if !administration.claim_backup().await? {
        return Ok(());
    }
    let mut backup = pin!(back_up(settings, program));
    let outcome = loop {
        tokio::select! {
            outcome = &mut backup => break outcome.map_err(|error| format!("{error:#}")),
            () = sleep(CLAIM_EXTENDED_EVERY) => administration.extend_backup().await?,
        }
    };
    match &outcome {
        Ok(place) => tracing::info!(place, "backed up"),
        Err(error) => tracing::error!(?error, "the backup has failed"),
    }
    Ok(administration.finish_backup(outcome).await?)
}

/// Says where it is.
async fn back_up(settings: &BackupSettings, program: &Path) -> Result<String> {
    let name = name_at(&Clock::system().now().to_string());
    match &settings.place {
        FileLocation::Folder(folder) => {
            fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
            let staging = TemporaryFolder::new_in(folder)
                .with_context(|| format!("cannot write into {}", folder.display()))?;
            let copy = staging.path().join("copy");
            let made = run_backup(settings, program, &copy).await;
            if copy.exists() {
                let _ = fs::remove_dir_all(folder.join(DAMAGED));
                fs::rename(&copy, folder.join(if made.is_ok() { &name } else { DAMAGED }))?;
                fs::File::open(folder)?.sync_all()?;
            }
            made?;
            let (folder, kept) = (folder.clone(), settings.kept);
            tokio::task::spawn_blocking(move || rotate_folder(&folder, kept))
                .await?
                .context("old backups were not removed")?;
        }
        bucket @ FileLocation::Bucket { .. } => {
            let (archive, staging) =
                (FolderArchive::open(bucket)?, TemporaryFolder::new().context("cannot write into TMPDIR")?);
            let copy = staging.path().join("copy");
            run_backup(settings, program, &copy).await?;
            archive.upload(&copy, &name, MANIFEST).await?;
            rotate_bucket(&archive, settings.kept).await.context("old backups were not removed")?;
        }
    }
    Ok(format!("{}/{name}", settings.place.to_string().trim_end_matches('/')))
}

async fn run_backup(settings: &BackupSettings, program: &Path, folder: &Path) -> Result<()> {
    let mut command = Command::new(program);
    for name in ["PRECAST_CONFIG", "PRECAST_DATA", "PRECAST_DATABASE", "PRECAST_FILES"] {
        command.env_remove(name);
    }
    command.arg("backup").arg(std::path::absolute(folder)?).envs(settings.source.clone());
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    let said = String::from_utf8_lossy(&output.stderr);
    let cause = said.lines().last().and_then(|line| line.strip_prefix("precast: ")).map(str::to_owned);
    ensure!(
        output.status.success(),
        cause.unwrap_or_else(|| format!("`precast backup` ended with {}", output.status))
    );
    Ok(())
}

/// Such as `precast-20260801T120000Z`, from a time in RFC 3339.
fn name_at(time: &str) -> String {
    format!("{NAME_PREFIX}{}Z", time[.."2026-08-01T12:00:00".len()].replace(['-', ':'], ""))
}

/// Whatever else the operator keeps there is left alone.
fn is_ours(name: &str) -> bool {
    let shape = name.strip_prefix(NAME_PREFIX).map(|time| time.replace(|it: char| it.is_ascii_digit(), "0"));
    shape.as_deref() == Some("00000000T000000Z")
}

/// All but the newest `kept` of the whole backups, and those that a kill has left unfinished.
fn to_remove(mut backups: Vec<(String, bool)>, kept: usize) -> Vec<String> {
    backups.sort_by(|left, right| right.cmp(left));
    let (whole, unfinished): (Vec<_>, Vec<_>) = backups.into_iter().partition(|(_, is_whole)| *is_whole);
    whole.into_iter().skip(kept).chain(unfinished).map(|(name, _)| name).collect()
}

fn rotate_folder(folder: &Path, kept: usize) -> Result<()> {
    let names = fs::read_dir(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let backups = names
        .filter(|name| is_ours(name))
        .map(|name| (name.clone(), folder.join(name).join(MANIFEST).exists()));
    for name in to_remove(backups.collect(), kept) {
        // Half of a backup must not pass for a whole one.
        let _ = fs::remove_file(folder.join(&name).join(MANIFEST));
        fs::remove_dir_all(folder.join(name))?;
    }
    Ok(())
}

async fn rotate_bucket(archive: &FolderArchive, kept: usize) -> Result<()> {
    let mut backups = Vec::new();
    for name in archive.names().await?.into_iter().filter(|name| is_ours(name)) {
        backups.push((name.clone(), archive.has(&name, MANIFEST).await?));
    }
    for name in to_remove(backups, kept) {
        archive.remove(&name, MANIFEST).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_backups_count_as_kept() {
        assert!(
            is_ours(&name_at("2026-08-01T12:00:00.5Z")) && !is_ours("precast-monday") && !is_ours(DAMAGED)
        );
        let backups = [("1", true), ("4", false), ("3", true), ("2", true)]
            .map(|(name, is_whole)| (name.into(), is_whole));
        assert_eq!(to_remove(backups.into(), 2), ["1", "4"]);
    }
}
