use anyhow::{Context, Result};
use clap::Args;
use precast_store::{Source, Stage};

use super::storage::{KEY_NOTE, Storage};
use crate::terminal;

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
        terminal::note(format_args!("Copied and verified {copied} entries and notes. Serve from {to} now."));
        Ok(())
    }
}

/// Copies a store and its key, with progress, and gives the number of entries and notes.
pub(super) async fn transfer((from, state): (&Storage, Source), to: &Storage) -> Result<u64> {
    let (key, source) = from.open().await?;
    to.put_key_file(&key)?;
    let destination = to.store().await?;

    let progress = terminal::progress("copied", None);
    let report = |stage: Stage| match stage {
        Stage::Copying(done) => progress.set_position(done),
        Stage::Committing => progress.set_message("copied; building indexes"),
        Stage::Verifying(done) => {
            progress.set_message("verified");
            progress.set_position(done);
        }
    };
    let key_note = (KEY_NOTE.0, KEY_NOTE.1, matches!(to, Storage::Database(_)).then(|| key.to_hex()));
    precast_store::copy((&*source, state), &*destination, key_note, report)
        .await
        .with_context(|| format!("cannot copy {from} to {to}"))
}
