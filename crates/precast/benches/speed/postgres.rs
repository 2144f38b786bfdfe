//! The rows about precast on PostgreSQL.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use url::Url;

use crate::{
    baseline::Listing,
    clients::new_pages,
    cluster::{Cluster, psql},
    instance::Instance,
    link::Link,
    load::{CLIENTS, Sample, compare, compare_for},
    reads::{PAGES, query, row_at},
    stage::{OTHER, Stage},
    table::{Table, Target},
    writes,
};

const DELAY: Duration = Duration::from_millis(1);

/// With the delay, the first release takes seconds for one group of commits.
const TURN_WITH_DELAY: Duration = Duration::from_secs(2);

/// Into the system's cache, like the other stores' files. They are more than the database's own buffers hold.
const WARM_UP: &str = "CREATE EXTENSION IF NOT EXISTS pg_prewarm; \
    SELECT pg_prewarm(oid, 'read') FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'i')";

pub(crate) async fn pages(Stage { large, baseline, .. }: &Stage, table: &mut Table) -> Result<()> {
    let cluster = large.copy_to_postgres()?;
    psql(&cluster.url("postgres"), WARM_UP);
    let replica = large.replica(&cluster.url("postgres")).await?;
    let (data, mut samples) = (&replica.data, Vec::new());
    for ((work, listing, limit, _), least) in PAGES.into_iter().zip([2.0, 5.0, 20.0]) {
        let ours = replica.rereading_posts(listing, limit, true).await?.warmed().await?;
        let theirs = baseline.reading_posts(data, listing, limit).await?.warmed().await?;
        let [ours, uncached, theirs] =
            compare([ours, replica.reading_posts(listing, limit).await?, theirs]).await?;
        table.rate(&format!("On PostgreSQL: {work}"), &ours, ("Baseline", &theirs), Target::AtLeast(least));
        table.rate("The same uncompressed and uncached", &uncached, ("Baseline", &theirs), Target::None);
        samples.extend([ours, uncached]);
    }
    for (selector, end) in [("parent", ""), ("prefix", "/")] {
        let page = |key: String| [query(&format!("{selector}={key}{end}"), &row_at(&key))];
        let [ours, like] = replica.against(page(data.timeline()), page(data.small_timeline(0))).await?;
        let work = format!("On PostgreSQL: the large timeline by `{selector}`");
        table.time(&work, &ours, ("Over 1,000 keys", &like), 1.5);
        samples.extend([ours, like]);
    }
    let anywhere = replica.reading_with(CLIENTS, new_pages(data, true)).await?.warmed().await?;
    let [ours, first] = compare([anywhere, replica.reading_posts(Listing::Parent, 10).await?]).await?;
    let work = "On PostgreSQL: compressed pages of 10 whose URL never repeats";
    table.rate(work, &ours, ("First pages, uncached", &first), Target::None);
    samples.extend([ours, first]);
    let least = samples.iter().filter_map(Sample::share_beside).fold(1.0, f64::min);
    table.at_least("Of 100 commits a second beside any such load, the fewest", (100.0 * least, ""), 100.0);
    Ok(())
}

/// On the smaller data, since round trips do not depend on how much is stored.
pub(crate) async fn posts_with_delay(Stage { small, other, .. }: &Stage, table: &mut Table) -> Result<()> {
    let work = "On PostgreSQL with 1 ms of delay: posts to one timeline, 64 clients";
    let (_cluster, _link, ours) = behind_link(small).await?;
    let posting =
        async |replica: &Instance| replica.load(writes::CLIENTS, writes::to_timeline(&replica.data)).await;
    let Some(other) = other else {
        let [ours] = compare_for([posting(&ours).await?], TURN_WITH_DELAY).await?;
        table.figures(work, Default::default(), "", (ours.rate(), " a second"), Target::None);
        return Ok(());
    };
    let (_cluster, _link, theirs) = behind_link(&other.small).await?;
    let [ours, theirs] =
        compare_for([posting(&ours).await?, posting(&theirs).await?], TURN_WITH_DELAY).await?;
    table.rate(work, &ours, (OTHER, &theirs), Target::AtLeast(10.0));
    Ok(())
}

async fn behind_link(instance: &Instance) -> Result<(Cluster, Link, Instance)> {
    let (cluster, link) = (instance.copy_to_postgres()?, Link::new(DELAY).await?);
    let mut url: Url = cluster.url("postgres").parse()?;
    link.target.send_replace(Some(SocketAddr::from(([127, 0, 0, 1], url.port().context("no port")?))));
    url.set_port(Some(link.address.port())).ok().context("no host")?;
    let replica = instance.replica(url.as_str()).await?;
    Ok((cluster, link, replica))
}
