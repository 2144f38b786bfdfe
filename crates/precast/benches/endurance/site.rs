//! A server with a throw-away folder, and its users.

use std::{
    collections::BTreeSet,
    process::Command,
    time::{Duration, SystemTime},
};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use precast_client::{Client, Query};
use precast_protocol::{Draft, Item, SecretKey, SignedDocument, Signer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    http::{Call, Connection},
    server::Server,
};

pub(crate) struct Site {
    pub(crate) server: Server,
    pub(crate) folder: TempDir,
}

pub(crate) struct User(pub(crate) Signer);

impl Site {
    pub(crate) fn start(flags: &str) -> Result<Self> {
        // Not the system's temporary folder, which may be in memory.
        let folder = tempfile::Builder::new().prefix("precast-endurance-").tempdir_in("/var/tmp")?;
        Ok(Self { server: serve(&folder, flags)?, folder })
    }

    pub(crate) fn restart_with(&mut self, flags: &str) -> Result<()> {
        self.server.kill();
        serve(&self.folder, flags).map(|server| self.server = server)
    }

    pub(crate) async fn connect(&self) -> Result<Connection> {
        Connection::open(self.server.address).await
    }

    pub(crate) async fn register(&self) -> Result<User> {
        let user = User(Signer::master(SecretKey::generate()));
        self.connect().await?.send(&user.registration()).await.map(|_| user)
    }

    pub(crate) async fn commit_all(&self, commits: impl IntoIterator<Item = Call>) -> Result<()> {
        let (mut connection, mut commits) = (self.connect().await?, commits.into_iter().peekable());
        while commits.peek().is_some() {
            connection.send(&Call::batch(commits.by_ref().take(250))?).await?;
        }
        Ok(())
    }

    /// The keys of the records under a prefix, or for a Reference its target's.
    pub(crate) async fn list(&self, prefix: &str) -> Result<BTreeSet<String>> {
        let client = Client::new(&format!("http://{}", self.server.address))?;
        let items: Vec<Item> = client.list(Query::prefix(prefix).limit(100)).try_collect().await?;
        let key = |item: &Item| {
            let Item::Document(signed) = item else { return None };
            signed.parse().ok()?.href().or(item.cckv()).map(str::to_owned)
        };
        Ok(items.iter().filter_map(key).collect())
    }

    pub(crate) fn check(&self) -> Result<()> {
        let output = Command::new(env!("CARGO_BIN_EXE_precast"))
            .args(["check", "--data"])
            .arg(self.folder.path())
            .output()?;
        ensure!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
        Ok(())
    }
}

/// With SIGXFSZ ignored, a limit on the size of files acts as a full disk does.
fn serve(folder: &TempDir, flags: &str) -> Result<Server> {
    let script = format!(
        "trap '' XFSZ; exec \"$0\" serve --offline --listen 127.0.0.1:0 --registration open --data \"$1\" {flags}"
    );
    Server::start(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_precast")]).arg(folder.path()))
}

impl User {
    pub(crate) fn key(&self, path: &str) -> String {
        format!("cckv://{}/{path}", self.0.ccid())
    }

    pub(crate) fn sign(&self, draft: &Draft) -> SignedDocument {
        self.0.sign(draft, SystemTime::now().into())
    }

    pub(crate) fn commit(&self, draft: &Draft) -> Call {
        Call::commit(&json!(self.sign(draft)).to_string())
    }

    pub(crate) fn registration(&self) -> Call {
        Call::post(
            "/api/v2/register",
            "application/json",
            json!(self.sign(&Draft::entity("localhost"))).to_string().as_bytes(),
        )
    }
}

pub(crate) fn policy(url: &str, params: Value) -> Value {
    json!({ "entries": [{ "url": url, "params": params }] })
}

pub(crate) fn percentile_ms(times: &mut [Duration], percent: usize) -> f64 {
    times.sort_unstable();
    times
        .get(times.len().saturating_sub(1) * percent / 100)
        .map_or(f64::NAN, |time| time.as_secs_f64() * 1000.0)
}
