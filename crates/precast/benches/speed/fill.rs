//! Commits the benchmark's data to a server.

use std::{net::SocketAddr, path::Path, time::Instant};

use anyhow::Result;
use precast_protocol::{SignedDocument, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::mpsc;

use crate::{
    data::{Data, POSTS_PER_OWNER, User},
    http::{Call, Connection},
};

const COMMITS_PER_BATCH: usize = 500;

/// What is remembered of filling a data folder.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Filled {
    pub(crate) start_nanos: i64,
    pub(crate) kib_per_row: f64,
}

pub(crate) fn commit(signed: &SignedDocument) -> Call {
    Call::commit(&json!(signed).to_string())
}

pub(crate) fn register(user: &User) -> Call {
    Call::post("/api/v2/register", "application/json", json!(user.entity).to_string().as_bytes())
}

/// Commits all the data over HTTP, to the server of `folder`. The first post is dated `start`.
pub(crate) async fn fill(server: SocketAddr, folder: &Path, owners: usize, start: Time) -> Result<Filled> {
    let began = Instant::now();
    eprintln!("Committing the documents of {owners} owners");
    let mut connection = Connection::open(server).await?;
    for user in Data::new(owners, start)?.users() {
        connection.send(&register(user)).await?;
    }
    commit_all(&mut connection, owners, start, |data| Box::new(data.preliminaries().into_iter())).await?;
    commit_all(&mut connection, owners, start, |data| {
        Box::new((0..data.post_count()).map(|number| data.post(number)))
    })
    .await?;
    // The small timelines' rows and the preliminaries are on disk too, and are not counted.
    let kib_per_row =
        folder.join("data.mdb").metadata()?.len() as f64 / 1024.0 / ((owners * POSTS_PER_OWNER) as f64 * 1.2);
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
