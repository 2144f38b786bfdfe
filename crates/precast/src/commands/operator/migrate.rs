use anyhow::{Context, Result};
use clap::Args;
use precast_store::Source;

use super::transfer::transfer;
use crate::{output::terminal, settings::storage::Storage};

/// Copy everything, the server key included, between a data folder and PostgreSQL. Stop the server first.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  precast migrate-store --from /var/lib/precast --to postgres://precast@localhost/precast"
)]
pub(crate) struct MigrateStore {
    /// A data folder or a postgres:// URL. It is left as it is
    #[arg(long, env = "PRECAST_MIGRATE_FROM", hide_env_values = true, value_name = "STORE")]
    from: String,

    /// A new data folder, or the URL of an empty database
    #[arg(long, env = "PRECAST_MIGRATE_TO", hide_env_values = true, value_name = "STORE")]
    to: String,
}

impl MigrateStore {
    pub(crate) async fn run(self) -> Result<()> {
        // Parsed here, since clap would quote a URL with its password.
        let (from, to): (Storage, Storage) =
            (self.from.parse().context("--from")?, self.to.parse().context("--to")?);
        let copied = transfer((&from, Source::Stopped), &to).await?;
        copied.conclude(&from)?;
        terminal::note(format_args!("Copied and verified {}. Serve from {to} now.", copied.amount));
        Ok(())
    }
}
