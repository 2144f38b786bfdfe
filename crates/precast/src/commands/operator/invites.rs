//! `invite` and `invites`. The server may be running.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use precast_http::invitation_link;
use precast_node::Action;
use precast_protocol::Token;
use serde_json::json;

use super::perform::{perform, perform_quietly, public_url};
use crate::{
    output::{Format, Rows, print_line},
    settings::Location,
};

/// Print an invite that is good for one account, or for several.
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

    /// How many accounts it is good for
    #[arg(long, value_name = "N", default_value_t = 1)]
    uses: u32,

    /// Print it as a link that leads to the web app's sign-up
    #[arg(long)]
    link: bool,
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
        let node = self.location.storage()?.attach().await?;
        let invite = Action::Invite { uses: self.uses, valid_for: self.valid_for, note: self.note };
        let code = perform_quietly(&node, invite, None).await?.secret.unwrap_or_default();
        print_line(&if self.link { invitation_link(&public_url(&node).await?, &code) } else { code })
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
        perform(&node, Action::RevokeInvite(id), None).await.map(drop)
    }
}
