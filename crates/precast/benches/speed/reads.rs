//! The rows about reading.

use std::time::Duration;

use anyhow::Result;

use crate::{
    baseline::Listing,
    calls::{self, at_random, each_once, never_repeating},
    data::{Data, RARE_SCHEMA, SMALL_TIMELINES, User},
    http::{Call, Connection},
    instance::Instance,
    load::{CLIENTS, Load, Sample, compare},
    stage::Stage,
    table::{Table, Target},
};

/// The ordinary pages, each with its least ratio to the baseline.
pub(crate) const PAGES: [(&str, Listing, usize, f64); 3] = [
    ("`parent` page of 10 posts", Listing::Parent, 10, 15.0),
    ("`parent` page of 100 posts", Listing::Parent, 100, 25.0),
    ("`prefix` page of 10 posts, over 1,000 keys", Listing::Prefix, 10, 150.0),
];

pub(crate) fn query(parameters: &str, mark: &str) -> Call {
    Call::get(&format!("/api/v2/query?{parameters}"), None).listing(mark, 10)
}

/// How a row whose key starts with `prefix` shows in an answer.
pub(crate) fn row_at(prefix: &str) -> String {
    format!("\"cckv\":\"{prefix}")
}

pub(crate) fn posts(owner: &User, listing: Listing, limit: usize, token: Option<&str>) -> Call {
    let selector = match listing {
        Listing::Parent => format!("parent={}", owner.posts()),
        Listing::Prefix => format!("prefix={}/", owner.posts()),
    };
    Call::get(&format!("/api/v2/query?{selector}&limit={limit}"), token)
        .listing(&row_at(&owner.posts()), limit)
}

impl Instance {
    async fn reading(&self, calls: impl IntoIterator<Item = Call>) -> Result<Load> {
        self.reading_with(CLIENTS, never_repeating(at_random(calls))).await
    }

    /// A guest reads the newest posts of any owner who allows it, so each page is asked for again and again.
    pub(crate) async fn rereading_posts(
        &self,
        listing: Listing,
        limit: usize,
        is_compressed: bool,
    ) -> Result<Load> {
        let calls = self.data.open_owners().map(|owner| posts(owner, listing, limit, None));
        let calls = calls.map(|call| if is_compressed { call.compressed() } else { call });
        self.reading_with(CLIENTS, at_random(calls)).await
    }

    /// The same pages, with every one read from the store.
    pub(crate) async fn reading_posts(&self, listing: Listing, limit: usize) -> Result<Load> {
        self.reading(self.data.open_owners().map(|owner| posts(owner, listing, limit, None))).await
    }

    pub(crate) async fn against(
        &self,
        calls: impl IntoIterator<Item = Call>,
        yardstick: impl IntoIterator<Item = Call>,
    ) -> Result<[Sample; 2]> {
        compare([self.reading(calls).await?, self.reading(yardstick).await?]).await
    }
}

