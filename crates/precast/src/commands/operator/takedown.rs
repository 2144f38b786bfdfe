use anyhow::Result;
use clap::Args;
use precast_node::{Action, Subject};
use serde_json::json;

use super::perform::perform;
use crate::{
    output::{Format, Rows},
    settings::Location,
};

/// Take a record, an association or a file out of sight, or list what is. The server may be running.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast takedown cckv://example.org/cats/1 --reason Spam\n  precast takedown cckv://example.org/cats/1 --undo"
)]
pub(crate) struct Takedown {
    /// A cckv or ccfs URI, or a file's URL [default: list the take-downs, and who is hidden]
    uri: Option<String>,
    /// Bring it back, within 30 days
    #[arg(long, requires = "uri")]
    undo: bool,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT", requires = "uri")]
    reason: Option<String>,
    #[command(flatten)]
    location: Location,
}

impl Takedown {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        if let Some(uri) = self.uri {
            let action = if self.undo { Action::UndoTakedown(uri) } else { Action::TakeDown(uri) };
            return perform(&node, action, self.reason.as_deref()).await.map(drop);
        }
        let row = |it: precast_node::Takedown| {
            let kind = match it.subject {
                Subject::Document(_) => "document",
                Subject::Peer(_) => "peer",
                Subject::User(_) | Subject::ErasedUser(_) => "user",
            };
            json!({
                "at": it.at.to_string(), "kind": kind, "subject": it.subject.name(),
                "author": it.author, "reason": it.reason, "canBeUndone": it.can_be_undone,
            })
        };
        Rows::new(format, &["at", "kind", "subject", "reason", "canBeUndone"]).of(node
            .takedowns()
            .list()
            .await?
            .into_iter()
            .map(row))
    }
}
