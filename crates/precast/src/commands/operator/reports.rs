use anyhow::Result;
use clap::Args;

use crate::{
    output::{Format, Rows, terminal},
    settings::Location,
};

/// Read the abuse reports (CIP-15), oldest first. The server may be running.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast reports --data /var/lib/precast\n  precast reports --dismiss 06fwf2z8000j0q4m5n7h2k3t9c"
)]
pub(crate) struct Reports {
    /// Remove a report that has been dealt with
    #[arg(long, value_name = "ID")]
    dismiss: Option<String>,

    #[command(flatten)]
    location: Location,
}

impl Reports {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let Some(typed) = self.dismiss else {
            let rows = Rows::new(format, &["id", "receivedAt", "reporter", "target", "author", "body"]);
            return rows.of(node.reports().list().await?);
        };
        let id = typed.trim().to_ascii_lowercase();
        let report = node.reports().dismiss(&id).await?;
        terminal::note(format_args!("Dismissed the report {id} about {}.", report["target"]));
        Ok(())
    }
}