pub(crate) async fn pages(Stage { large, baseline, floor, .. }: &Stage, table: &mut Table) -> Result<()> {
    let data = &large.data;
    for (work, listing, limit, least) in PAGES {
        let bytes = Connection::open(large.server.address)
            .await?
            .send(&posts(&data.owners[0], listing, limit, None))
            .await?
            .len();
        let floor =
            calls::load(floor.address, CLIENTS, at_random([Call::get(&format!("/?{bytes}"), None)])).await?;
        // By itself, since uncompressed pages would push these out of the cache between turns.
        let compressed =
            large.rereading_posts(listing, limit, true).await?.warmed_for(Duration::from_secs(3)).await?;
        let [ours, theirs] =
            compare([compressed, baseline.reading_posts(data, listing, limit).await?.warmed().await?])
                .await?;
        table.over_baseline(work, &ours, &theirs, least);
        let [plain, uncached, baseline, floor] = compare([
            large.rereading_posts(listing, limit, false).await?,
            large.reading_posts(listing, limit).await?.warmed().await?,
            baseline.reading_posts(data, listing, limit).await?.warmed().await?,
            floor,
        ])
        .await?;
        table.rate("The same uncompressed", &plain, ("Baseline", &baseline), Target::AtLeast(least));
        let target =
            if (listing, limit) == (Listing::Parent, 10) { Target::AtLeast(0.2) } else { Target::None };
        table.rate("The same", &plain, ("Floor", &floor), target);
        table.rate("The same uncompressed and uncached", &uncached, ("Baseline", &baseline), Target::None);

        let as_readers = data.locked_owners().flat_map(|(owner, readers)| {
            readers.map(move |reader| posts(owner, listing, limit, Some(&reader.token())))
        });
        // As many owners, so that the processor's caches favour neither.
        let as_guest = data
            .open_owners()
            .take(data.locked_owners().count())
            .map(|owner| posts(owner, listing, limit, None));
        let [reader, guest] = large.against(as_readers, as_guest).await?;
        table.rate(
            "The same with a subkey token, under an ancestor's policy",
            &reader,
            ("A guest", &guest),
            Target::AtLeast(0.8),
        );
    }
    Ok(())
}

pub(crate) async fn shapes(stage: &Stage, table: &mut Table) -> Result<()> {
    let (large, data) = (&stage.large, &stage.large.data);
    let (timeline, small) = (data.timeline(), data.small_timeline(0));
    let deepest = format!("&until={}", data.post_time(60));
    for (work, selector, end, more) in [
        ("`parent`, first page", "parent", "", ""),
        ("`parent`, deepest page", "parent", "", &deepest),
        ("`prefix`, first page", "prefix", "/", ""),
        ("`prefix`, deepest page", "prefix", "/", &deepest),
        ("`orderby=key`", "parent", "", "&orderby=key"),
    ] {
        let page = |key: &str, more: &str| [query(&format!("{selector}={key}{end}{more}"), &row_at(key))];
        let [ours, like] = large
            .against(page(&timeline, more), page(&small, if more == deepest { "" } else { more }))
            .await?;
        table.time(&format!("The large timeline by {work}"), &ours, ("Over 1,000 keys", &like), 1.5);
    }
    let everything = || query("prefix=cckv://", &row_at(""));
    // One page against one page, so that the processor's caches favour neither.
    let of_one = [posts(&data.owners[0], Listing::Prefix, 10, None)];
    let [ours, like] = large.against([everything()], of_one).await?;
    table.time("`prefix=cckv://`", &ours, ("Over 1,000 keys", &like), 1.5);

    for (scope, selector, mark) in [
        ("the large timeline", format!("parent={timeline}"), row_at(&timeline)),
        ("`cckv://`", "prefix=cckv://".into(), row_at("")),
    ] {
        // The smaller data has too few of them to fill a page.
        let rows = if data.owners.len() < 1000 { 1 } else { 10 };
        for (filter, value) in [("schema", RARE_SCHEMA), ("author", data.rare.ccid())] {
            let filtered =
                Call::get(&format!("/api/v2/query?{selector}&{filter}={value}&limit={rows}"), None)
                    .listing(value, rows);
            let [ours, plain] = large.against([filtered], [query(&selector, &mark)]).await?;
            table.time(
                &format!("`{filter}` of 1 record in 10,000, under {scope}"),
                &ours,
                ("No filter", &plain),
                5.0,
            );
        }
    }

    let roots = |end: &'static str| {
        data.open_owners()
            .map(move |owner| query(&format!("prefix={}{end}", owner.root()), &row_at(&owner.root())))
    };
    let [ours, whole] = large.against(roots(""), roots("/")).await?;
    table.time("`prefix=cckv://<owner>`", &ours, ("With the final `/`", &whole), 3.0);
    worst_prefix(stage, table).await
}

