//! A throw-away PostgreSQL cluster on loopback. The benchmark uses this file too.

use std::{
    fs,
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

/// `nobody`. PostgreSQL does not run as root.
const UNPRIVILEGED: u32 = 65_534;

/// It stops when this is dropped.
pub(crate) struct Cluster {
    folder: PathBuf,
    port: u16,
    settings: String,
}

impl Cluster {
    /// Starts the cluster in `folder`, making it if that does not exist. Every user has to be able to reach it.
    pub(crate) fn start(folder: &Path, settings: &str) -> Result<Self> {
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let cluster = Self { folder: folder.into(), port, settings: settings.into() };
        if !folder.exists() {
            fs::create_dir(folder)?;
            if folder.metadata()?.uid() == 0 {
                chown(folder, Some(UNPRIVILEGED), Some(UNPRIVILEGED))?;
            }
            cluster.run(
                "initdb",
                &["--username=postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync"],
            )?;
        }
        cluster.resume().map(|()| cluster)
    }

    pub(crate) fn url(&self, database: &str) -> String {
        format!("postgres://postgres@127.0.0.1:{}/{database}", self.port)
    }

    pub(crate) fn resume(&self) -> Result<()> {
        let options = format!(
            "-p {} -c listen_addresses=127.0.0.1 -c unix_socket_directories= {}",
            self.port, self.settings
        );
        self.run("pg_ctl", &["start", "--timeout=300", "--log=server.log", "-o", &options])
    }

    /// Stops it as a crash would.
    pub(crate) fn halt(&self) -> Result<()> {
        self.run("pg_ctl", &["stop", "--mode=immediate"])
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<()> {
        let owner = self.folder.metadata()?;
        let mut command = Command::new(find(program));
        command
            .args(arguments)
            .env("PGDATA", &self.folder)
            .current_dir(&self.folder)
            .uid(owner.uid())
            .gid(owner.gid());
        let output = command.output().with_context(|| format!("cannot run {program}; install PostgreSQL"))?;
        ensure!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.halt();
    }
}

/// Debian keeps the server's programs off `PATH`.
fn find(program: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(program))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(program.into())
}
