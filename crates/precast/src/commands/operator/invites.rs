//! `invite` and `invites`. The server may be running.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use precast_protocol::Token;
use serde_json::json;

use crate::{
    output::{Format, Rows, print_line, terminal},
    settings::Location,
};

/// Print an invite that is good for one account.
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  precast invite --data /var/lib/precast --valid-for 2days --note 'for Emi'"
)]
pub(crate) struct Invite {
    #[command(flatten)]
    location: Location,

    /// How long it can be used
    #[arg(long, value_name = "DURATION", default_value = "7days", value_parser = humantime::parse_duration)]
    valid_for: Duration,

    /// Whom it is for, to be shown by `precast invites`
    #[arg(long, value_name = "TEXT")]
    note: Option<String>,
}

/// List the invites, and who has used each.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast invites --data /var/lib/precast\n  precast invites --revoke 5f1d7c0e9a2b4c6d8e0f1a2b3c4d5e6f"
)]
pub(crate) struct Invites {
    #[command(flatten)]
    location: Location,

    /// Make an unused invite worthless, by its id or by the invite itself
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
}

impl Invite {
    pub(crate) async fn run(self) -> Result<()> {
        print_line(
            &self
                .location
                .storage()?
                .attach()
                .await?
                .accounts()
                .issue_invite(self.valid_for, self.note)
                .await?,
        )
    }
}

impl Invites {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let Some(typed) = self.revoke.as_deref().map(str::trim) else {
            let rows = Rows::new(format, &["id", "state", "expiresAt", "note", "usedBy"]);
            return rows.of(node.accounts().invites().await?.iter().map(|invite| json!(invite)));
        };
        let id = typed
            .parse::<Token>()
            .ok()
            .and_then(|token| token.claims.id)
            .unwrap_or(typed.to_ascii_lowercase());
        node.accounts().revoke_invite(&id).await?;
        terminal::note(format_args!("Revoked the invite {id}."));
        Ok(())
    }
}