async fn worst_prefix(Stage { large, baseline, .. }: &Stage, table: &mut Table) -> Result<()> {
    let prefix = format!("{}/old", large.data.archive());
    let worst = || {
        large.reading_with(
            1,
            never_repeating(at_random([query(&format!("prefix={prefix}"), &row_at(&prefix))])),
        )
    };
    let [ours, theirs] =
        compare([worst().await?, baseline.reading(1, Listing::Prefix, vec![prefix.clone()], 10).await?])
            .await?;
    table.time("The worst prefix that ends inside a segment, one client", &ours, ("Baseline", &theirs), 0.05);

    let ordinary = at_random(large.data.open_owners().map(|owner| posts(owner, Listing::Parent, 10, None)));
    let (mut ordinary, mut worst, duration) =
        (large.load(1, never_repeating(ordinary)).await?, worst().await?, Duration::from_secs(3));
    let (beside, _) =
        tokio::try_join!(ordinary.run_paced(duration, Duration::from_millis(2)), worst.run(duration))?;
    table.compare(
        "A page of 10 beside it",
        &beside,
        ("That prefix", &ours),
        (beside.percentile_ms(50) / ours.percentile_ms(50), "× the p50"),
        Target::AtMost(0.25),
    );
    Ok(())
}

pub(crate) async fn scale(Stage { large, small, .. }: &Stage, table: &mut Table) -> Result<()> {
    for (work, listing, limit, _) in PAGES {
        let loads = [large.reading_posts(listing, limit).await?, small.reading_posts(listing, limit).await?];
        let [ours, tenth] = compare(loads).await?;
        table.time(work, &ours, ("A tenth of the data", &tenth), 1.5);
    }
    Ok(())
}

pub(crate) async fn social(Stage { large, .. }: &Stage, table: &mut Table) -> Result<()> {
    let data = &large.data;
    let timelines: Vec<String> = (0..SMALL_TIMELINES).map(|number| data.small_timeline(number)).collect();
    let recent = Call::get(&format!("/api/v2/timeline/recent?uris={}", timelines.join(",")), None)
        .holding("\"href\"", 16);
    let counts = Call::get(&format!("/api/v2/association-counts?uri={}", data.liked_post()), None);
    let counts = counts.holding(&format!("like.json\":{}}}", data.post_count() / 10), 1);
    let loads = [
        large.reading([recent]).await?,
        large.reading([counts]).await?,
        large.reading([posts(&data.owners[0], Listing::Parent, 10, None)]).await?,
    ];
    let [recent, counts, page] = compare(loads).await?;
    table.time("`timeline.recent` over 21 timelines", &recent, ("A page of 10", &page), 5.0);
    table.time("Association counts of the most liked post", &counts, ("A page of 10", &page), 2.0);
    Ok(())
}

pub(crate) async fn batch(Stage { large, .. }: &Stage, table: &mut Table) -> Result<()> {
    // More than a measurement uses up, so that hardly any answer comes from a cache.
    let batches =
        (0..8000).map(|_| Call::batch(resolves(&large.data).take(100))).collect::<Result<Vec<_>>>()?;
    let singles = Vec::from_iter(resolves(&large.data).take(200_000));
    let loads = [
        large.reading_with(1, each_once(batches.into_iter())).await?,
        large.reading_with(1, each_once(singles.into_iter())).await?,
    ];
    let [batched, alone] = compare(loads).await?;
    table.batch("Batch of 100 resolves", &batched, &alone, 4.0);
    Ok(())
}

fn resolves(data: &Data) -> impl Iterator<Item = Call> {
    let numbers = std::iter::repeat_with(|| fastrand::usize(..data.post_count()))
        .filter(|&number| data.is_public(number));
    numbers
        .map(|number| data.post_key(number))
        .map(|key| Call::get(&format!("/api/v2/resolve?uri={key}"), None).holding(&row_at(&key), 1))
}
