//! A store that cannot grow, and then can again.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use precast_protocol::Draft;
use rlimit::{INFINITY, Resource, prlimit};
use tokio::io::AsyncWriteExt;

use crate::site::Site;

pub(crate) async fn run() -> Result<()> {
    let site = Site::start("")?;
    let (user, mut connection) = (site.register().await?, site.connect().await?);
    let limit_files =
        |bytes: u64| prlimit(site.server.id() as i32, Resource::FSIZE, Some((bytes, INFINITY)), None);
    // It ends inside a page, so that a write is cut short too.
    limit_files(site.folder.path().join("data.mdb").metadata()?.len() + 1_000_000)?;

    let (mut stored, mut refused) = (BTreeSet::new(), Vec::new());
    while refused.len() < 3 {
        let key = user.key(&format!("posts/{}", stored.len() + refused.len()));
        let commit = user.commit(&Draft::record(&key, "x".repeat(20_000)));
        connection.stream.write_all(&commit.request).await?;
        match connection.answer().await? {
            (200, _) => _ = stored.insert(key),
            (507, body) if String::from_utf8_lossy(&body).contains("disk is full") => refused.push(commit),
            other => anyhow::bail!("{other:?}"),
        }
    }
    ensure!(site.list(&user.key("posts/")).await? == stored, "what is read differs from what was answered");
    site.check()?;

    limit_files(INFINITY)?;
    for commit in &refused {
        connection.send(commit).await?;
    }
    ensure!(
        site.list(&user.key("posts/")).await?.len() == stored.len() + refused.len(),
        "it has not recovered"
    );
    site.check()?;
    println!(
        "A full disk: after {} commits, further ones got 507. Reads went on, and with room those were taken.",
        stored.len()
    );
    Ok(())
}
