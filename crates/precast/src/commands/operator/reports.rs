use anyhow::Result;
use clap::Args;
use precast_node::Action;

use super::perform::perform;
use crate::{
    output::{Format, Rows},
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

    /// Why, for the audit log
    #[arg(long, requires = "dismiss", value_name = "TEXT")]
    reason: Option<String>,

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
        perform(&node, Action::DismissReport(typed.trim().to_ascii_lowercase()), self.reason.as_deref())
            .await
            .map(drop)
    }
}
