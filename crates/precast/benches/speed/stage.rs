//! Sets up what is measured: precast with its data, and the yardsticks.

use std::{
    fs::{self, File, Permissions},
    io::{self, BufReader},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    rc::Rc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use precast_protocol::{SignedDocument, Time};
use rustix::fs::{Advice, fadvise};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tempfile::TempDir;
use tokio::sync::mpsc;

use crate::{
    baseline::{Baseline, SETTINGS},
    calls::{self, Calls},
    cluster::{Cluster, psql},
    cores::Cores,
    data::{self, DOMAIN, Data, User},
    http::{Call, Connection},
    load::Load,
    server::Server,
};

const COMMITS_PER_BATCH: usize = 500;
/// Enough to keep up 100 commits a second on a busy server.
const POSTERS: usize = 8;

pub(crate) struct Stage {
    pub(crate) large: Instance,
    /// A tenth of the owners.
    pub(crate) small: Instance,
    pub(crate) baseline: Baseline,
    pub(crate) floor: Server,
    pub(crate) throw_away: TempDir,
}

/// precast with one set of data.
pub(crate) struct Instance {
    pub(crate) server: Server,
    pub(crate) data: Data,
    pub(crate) filled: Filled,
    folder: PathBuf,
}

/// What is remembered of filling an instance.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Filled {
    start_nanos: i64,
    pub(crate) kib_per_row: f64,
}

/// precast's side of a [`Stage`].
pub(crate) struct Instances {
    pub(crate) large: Instance,
    pub(crate) small: Instance,
    folder: PathBuf,
    throw_away: TempDir,
}

impl Instances {
    pub(crate) async fn set_up(is_quick: bool, keep: Option<PathBuf>) -> Result<Self> {
        // Not the system's temporary folder, which may be in memory and would make every commit durable for free.
        let throw_away = tempfile::Builder::new()
            .prefix("precast-bench-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir_in("/var/tmp")?;
        let (folder, owners) = (keep.unwrap_or(throw_away.path().into()), if is_quick { 100 } else { 1000 });
        fs::create_dir_all(&folder)?;
        let small = Instance::set_up(folder.join(format!("precast-{}", owners / 10)), owners / 10).await?;
        let large = Instance::set_up(folder.join(format!("precast-{owners}")), owners).await?;
        Ok(Self { large, small, folder, throw_away })
    }
}

impl Stage {
    pub(crate) async fn set_up(Instances { large, small, folder, throw_away }: Instances) -> Result<Self> {
        let baseline =
            Baseline::set_up(&folder.join(format!("baseline-{}", large.data.owners.len())), &large).await?;
        let floor =
            Cores::Server.host(|| Server::start(Command::new(std::env::current_exe()?).arg("--floor")))?;
        Ok(Self { large, small, baseline, floor, throw_away })
    }
}

impl Instance {
    async fn set_up(folder: PathBuf, owners: usize) -> Result<Self> {
        let note = folder.with_extension("json");
        if !note.exists() {
            fs::write(&note, json!(fill(&folder, owners).await?).to_string())?;
        }
        let filled: Filled = serde_json::from_slice(&fs::read(note)?)?;
        let data = Data::new(owners, Time::from_unix_nanos(filled.start_nanos))?;
        Ok(Self { server: Cores::Server.host(|| serve(&folder))?, data, filled, folder })
    }

    /// Some hosts drop cached pages after a minute without use, and the rows are meant to be in memory.
    pub(crate) fn warm_up(&self) -> Result<()> {
        let file = File::open(self.folder.join("data.mdb"))?;
        // Read-ahead would cache the file in large pieces, and Linux walks a whole piece for each page that is written.
        fadvise(&file, 0, None, Advice::Random)?;
        Ok(io::copy(&mut BufReader::with_capacity(2 << 20, file), &mut io::sink()).map(drop)?)
    }

    pub(crate) fn restart(&mut self) -> Result<()> {
        self.server.kill();
        Cores::Server.host(|| serve(&self.folder)).map(|server| self.server = server)
    }

    pub(crate) fn system_token(&self) -> Result<String> {
        self.command(&["token"])
    }

    /// Runs one of the operator's commands, and gives what it prints.
    pub(crate) fn command(&self, arguments: &[&str]) -> Result<String> {
        let output = precast(arguments[0], &self.folder).args(&arguments[1..]).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().into())
    }

    pub(crate) async fn load(&self, clients: usize, calls: Calls) -> Result<Load> {
        calls::load(self.server.address, clients, calls).await
    }

