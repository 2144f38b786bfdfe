//! The benchmark: `cargo bench --bench speed`. `docs/performance.md` describes its data and its method.

mod backup;
mod baseline;
mod calls;
mod chart;
mod clients;
#[path = "../../tests/it/harness/cluster.rs"]
mod cluster;
mod cores;
mod dashboard;
mod data;
mod deliveries;
mod files;
mod fill;
mod floor;
mod home_view;
#[path = "../common/http.rs"]
mod http;
mod instance;
mod link;
mod load;
mod memory;
mod nginx;
mod postgres;
mod reads;
mod search;
#[path = "../common/server.rs"]
mod server;
mod stage;
mod table;
mod takeover;
mod workers;
mod writes;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use crate::{
    stage::{Instances, Stage},
    table::Table,
};

/// Sets up precast and its yardsticks, measures them, and prints a table.
#[derive(Parser)]
struct Options {
    /// Use a tenth of the data
    #[arg(long)]
    quick: bool,
    /// Measure only these groups of rows
    #[arg(long, value_delimiter = ',')]
    only: Vec<Group>,
    /// Keep the data in this folder, and use what an earlier run left there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Another precast binary, to compare with in the groups clients, commits, database-writes, backup and deliveries
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Write the chart to this file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Be the floor's server
    #[arg(long, hide = true)]
    floor: bool,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Group {
    Clients,
    Pages,
    Shapes,
    Scale,
    Social,
    Batch,
    Search,
    Files,
    Postgres,
    DatabaseWrites,
    Commits,
    Memory,
    Workers,
    Backup,
    Dashboard,
    Deliveries,
    Takeover,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if options.floor {
        return floor::serve().await;
    }
    let (mut groups, mut table) = (Group::value_variants().to_vec(), Table::start());
    groups.retain(|group| options.only.is_empty() || options.only.contains(group));
    let against = options.against.map(std::path::absolute).transpose()?;
    // These two bring their own data.
    if groups.contains(&Group::Deliveries) {
        deliveries::backlog(against.as_deref(), &mut table).await?;
    }
    if groups.contains(&Group::Takeover) {
        takeover::memory(&mut table).await?;
    }
    if groups.iter().all(|group| matches!(group, Group::Deliveries | Group::Takeover)) {
        return Ok(());
    }
    let instances = Instances::set_up(options.quick, options.keep, against.as_deref()).await?;
    // It has no use for the baseline, whose data takes minutes to copy.
    if options.only == [Group::Dashboard] {
        return dashboard::pages(&instances.small, &instances.large, &mut table).await;
    }
    let mut stage = Stage::set_up(instances).await?;
    for group in groups {
        stage.large.warm_up()?;
        stage.small.warm_up()?;
        match group {
            Group::Clients => clients::cpu(&stage, &mut table).await?,
            Group::DatabaseWrites => postgres::posts_with_delay(&stage, &mut table).await?,
            Group::Workers => workers::contention(&mut stage.large, &mut table).await?,
            Group::Backup => backup::backups(&stage, &mut table).await?,
            Group::Pages => reads::pages(&stage, &mut table).await?,
            Group::Shapes => reads::shapes(&stage, &mut table).await?,
            Group::Scale => reads::scale(&stage, &mut table).await?,
            Group::Social => reads::social(&stage, &mut table).await?,
            Group::Batch => reads::batch(&stage, &mut table).await?,
            Group::Search => {
                search::scans(&stage, &mut table).await?;
                search::empty_polls(&stage, &mut table).await?;
            }
            Group::Files => files::serving(&stage, &mut table).await?,
            Group::Postgres => postgres::pages(&stage, &mut table).await?,
            Group::Commits => writes::commits(&stage, &mut table).await?,
            Group::Dashboard => dashboard::pages(&stage.small, &stage.large, &mut table).await?,
            Group::Deliveries | Group::Takeover => {}
            Group::Memory => memory::footprint(&mut stage, &mut table).await?,
        }
    }
    if let Some(path) = options.chart {
        std::fs::write(path, chart::draw(&table.charted))?;
    }
    Ok(())
}
