//! How a command does what the dashboard has a button for.

use anyhow::Result;
use precast_node::{Action, Actor, AdminRole, Done, Node};

use crate::output::terminal;

/// The setting in which a server records its `public-url`, for the commands that print a link.
pub(super) const PUBLIC_URL: &str = "public url";

/// Says on standard error what has been done.
pub(super) async fn perform(node: &Node, action: Action, reason: Option<&str>) -> Result<Done> {
    let done = perform_quietly(node, action, reason).await?;
    done.warning.iter().for_each(terminal::warn);
    terminal::note(&done.message);
    Ok(done)
}

pub(super) async fn perform_quietly(node: &Node, action: Action, reason: Option<&str>) -> Result<Done> {
    let actor = Actor { name: format!("{} (command line)", login_name()), role: AdminRole::Operator };
    Ok(node.administration().perform(&actor, action, reason.unwrap_or_default()).await?)
}

pub(super) fn login_name() -> String {
    ["SUDO_USER", "USER"].iter().find_map(|name| std::env::var(name).ok()).unwrap_or_else(|| "unnamed".into())
}

pub(super) async fn public_url(node: &Node) -> Result<String> {
    Ok(node
        .stored_settings()
        .get(PUBLIC_URL)
        .await?
        .unwrap_or_else(|| format!("https://{}", node.settings().domain)))
}
