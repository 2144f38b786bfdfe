//! The rows about committing. Posts are signed beforehand, so that signing is not measured.

use std::time::Duration;

use anyhow::{Result, bail};
use precast_protocol::{Document, SignedDocument};

use crate::{
    calls::{Calls, each_once},
    data::{Data, now},
    fill::commit,
    http::{Call, Connection},
    instance::Instance,
    load::{Sample, compare},
    stage::{OTHER, Stage},
    table::{Table, Target},
};

pub(crate) const CLIENTS: usize = 64;
const WIDE_DESTINATIONS: usize = 400;
/// More than a measurement uses up.
const POSTS: usize = 30_000;

fn new_posts(data: &Data, destinations: &[String], count: usize) -> Vec<SignedDocument> {
    (0..count).map(|_| data.owners[fastrand::usize(..data.owners.len())].new_post(destinations)).collect()
}

fn one_by_one(posts: &[SignedDocument]) -> Calls {
    each_once(posts.iter().map(commit).collect::<Vec<_>>().into_iter())
}

pub(crate) fn to_timeline(data: &Data) -> Calls {
    one_by_one(&new_posts(data, &[data.timeline()], POSTS))
}

pub(crate) async fn commits(Stage { large, other, baseline, .. }: &Stage, table: &mut Table) -> Result<()> {
    let data = &large.data;
    let batches = new_posts(data, &[], POSTS)
        .chunks(100)
        .map(|posts| Call::batch(posts.iter().map(commit)))
        .collect::<Result<Vec<_>>>()?;
    let loads = [
        large.load(1, each_once(batches.into_iter())).await?,
        large.load(1, one_by_one(&new_posts(data, &[], POSTS / 3))).await?,
    ];
    let [batched, alone] = compare(loads).await?;
    table.batch("Batch of 100 commits, durable and in order", &batched, &alone, 3.0);

    let theirs = baseline.posting(CLIENTS, new_posts(data, &[data.timeline()], POSTS / 10)).await?;
    let posts = new_posts(data, &[data.timeline()], POSTS);
    let [ours, theirs] = compare([large.load(CLIENTS, one_by_one(&posts)).await?, theirs]).await?;
    check_delivered(large, &posts[..ours.spans.len()]).await?;
    table.over_baseline("Durable verified posts to one timeline, 64 clients", &ours, &theirs, 5.0);
    if let Some(other) = other {
        other.large.warm_up()?;
        let posting = async |instance: &Instance| instance.load(CLIENTS, to_timeline(&instance.data)).await;
        let [ours, theirs] = compare([posting(large).await?, posting(&other.large).await?]).await?;
        table.rate("The same", &ours, (OTHER, &theirs), Target::None);
    }

    wide_post(large, table, CLIENTS).await?;
    wide_post(large, table, 1).await
}

/// A refused delivery would be cheaper, and its commit would not say so.
async fn check_delivered(large: &Instance, posts: &[SignedDocument]) -> Result<()> {
    let mut connection = Connection::open(large.server.address).await?;
    for post in posts {
        let Document { key: Some(href), distributes, .. } = post.parse()? else { bail!("a post has no key") };
        for timeline in distributes {
            let row = timeline.reference_key(href.as_str())?;
            let target = format!("/api/v2/query?parent={timeline}&orderby=key&since={row}&until={row}");
            // A row that is hidden from guests still gives the page its cursor.
            connection.send(&Call::get(&target, None).holding(&format!("\"prev\":\"{row}"), 1)).await?;
        }
    }
    Ok(())
}

/// Of the other commits, only those count that were under way during a wide post.
async fn wide_post(large: &Instance, table: &mut Table, clients: usize) -> Result<()> {
    let (data, duration) = (&large.data, Duration::from_secs(3));
    let destinations: Vec<String> =
        (0..WIDE_DESTINATIONS).map(|number| format!("{}/inboxes/{number}", data.host.root())).collect();
    let inboxes = destinations.iter().map(|key| commit(&data.new_timeline(key.clone(), now())));
    Connection::open(large.server.address).await?.send(&Call::batch(inboxes)?).await?;
    let wide_posts = new_posts(data, &destinations, 15);
    let mut wide = large.load(1, one_by_one(&wide_posts)).await?;
    let mut others = large.load(clients, to_timeline(data)).await?;
    let usual = others.run(duration).await?;
    let (mut beside, wide): (Sample, Sample) =
        tokio::try_join!(others.run(duration), wide.run_paced(duration, duration / 15))?;
    check_delivered(large, &wide_posts[..wide.spans.len()]).await?;
    beside.spans.retain(|span| wide.spans.iter().any(|wide| span.start < wide.end && wide.start < span.end));
    beside.elapsed = wide.spans.iter().map(|span| span.end - span.start).sum();
    let work = format!("Commits of {clients} beside a post with 400 destinations");
    table.compare(
        &work,
        &beside,
        ("Without it", &usual),
        (beside.percentile_ms(99) / usual.percentile_ms(99), "× the p99"),
        Target::AtMost(10.0),
    );
    Ok(())
}
