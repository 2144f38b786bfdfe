//! The rows about precast on PostgreSQL.

use anyhow::Result;

use crate::{
    load::compare,
    reads::{PAGES, query, row_at},
    stage::Stage,
    table::{Table, Target},
};

pub(crate) async fn pages(Stage { large, baseline, .. }: &Stage, table: &mut Table) -> Result<()> {
    let (_cluster, replica) = large.on_postgres().await?;
    let data = &replica.data;
    for ((work, listing, limit, _), least) in PAGES.into_iter().zip([2.0, 5.0, 20.0]) {
        let ours = replica.reading_posts(listing, limit).await?.warmed().await?;
        let [ours, theirs] =
            compare([ours, baseline.reading_posts(data, listing, limit).await?.warmed().await?]).await?;
        table.rate(&format!("On PostgreSQL: {work}"), &ours, ("Baseline", &theirs), Target::AtLeast(least));
    }
    for (selector, end) in [("parent", ""), ("prefix", "/")] {
        let page = |key: String| [query(&format!("{selector}={key}{end}"), &row_at(&key))];
        let [ours, like] = replica.against(page(data.timeline()), page(data.small_timeline(0))).await?;
        table.time(
            &format!("On PostgreSQL: the large timeline by `{selector}`"),
            &ours,
            ("Over 1,000 keys", &like),
            1.5,
        );
    }
    Ok(())
}
