//! Sets up what is measured: precast with its data, and the yardsticks.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    baseline::Baseline,
    cores::Cores,
    data,
    instance::{Instance, THIS_PRECAST},
    server::Server,
};

pub(crate) struct Stage {
    pub(crate) large: Instance,
    /// A tenth of the owners.
    pub(crate) small: Instance,
    pub(crate) other: Option<Other>,
    pub(crate) baseline: Baseline,
    pub(crate) floor: Server,
    pub(crate) throw_away: TempDir,
}

/// The binary that `--against` names, with the same two sets of data.
pub(crate) struct Other {
    pub(crate) large: Instance,
    pub(crate) small: Instance,
}

/// What the table calls it.
pub(crate) const OTHER: &str = "The other binary";

/// The precast servers of a [`Stage`].
pub(crate) struct Instances {
    pub(crate) large: Instance,
    pub(crate) small: Instance,
    other: Option<Other>,
    folder: PathBuf,
    throw_away: TempDir,
}

impl Instances {
    pub(crate) async fn set_up(
        is_quick: bool,
        keep: Option<PathBuf>,
        against: Option<&Path>,
    ) -> Result<Self> {
        // Not the system's temporary folder, which may be in memory and would make every commit durable for free.
        let throw_away = tempfile::Builder::new()
            .prefix("precast-bench-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir_in("/var/tmp")?;
        let (folder, owners) = (keep.unwrap_or(throw_away.path().into()), if is_quick { 100 } else { 1000 });
        fs::create_dir_all(&folder)?;
        let start = data::now() - Duration::from_hours(48);
        let set_up = async |program: &Path, name: &str, owners: usize| {
            Instance::set_up(program, folder.join(format!("{name}-{owners}")), owners, start).await
        };
        let small = set_up(THIS_PRECAST.as_ref(), "precast", owners / 10).await?;
        let large = set_up(THIS_PRECAST.as_ref(), "precast", owners).await?;
        let mut other = None;
        if let Some(program) = against {
            let small = set_up(program, "other", owners / 10).await?;
            other = Some(Other { small, large: set_up(program, "other", owners).await? });
        }
        Ok(Self { large, small, other, folder, throw_away })
    }
}

impl Stage {
    pub(crate) async fn set_up(
        Instances { large, small, other, folder, throw_away }: Instances,
    ) -> Result<Self> {
        let baseline =
            Baseline::set_up(&folder.join(format!("baseline-{}", large.data.owners.len())), &large).await?;
        let floor =
            Cores::Server.host(|| Server::start(Command::new(std::env::current_exe()?).arg("--floor")))?;
        Ok(Self { large, small, other, baseline, floor, throw_away })
    }
}
