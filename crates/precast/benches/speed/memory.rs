//! The rows about memory and disk.

use std::time::Duration;

use anyhow::Result;

use crate::{
    baseline::Listing,
    cores::Cores,
    http::{Call, Connection},
    reads,
    stage::Stage,
    table::Table,
    writes,
};

pub(crate) async fn footprint(Stage { large, .. }: &mut Stage, table: &mut Table) -> Result<()> {
    let mut loads = [
        large.rereading_posts(Listing::Parent, 100, false).await?,
        large.load(64, writes::to_timeline(&large.data)).await?,
    ];
    let [pages, posts] = loads.each_mut().map(|load| load.run(Duration::from_secs(5)));
    let loaded = large.server.peak_mib(async { tokio::try_join!(pages, posts) }).await?.1;

    large.restart(Cores::Server)?;
    let idle = large.server.anonymous_mib()?;
    let owners: Vec<_> = large.data.open_owners().collect();
    let batch = Call::batch(
        owners.iter().cycle().take(1024).map(|owner| reads::posts(owner, Listing::Parent, 100, None)),
    )?;
    let batched = large.server.peak_mib(Connection::open(large.server.address).await?.send(&batch)).await?.1;

    table.amount("Anonymous memory, idle", (idle, " MiB"), 20.0);
    table.amount(
        "The same after all of the above, under pages of 100 and 64 posting clients",
        (loaded, " MiB"),
        150.0,
    );
    table.amount(
        "The same during a batch of 1,024 full pages, more than idle",
        (batched - idle, " MiB"),
        50.0,
    );
    table.amount("Disk for a record", (large.filled.kib_per_row, " KiB"), 3.0);
    Ok(())
}