    /// A load of reads, during which posts are committed.
    pub(crate) async fn reading_with(&self, clients: usize, calls: Calls) -> Result<Load> {
        let owners: Vec<User> = self.data.open_owners().cloned().collect();
        let posts: Calls = Rc::new(move || Some(commit(&fastrand::choice(&owners)?.new_post(&[])).into()));
        let mut load = self.load(clients, calls).await?;
        load.beside = Some(self.load(POSTERS, posts).await?.into());
        Ok(load)
    }

    /// The same data on PostgreSQL, which shares the server's core. The cluster has to outlive it.
    pub(crate) async fn on_postgres(&self) -> Result<(Cluster, Self)> {
        let (folder, note) = (self.folder.with_extension("postgres"), self.folder.with_extension("copied"));
        if !note.exists() {
            eprintln!("Moving them to PostgreSQL");
            Cores::Both.enter()?;
            let cluster =
                Cluster::start(&folder, &format!("{SETTINGS} -c wal_level=minimal -c max_wal_senders=0"))?;
            let mut migrate = Command::new(env!("CARGO_BIN_EXE_precast"));
            ensure!(
                migrate
                    .args(["migrate-store", "--to", &cluster.url("postgres"), "--from"])
                    .arg(&self.folder)
                    .status()?
                    .success(),
                "it failed"
            );
            for step in ["VACUUM", "CHECKPOINT"] {
                psql(&cluster.url("postgres"), step);
            }
            fs::write(note, "")?;
        }
        let cluster = Cores::Server.host(|| Cluster::start(&folder, SETTINGS))?;
        let server = Cores::Server
            .host(|| Server::start(serving(&self.folder).args(["--database", &cluster.url("postgres")])))?;
        Ok((cluster, Self { server, data: self.data.clone(), filled: self.filled, folder }))
    }
}

pub(crate) fn commit(signed: &SignedDocument) -> Call {
    Call::commit(&json!(signed).to_string())
}

fn precast(subcommand: &str, folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_precast"));
    command.arg(subcommand).arg("--data").arg(folder);
    command
}

pub(crate) fn serve(folder: &Path) -> Result<Server> {
    Server::start(&mut serving(folder))
}

/// The rate limiter runs, with a limit that is never reached.
fn serving(folder: &Path) -> Command {
    let flags = "--offline --listen=127.0.0.1:0 --registration=open --rate-limit=100000000 --rate-limit-burst=100000000 --record-quota=1TB";
    let mut command = precast("serve", folder);
    command.args(["--domain", DOMAIN]).args(flags.split(' '));
    command
}

/// Commits all the data over HTTP, with both cores.
async fn fill(folder: &Path, owners: usize) -> Result<Filled> {
    let (began, start) = (Instant::now(), data::now() - Duration::from_hours(48));
    let data = Data::new(owners, start)?;
    eprintln!("Committing the documents of {owners} owners");
    Cores::Both.enter()?;
    let server = serve(folder)?;
    let mut connection = Connection::open(server.address).await?;
    for user in data.users() {
        connection
            .send(&Call::post(
                "/api/v2/register",
                "application/json",
                json!(user.entity).to_string().as_bytes(),
            ))
            .await?;
    }
    commit_all(&mut connection, owners, start, |data| Box::new(data.preliminaries().into_iter())).await?;
    commit_all(&mut connection, owners, start, |data| {
        Box::new((0..data.post_count()).map(|number| data.post(number)))
    })
    .await?;
    // The small timelines' rows and the preliminaries are on disk too, and are not counted.
    let kib_per_row =
        folder.join("data.mdb").metadata()?.len() as f64 / 1024.0 / (data.post_count() as f64 * 1.2);
    commit_all(&mut connection, owners, start, |data| Box::new(data.extras())).await?;
    eprintln!("That took {:.0?}", began.elapsed());
    Ok(Filled { start_nanos: start.unix_nanos(), kib_per_row })
}

type Documents = for<'a> fn(&'a Data) -> Box<dyn Iterator<Item = SignedDocument> + 'a>;

/// Signs on a thread of its own, while the server works on the batch before.
async fn commit_all(
    connection: &mut Connection,
    owners: usize,
    start: Time,
    documents: Documents,
) -> Result<()> {
    let (data, (sender, mut batches)) = (Data::new(owners, start)?, mpsc::channel(2));
    std::thread::spawn(move || {
        let mut commits = documents(&data).map(|signed| commit(&signed)).peekable();
        while commits.peek().is_some()
            && sender.blocking_send(Call::batch(commits.by_ref().take(COMMITS_PER_BATCH))).is_ok()
        {}
    });
    while let Some(batch) = batches.recv().await {
        connection.send(&batch?).await?;
    }
    Ok(())
}
