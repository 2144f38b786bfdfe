//! Clients that stall or ask for too much, while a bystander reads and writes. Each sort has a server of its own.

use std::{
    cell::Cell,
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{Json, Router};
use futures_util::{FutureExt, future::try_join_all};
use precast_protocol::Draft;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    time::{sleep, timeout},
};

use crate::{
    http::{Call, Connection},
    site::{Site, User, percentile_ms, policy},
};

/// The server's timeout, and some to spare.
const PATIENCE: Duration = Duration::from_secs(100);

/// Far more than any load takes, so that only a server that has stopped answering runs into it.
const BYSTANDERS_PATIENCE: Duration = Duration::from_secs(30);

/// The short form does not wait for timeouts, which have tests of their own.
pub(crate) async fn run(is_full: bool) -> Result<()> {
    let (scale, patience) = if is_full { (100, PATIENCE) } else { (1, Duration::from_millis(500)) };
    let stall = async |name: &str, clients: usize, start: &[u8], trickles: bool| {
        observe(&format!("{clients} {name}"), "", async |site, _| {
            let mut waits = Vec::new();
            for number in 0..clients {
                let mut connection = from_anywhere(number, site.server.address).await?;
                connection.stream.write_all(start).await?;
                waits.push(tokio::spawn(timeout(patience, until_closed(connection, trickles))));
            }
            let mut times: Vec<Duration> = try_join_all(waits).await?.into_iter().flatten().collect();
            ensure!(!is_full || times.len() == clients, "{} were never closed", clients - times.len());
            Ok(if times.is_empty() {
                "Not waited for".into()
            } else {
                format!("All closed within {:.0} s", percentile_ms(&mut times, 100) / 1000.0)
            })
        })
        .await
    };
    println!(
        "| Clients | What became of them | Peak memory, MiB | A bystander's p50 / p99, ms |\n|---|---|---|---|"
    );
    let body = b"POST /api/v2/batch HTTP/1.1\r\nContent-Length: 16000000\r\n\r\n";
    tokio::try_join!(
        stall("idle sockets", 100 * scale, b"", false),
        stall("that send a byte of headers a second", 10 * scale, b"GET / HTTP/1.1\r\nX: ", true),
        stall("that send a byte of a body a second", 10 * scale, body, true),
    )?;
    observe(&format!("{scale} that never read a batch of 1,024 full pages"), "", async |site, user| {
        never_read(site, user, scale, patience, is_full).await
    })
    .await?;
    observe(&format!("{} batches of 16 MiB at once", 2 * scale), "", async |site, _| {
        flood(site, 2 * scale).await
    })
    .await?;
    let searchers = if is_full { 64 } else { 2 };
    observe(
        &format!("{searchers} that search with an expression built to be costly"),
        "",
        async |site, user| search_costly(site, user, searchers, scale).await,
    )
    .await?;
    let host = serve_costly_policy().await?;
    let (flags, clients) = (format!("--route costly.test=http://{host}"), if is_full { 16 } else { 1 });
    observe(&format!("{clients} that read under a policy built to be costly"), &flags, async |site, user| {
        read_costly(site, user, clients, scale).await
    })
    .await?;
    observe(
        &format!("A batch of {scale} posts, each to 300 timelines under that policy"),
        &flags,
        async |site, user| write_costly(site, user, scale).await,
    )
    .await
}

/// Prints a row. It fails if the bystander is ever refused or left waiting.
async fn observe(
    name: &str,
    flags: &str,
    trial: impl AsyncFnOnce(&Site, &User) -> Result<String>,
) -> Result<()> {
    let site = Site::start(flags)?;
    let (user, mut connection, mut times) = (site.register().await?, site.connect().await?, Vec::new());
    site.commit_all(
        (0..100)
            .map(|number| user.commit(&Draft::record(user.key(&format!("posts/{number}")), "x".repeat(500)))),
    )
    .await?;
    let is_over = Cell::new(false);
    let bystander = async {
        while !is_over.get() {
            let call = match times.len() % 10 {
                9 => user.commit(&Draft::record(user.key(&format!("notes/{}", times.len())), "")),
                _ => page(&user, "posts", 10).listing("\"cckv\"", 10),
            };
            let began = Instant::now();
            let ask = async {
                if times.len() % 10 == 5 {
                    connection = site.connect().await?;
                }
                connection.send(&call).await
            };
            timeout(BYSTANDERS_PATIENCE, ask).await??;
            times.push(began.elapsed());
            sleep(Duration::from_millis(20)).await;
        }
        anyhow::Ok(())
    };
    let observed = site.server.peak_mib(trial(&site, &user)).inspect(|_| is_over.set(true));
    let ((outcome, peak), ()) = tokio::try_join!(observed, bystander)?;
    println!(
        "| {name} | {outcome} | {peak:.0} | {:.1} / {:.0} |",
        percentile_ms(&mut times, 50),
        percentile_ms(&mut times, 99)
    );
    Ok(())
}

fn page(user: &User, parent: &str, limit: usize) -> Call {
    Call::get(&format!("/api/v2/query?parent={}&limit={limit}", user.key(parent)), None)
}

/// From one of ten loopback addresses, none of them the bystander's.
async fn from_anywhere(number: usize, server: SocketAddr) -> Result<Connection> {
    Connection::open_from(2 + (number % 10) as u8, server).await
}

