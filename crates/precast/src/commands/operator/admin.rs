//! `admin-link`, `admin-sessions`, `audit` and `jobs`. The server may be running.

use anyhow::Result;
use clap::Args;
use precast_http::sign_in_link;
use precast_node::{Action, Actor, AdminRole};
use precast_protocol::Ccid;
use serde_json::json;

use super::perform::{login_name, perform, public_url};
use crate::{
    output::{Format, Rows, print_line},
    settings::Location,
};

/// Print a link that signs in to the dashboard. It works once, for ten minutes.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast admin-link --data /var/lib/precast\n  precast admin-link --moderator Emi"
)]
pub(crate) struct AdminLink {
    /// Make it for a moderator of this name, who handles only reports and users
    #[arg(long, value_name = "NAME")]
    moderator: Option<String>,
    /// The operator's name in the audit log [default: your login name]
    #[arg(long, conflicts_with = "moderator")]
    name: Option<String>,
    #[command(flatten)]
    location: Location,
}

/// List who is signed in to the dashboard, or sign someone out.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast admin-sessions\n  precast admin-sessions --end 5f1d7c0e9a2b4c6d8e0f1a2b3c4d5e6f"
)]
pub(crate) struct AdminSessions {
    /// End this session, or withdraw this link
    #[arg(long, value_name = "ID")]
    end: Option<String>,
    #[command(flatten)]
    location: Location,
}

/// Show what operators and moderators have done, the newest first.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast audit --limit 20")]
pub(crate) struct Audit {
    /// Only what was done to this user
    #[arg(long, value_name = "CCID")]
    user: Option<Ccid>,
    /// The most entries to show
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
    #[command(flatten)]
    location: Location,
}

/// Show the background jobs by kind. `precast peers` has the deliveries.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast jobs --retry")]
pub(crate) struct Jobs {
    /// Try the failed ones again now
    #[arg(long)]
    retry: bool,
    #[command(flatten)]
    location: Location,
}

impl AdminLink {
    pub(crate) async fn run(self) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let role = if self.moderator.is_some() { AdminRole::Moderator } else { AdminRole::Operator };
        let holder = Actor { name: self.moderator.or(self.name).unwrap_or_else(login_name), role };
        let token = perform(&node, Action::MakeSignInLink(holder), None).await?.secret.unwrap_or_default();
        print_line(&sign_in_link(&public_url(&node).await?, &token))
    }
}

impl AdminSessions {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        if let Some(id) = self.end {
            return perform(&node, Action::EndSession(id.trim().to_ascii_lowercase()), None).await.map(drop);
        }
        let rows = Rows::new(format, &["id", "name", "role", "isLink", "beganAt", "expiresAt"]);
        rows.of(node.administration().sessions().await?.iter().map(|session| json!(session)))
    }
}

impl Audit {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let entries = node
            .administration()
            .audit_log(self.user.as_ref().map(Ccid::as_str), "", self.limit as usize)
            .await?;
        Rows::new(format, &["at", "who", "action", "subject", "reason"])
            .of(entries.iter().map(|entry| json!(entry)))
    }
}

impl Jobs {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        if self.retry {
            return perform(&node, Action::RetryJobs, None).await.map(drop);
        }
        let jobs = node.administration().jobs().await?;
        Rows::new(format, &["kind", "waiting", "givenUp", "error"]).of(jobs.iter().map(|job| json!(job)))
    }
}
