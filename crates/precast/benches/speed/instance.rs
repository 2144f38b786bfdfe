//! A precast binary that serves one set of data.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
};

use anyhow::{Context, Result, ensure};
use precast_protocol::Time;
use rustix::fs::{Advice, fadvise};
use serde_json::json;

use crate::{
    baseline::SETTINGS,
    calls::{self, Calls},
    cluster::{Cluster, psql},
    cores::Cores,
    data::{DOMAIN, Data, User, now},
    fill::{Filled, commit, fill, register},
    http::Call,
    load::Load,
    server::Server,
};

pub(crate) const THIS_PRECAST: &str = env!("CARGO_BIN_EXE_precast");

/// Enough to keep up 100 commits a second on a busy server.
const POSTERS: usize = 8;

pub(crate) struct Instance {
    pub(crate) server: Server,
    pub(crate) data: Data,
    pub(crate) filled: Filled,
    program: PathBuf,
    folder: PathBuf,
}

impl Instance {
    /// Fills the folder unless an earlier run has. Each binary fills its own, since it may not open another's.
    pub(crate) async fn set_up(program: &Path, folder: PathBuf, owners: usize, start: Time) -> Result<Self> {
        let note = folder.with_extension("json");
        if !note.exists() {
            Cores::Both.enter()?;
            let server = Server::start(&mut serving(program, &folder))?;
            fs::write(&note, json!(fill(server.address, &folder, owners, start).await?).to_string())?;
        }
        let filled: Filled = serde_json::from_slice(&fs::read(note)?)?;
        let data = Data::new(owners, Time::from_unix_nanos(filled.start_nanos))?;
        let server = Cores::Server.host(|| Server::start(&mut serving(program, &folder)))?;
        Ok(Self { server, data, filled, program: program.into(), folder })
    }

    /// Some hosts drop cached pages after a minute without use, and the rows are meant to be in memory.
    pub(crate) fn warm_up(&self) -> Result<()> {
        let file = File::open(self.folder.join("data.mdb"))?;
        // Read-ahead would cache the file in large pieces, and Linux walks a whole piece for each page that is written.
        fadvise(&file, 0, None, Advice::Random)?;
        Ok(io::copy(&mut BufReader::with_capacity(2 << 20, file), &mut io::sink()).map(drop)?)
    }

    /// The server has a worker thread for each of the cores.
    pub(crate) fn restart(&mut self, cores: Cores) -> Result<()> {
        self.server.kill();
        self.server = cores.host(|| Server::start(&mut serving(&self.program, &self.folder)))?;
        Ok(())
    }

    pub(crate) fn system_token(&self) -> Result<String> {
        self.command(&["token"])
    }

    /// One of the operator's commands.
    pub(crate) fn precast(&self, subcommand: &str) -> Command {
        precast(&self.program, subcommand, &self.folder)
    }

    /// Runs one, and gives what it prints.
    pub(crate) fn command(&self, arguments: &[&str]) -> Result<String> {
        let output = self.precast(arguments[0]).args(&arguments[1..]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    pub(crate) async fn load(&self, clients: usize, calls: Calls) -> Result<Load> {
        let mut load = calls::load(self.server.address, clients, calls).await?;
        load.server = Some(self.server.id());
        Ok(load)
    }

    /// A load of reads, during which the server takes writes.
    pub(crate) async fn reading_with(&self, clients: usize, calls: Calls) -> Result<Load> {
        let (mut load, data) = (self.load(clients, calls).await?, self.data.clone());
        let owners: Vec<User> = self.data.open_owners().cloned().collect();
        let writes: Calls = Rc::new(move || write_of(&data, fastrand::choice(&owners)?).map(Rc::new));
        load.beside = Some(self.load(POSTERS, writes).await?.into());
        Ok(load)
    }

    /// A cluster with the same data, on the server's core.
    pub(crate) fn copy_to_postgres(&self) -> Result<Cluster> {
        let (folder, note) = (self.folder.with_extension("postgres"), self.folder.with_extension("copied"));
        if !note.exists() {
            eprintln!("Moving them to PostgreSQL");
            Cores::Both.enter()?;
            let cluster =
                Cluster::start(&folder, &format!("{SETTINGS} -c wal_level=minimal -c max_wal_senders=0"))?;
            // A running server writes now and then by itself, and the move would refuse a source that has changed.
            let throw_away = tempfile::tempdir_in(self.folder.parent().context("it has no parent")?)?;
            let backup = throw_away.path().join("backup");
            ensure!(self.precast("backup").arg(&backup).status()?.success(), "its backup failed");
            let mut migrate = Command::new(&self.program);
            migrate.args(["migrate-store", "--to", &cluster.url("postgres"), "--from"]).arg(&backup);
            ensure!(migrate.status()?.success(), "it failed");
            for step in ["VACUUM", "CHECKPOINT"] {
                psql(&cluster.url("postgres"), step);
            }
            fs::write(note, "")?;
        }
        Cores::Server.host(|| Cluster::start(&folder, SETTINGS))
    }

    /// A replica on such a cluster.
    pub(crate) async fn replica(&self, url: &str) -> Result<Self> {
        let mut command = serving(&self.program, &self.folder);
        command.args(["--database", url]);
        // The way to the database may be a link that this thread runs.
        let server =
            tokio::task::spawn_blocking(move || Cores::Server.host(|| Server::start(&mut command))).await??;
        let (data, program, folder) = (self.data.clone(), self.program.clone(), self.folder.clone());
        Ok(Self { server, data, filled: self.filled, program, folder })
    }
}

/// Most are posts and likes. One in five is what else a live server has all the time: sign-ups, policies and new directories.
fn write_of(data: &Data, owner: &User) -> Option<Call> {
    Some(match fastrand::usize(..15) {
        0 => register(&User::new(fastrand::usize(..), now()).ok()?),
        1 => commit(&owner.new_list(true)),
        2 => commit(&owner.new_list(false)),
        3..6 => commit(&owner.new_like(&data.any_late_post_in_small_timelines())),
        _ => commit(&owner.new_post(&[])),
    })
}

fn precast(program: &Path, subcommand: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.arg(subcommand).arg("--data").arg(folder);
    command
}

/// The rate limiter runs, with a limit that is never reached.
pub(crate) fn serving(program: &Path, folder: &Path) -> Command {
    let flags = "--offline --listen=127.0.0.1:0 --registration=open --rate-limit=100000000 --rate-limit-burst=100000000";
    let mut command = precast(program, "serve", folder);
    // The first release has no quota, and would refuse the flag.
    command.args(["--domain", DOMAIN]).args(flags.split(' ')).env("PRECAST_RECORD_QUOTA", "1TB");
    command
}