async fn until_closed(Connection { mut stream, .. }: Connection, trickles: bool) -> Duration {
    let (began, (mut incoming, mut outgoing), mut answer) = (Instant::now(), stream.split(), Vec::new());
    let trickle = async {
        while outgoing.write_all(b"x").await.is_ok() {
            sleep(Duration::from_secs(1)).await;
        }
    };
    tokio::select! {
        _ = incoming.read_to_end(&mut answer) => {}
        () = trickle, if trickles => {}
    }
    began.elapsed()
}

async fn never_read(
    site: &Site,
    user: &User,
    clients: usize,
    patience: Duration,
    is_full: bool,
) -> Result<String> {
    let (batch, mut connections) = (Call::batch((0..1024).map(|_| page(user, "posts", 100)))?, Vec::new());
    for number in 0..clients {
        connections.push(from_anywhere(number, site.server.address).await?);
        connections[number].stream.write_all(&batch.request).await?;
    }
    sleep(patience).await;
    let mut cut_off = 0;
    for connection in connections.iter_mut().filter(|_| is_full) {
        ensure!(connection.answer().await.is_err(), "a batch was kept waiting for its reader");
        cut_off += 1;
    }
    Ok(format!("{cut_off} closed"))
}

async fn flood(site: &Site, clients: usize) -> Result<String> {
    let batch =
        Call::batch((0..1024).map(|_| Call::post("/api/v2/commit", "application/json", &[b' '; 16_200])))?;
    let send = async |number: usize| {
        let mut connection = from_anywhere(number, site.server.address).await?;
        // A refusal comes before the body's end, and closes the connection.
        _ = connection.stream.write_all(&batch.request).await;
        anyhow::Ok(connection.answer().await.map(|(status, _)| status).ok())
    };
    let mut outcomes: BTreeMap<Option<u16>, usize> = BTreeMap::new();
    try_join_all((0..clients).map(send))
        .await?
        .into_iter()
        .for_each(|status| *outcomes.entry(status).or_default() += 1);
    let [ran, limited, closed] =
        [Some(200), Some(429), None].map(|status| outcomes.remove(&status).unwrap_or(0));
    ensure!(ran > 0 && outcomes.is_empty(), "{ran} ran, and others got {outcomes:?}");
    Ok(format!("{ran} ran, {limited} got 429, {closed} were cut off"))
}

/// As large as a policy may be, and each statement looks at the row and searches a long list.
async fn serve_costly_policy() -> Result<SocketAddr> {
    let load = |path: &str| json!({ "op": "Load", "const": path });
    let condition = json!({ "op": "Contains", "args": [load("params.list"), load("self.value")] });
    let statements = ["record:read", "record:create"]
        .map(|action| vec![json!({ "action": action, "emit": "deny", "condition": condition }); 180]);
    let policy = json!({ "versions": { "2025-12-23": { "statements": statements.concat() } } });
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, Router::new().fallback(async move || Json(policy))).into_future());
    Ok(address)
}

fn costly_record(user: &User) -> Draft {
    Draft::record(user.key("costly"), "")
        .policy(policy("https://costly.test/policy.json", json!({ "list": Value::from_iter(0..6000) })))
}

async fn write_costly(site: &Site, user: &User, posts: usize) -> Result<String> {
    site.commit_all([user.commit(&costly_record(user))]).await?;
    let (author, began) = (site.register().await?, Instant::now());
    let post = |number: usize| {
        (0..300)
            .map(|timeline| user.key(&format!("costly/{timeline}")))
            .fold(Draft::record(author.key(&number.to_string()), "x"), Draft::distribute)
    };
    from_anywhere(0, site.server.address)
        .await?
        .send(&Call::batch((0..posts).map(|number| author.commit(&post(number))))?)
        .await?;
    Ok(format!("Answered after {:.1} s", began.elapsed().as_secs_f64()))
}

async fn read_costly(site: &Site, user: &User, clients: usize, rows: usize) -> Result<String> {
    let records = (0..rows).map(|number| Draft::record(user.key(&format!("costly/{number}")), "x"));
    site.commit_all([costly_record(user)].into_iter().chain(records).map(|draft| user.commit(&draft)))
        .await?;
    let read = async |number: usize| {
        let (mut connection, began) = (from_anywhere(number, site.server.address).await?, Instant::now());
        for _ in 0..3 {
            connection
                .send(&page(user, "costly", 100).listing("\"cckv\"", 0).holding("\"items\":[]", 1))
                .await?;
        }
        anyhow::Ok(began.elapsed() / 3)
    };
    let mut times = try_join_all((0..clients).map(read)).await?;
    Ok(format!("Every row was refused; {:.1} s a page", percentile_ms(&mut times, 50) / 1000.0))
}

/// Each row takes nearly all the steps that one may.
async fn search_costly(site: &Site, user: &User, clients: usize, rows: usize) -> Result<String> {
    let text = || String::from_iter((0..30_000).map(|_| fastrand::char('a'..='b')));
    site.commit_all(
        (0..rows).map(|number| user.commit(&Draft::record(user.key(&format!("long/{number}")), text()))),
    )
    .await?;
    let filter = "search(@.value,'[ab]*a[ab]%7B240%7Dc')";
    let call = Call::get(&format!("/api/v2/search?parent={}&where={filter}", user.key("long")), None)
        .holding("\"items\":[]", 1);
    let began = Instant::now();
    try_join_all(
        (0..clients).map(async |number| from_anywhere(number, site.server.address).await?.send(&call).await),
    )
    .await?;
    Ok(format!("Answered in turn, {:.2} s each", began.elapsed().as_secs_f64() / clients as f64))
}
