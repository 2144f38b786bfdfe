//! A throw-away PostgreSQL cluster on loopback. The store's tests and the benchmark use this file too.

#![allow(dead_code, reason = "each user needs a part of it")]

use std::{
    env,
    fs::{self, Permissions},
    net::TcpListener,
    os::unix::{
        fs::{MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use anyhow::{Context, Result, ensure};

/// `nobody`. PostgreSQL does not run as root.
const UNPRIVILEGED: u32 = 65_534;

/// Set for a run of tests that is to use PostgreSQL in place of LMDB.
const VARIABLE: &str = "PRECAST_TEST_DATABASE";

/// Runs this test program again on PostgreSQL, with these arguments.
pub(crate) fn run_tests_again(arguments: &str) -> Result<()> {
    let (_folder, cluster) = Cluster::throw_away()?;
    let output = Command::new(env::current_exe()?)
        .args(arguments.split_whitespace())
        .env(VARIABLE, cluster.url("postgres"))
        .output()?;
    let report = String::from_utf8_lossy(&output.stdout);
    ensure!(output.status.success() && !report.contains(" 0 passed"), "{report}");
    Ok(())
}

/// The URL of an empty schema, if this run of tests is on PostgreSQL.
pub(crate) fn test_database() -> Option<String> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let (url, schema) =
        (env::var(VARIABLE).ok()?, format!("test_{}_{}", std::process::id(), COUNT.fetch_add(1, Relaxed)));
    psql(&url, &format!("CREATE SCHEMA {schema}"));
    Some(format!("{url}?options=-csearch_path%3D{schema}"))
}

pub(crate) fn psql(url: &str, statement: &str) -> String {
    let output =
        Command::new(find("psql")).args([url, "-XAtqc", statement]).output().expect("psql is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

/// A whole database as SQL.
pub(crate) fn dump(url: &str) -> String {
    let output =
        Command::new(find("pg_dump")).args([url, "--no-owner"]).output().expect("pg_dump is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // Older releases of psql do not know these two commands.
    let is_portable = |line: &&str| !line.starts_with("\\restrict") && !line.starts_with("\\unrestrict");
    String::from_utf8_lossy(&output.stdout).split_inclusive('\n').filter(is_portable).collect()
}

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

    /// One for tests, with the folder that it is in.
    pub(crate) fn throw_away() -> Result<(tempfile::TempDir, Self)> {
        let folder = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempdir()?;
        Self::start(&folder.path().join("cluster"), "-c fsync=off -c max_connections=300")
            .map(|cluster| (folder, cluster))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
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
