//! The rows about a backlog of deliveries, between two servers of their own.

use std::{
    net::{SocketAddr, TcpListener},
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use precast_client::{Client, Request};
use precast_protocol::{Draft, SecretKey, Signer};
use serde_json::json;

use crate::{
    data::now,
    http::{Call, Connection},
    link::Link,
    server::Server,
    table::{Table, Target},
};

const BACKLOG: usize = 20_000;
/// A slower run is cut short, and counts with what it has delivered.
const MAX_TIME: Duration = Duration::from_secs(30);

/// `other` is a binary to compare with.
pub(crate) async fn backlog(other: Option<&Path>, table: &mut Table) -> Result<()> {
    for (delay_ms, least) in [(0, 5.0), (50, 50.0)] {
        let delay = Duration::from_millis(delay_ms);
        let ours = drain_rate(Path::new(env!("CARGO_BIN_EXE_precast")), delay).await?;
        let work = format!("A backlog of 20,000 deliveries, with {delay_ms} ms of delay");
        match other {
            Some(other) => table.rates(
                &work,
                ours,
                ("The other binary", drain_rate(other, delay).await?),
                Target::AtLeast(least),
            ),
            None => table.rates(&work, ours, ("Itself, since `--against` is not given", ours), Target::None),
        }
    }
    Ok(())
}

/// Deliveries a second, with this binary on both sides.
async fn drain_rate(binary: &Path, delay: Duration) -> Result<f64> {
    let (folder, mut forth, back) =
        (tempfile::tempdir_in("/var/tmp")?, Link::new(delay).await?, Link::new(delay).await?);
    let admin = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let precast = |arguments: String| {
        let mut command = Command::new(binary);
        command.current_dir(&folder).args(arguments.split(' '));
        command
    };
    let serve = "serve --offline --listen=127.0.0.1:0 --registration=open --no-rate-limit";
    let sender = format!(
        "{serve} --data=a --domain=a.test --route=b.test=http://{} --admin-listen={admin}",
        forth.address
    );
    let receiver = format!("{serve} --data=b --domain=b.test --route=a.test=http://{}", back.address);
    let (sender, receiver) = (Server::start(&mut precast(sender))?, Server::start(&mut precast(receiver))?);
    back.target.send_replace(Some(sender.address));

    let (timeline, owner) = ("cckv://b.test/timeline", resident(&receiver).await?);
    let policy = json!({"entries": [{"url": "https://policy.concrnt.world/t/write-public.json"}]});
    owner.commit(&Draft::record(timeline, json!({})).policy(policy)).await?;
    post_all(&resident(&sender).await?, timeline).await?;
    ensure!(outbox(admin, "backlog").await? == Some(BACKLOG), "the posts are not waiting");

    forth.target.send_replace(Some(receiver.address));
    ensure!(precast("peers --data=a b.test --retry".into()).output()?.status.success(), "no retry");
    forth.connections.changed().await?;
    let (began, mut waiting) = (Instant::now(), BACKLOG);
    while waiting > 0 && began.elapsed() < MAX_TIME {
        tokio::time::sleep(Duration::from_millis(20)).await;
        waiting = outbox(admin, "backlog").await?.context("no backlog gauge")?;
    }
    let rate = (BACKLOG - waiting) as f64 / began.elapsed().as_secs_f64();
    // The first release does not count them.
    ensure!(outbox(admin, "given_up").await?.unwrap_or(0) == 0, "deliveries have been refused");
    Ok(rate)
}

async fn resident(server: &Server) -> Result<Client> {
    let client = Client::builder(&format!("http://{}", server.address))
        .signer(Signer::master(SecretKey::generate()))
        .build()?;
    client.register(None, None).await?;
    Ok(client)
}

/// Signed with a subkey, as the official client's are.
async fn post_all(author: &Client, timeline: &str) -> Result<()> {
    let (root, key) =
        (format!("cckv://{}", author.signer().context("no signer")?.ccid()), SecretKey::generate());
    author.commit(&Draft::enact(format!("{root}/keys/1"), key.address())).await?;
    let signer = Signer::subkey(key, format!("{root}/keys/1").parse()?)?;
    let post = |number: usize| {
        let draft = Draft::record(format!("{root}/posts/{number}"), json!({"body": "x".repeat(140)}));
        Request::commit(&signer.sign(&draft.distribute(timeline), now() + Duration::from_secs(1)))
    };
    Ok(author.run_all((0..BACKLOG).map(post)).await.into_iter().try_for_each(|answer| answer.map(drop))?)
}

async fn outbox(admin: SocketAddr, gauge: &str) -> Result<Option<usize>> {
    let metrics = Connection::open(admin).await?.send(&Call::get("/metrics", None)).await?;
    let value = str::from_utf8(&metrics)?
        .lines()
        .find_map(|line| line.strip_prefix(&format!("precast_outbox_{gauge} ")));
    Ok(value.map(str::parse).transpose()?)
}
