use anyhow::{Result, ensure};
use clap::Args;
use precast_node::{BLOCKED, Node};
use precast_protocol::Host;
use serde_json::json;

use crate::{
    output::{Format, Rows, terminal},
    settings::Location,
};

/// Show each other server's state, backlog and given-up deliveries, or block one. The server may be running.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast peers --data /var/lib/precast\n  precast peers example.org --given-up\n  precast peers example.org --retry"
)]
pub(crate) struct Peers {
    /// Only this peer
    peer: Option<String>,

    /// List the deliveries that were given up, and why
    #[arg(long, group = "action")]
    given_up: bool,

    /// Send the backlog now, and the given-up deliveries again
    #[arg(long, group = "action")]
    retry: bool,

    /// Refuse its users, and call it no more. What they have written stays
    #[arg(long, group = "action", requires = "peer")]
    block: bool,

    /// Undo a block, and send it the deletes that the block has held back
    #[arg(long, group = "action", requires = "peer")]
    unblock: bool,

    #[command(flatten)]
    location: Location,
}

impl Peers {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let typed = self.peer.map(|typed| typed.trim().to_ascii_lowercase());
        let peer = typed.as_deref().map(|typed| typed.trim_start_matches("https://").trim_end_matches('/'));
        if let Some(peer) = peer.filter(|_| self.block || self.unblock) {
            let peer = peer.parse::<Host>()?;
            terminal::note(if self.block {
                block(&node, peer.as_str()).await?
            } else {
                unblock(&node, peer.as_str()).await?
            });
            return Ok(());
        }
        let mut peers = node.peers().list().await?;
        peers.retain(|report| peer.is_none_or(|peer| report.peer == peer));
        ensure!(
            peer.is_none() || !peers.is_empty(),
            "there is no peer {}; `precast peers` lists them",
            peer.unwrap_or_default()
        );

        if self.retry {
            let revived = node.peers().retry(peer).await?;
            let whom = peer.unwrap_or("every peer");
            terminal::note(format_args!(
                "The backlog for {whom} is due now, with {revived} given-up deliveries."
            ));
            Ok(())
        } else if self.given_up {
            let rows = Rows::new(format, &["peer", "givenUpAt", "kind", "uri", "error"]);
            rows.of(node.peers().given_up(peer).await?.iter().map(|delivery| json!(delivery)))
        } else {
            let rows = Rows::new(
                format,
                &["peer", "state", "backlog", "givenUp", "deliveredAt", "retryAt", "error"],
            );
            rows.of(peers.iter().map(|report| json!(report)))
        }
    }
}

async fn block(node: &Node, peer: &str) -> Result<String> {
    if !node.peers().list().await?.iter().any(|report| report.peer == peer) {
        terminal::warn(format_args!("{peer} is not among the peers that are known here"));
    }
    Ok(match node.tags().add(peer, &[BLOCKED.into()]).await? {
        true => format!("Blocked {peer}. What its users have written stays."),
        false => format!("{peer} was blocked already."),
    })
}

async fn unblock(node: &Node, peer: &str) -> Result<String> {
    let held_back = node.peers().held_back(peer).await?;
    let was_blocked = node.tags().remove(peer, &[BLOCKED.into()]).await?;
    let too_old = node.peers().held_back(peer).await?;
    if too_old > 0 {
        terminal::warn(format_args!(
            "{too_old} deletes and unacks are over seven days old, and no server takes those, so {peer} keeps what \
             they took back; `precast peers {peer} --given-up` lists them"
        ));
    }
    Ok(match was_blocked {
        true => format!(
            "Unblocked {peer}. {} deletes and unacks are sent to it now.",
            held_back.saturating_sub(too_old)
        ),
        false => format!("{peer} was not blocked."),
    })
}
