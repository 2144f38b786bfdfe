//! The rows about `precast backup`, which has both cores.

use std::{
    fs,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::{
    cores::Cores,
    instance::Instance,
    server::anonymous_mib,
    stage::{OTHER, Stage},
    table::{Table, Target, rounded},
};

pub(crate) async fn backups(Stage { large, other, throw_away, .. }: &Stage, table: &mut Table) -> Result<()> {
    let (work, folder) = ("A backup, beside the running server", throw_away.path().join("backup"));
    let (seconds, mib) = back_up(large, &folder).await?;
    if let Some(other) = other {
        let (their_seconds, their_mib) = back_up(&other.large, &folder).await?;
        let figures = [(seconds, mib), (their_seconds, their_mib)];
        let figures = figures.map(|(seconds, mib)| format!("{} s; {} MiB", rounded(seconds), rounded(mib)));
        table.figures(work, figures, OTHER, (their_seconds / seconds, "× as fast"), Target::AtLeast(5.0));
    } else {
        table.figures(work, Default::default(), "", (seconds, " s"), Target::None);
    }
    table.amount("Its anonymous memory", (mib, " MiB"), 100.0);
    Ok(())
}

/// Gives the seconds that it takes, and the most memory that it has.
async fn back_up(instance: &Instance, folder: &Path) -> Result<(f64, f64)> {
    instance.warm_up()?;
    let (began, mut peak_mib) = (Instant::now(), 0.0_f64);
    let mut backup =
        Cores::Both.host(|| Ok(instance.precast("backup").arg(folder).stdout(Stdio::null()).spawn()?))?;
    while backup.try_wait()?.is_none() {
        // A process that has just ended has no memory to show.
        peak_mib = peak_mib.max(anonymous_mib(backup.id()).unwrap_or_default());
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    let seconds = began.elapsed().as_secs_f64();
    ensure!(backup.wait()?.success(), "the backup has failed");
    fs::remove_dir_all(folder)?;
    Ok((seconds, peak_mib))
}
