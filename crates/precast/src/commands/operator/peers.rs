use anyhow::{Result, ensure};
use clap::Args;
use precast_node::Action;
use precast_protocol::Host;
use serde_json::json;

use super::perform::perform;
use crate::{
    output::{Format, Rows},
    settings::Location,
};

/// Show each other server's state, backlog and given-up deliveries, or block or hide one. The server may be running.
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

    /// Take all that its users have written here out of sight. It deletes nothing, and does not stop new writes
    #[arg(long, group = "action", requires = "peer")]
    hide: bool,

    /// Undo that
    #[arg(long, group = "action", requires = "peer")]
    unhide: bool,

    /// Why, for the audit log
    #[arg(long, requires = "action", value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    location: Location,
}

impl Peers {
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let typed = self.peer.map(|typed| typed.trim().to_ascii_lowercase());
        let peer = typed.as_deref().map(|typed| typed.trim_start_matches("https://").trim_end_matches('/'));
        let actions = [
            (self.block, Action::BlockPeer as fn(Host) -> Action),
            (self.unblock, Action::UnblockPeer),
            (self.hide, Action::HidePeer),
            (self.unhide, Action::UnhidePeer),
        ];
        if let Some((peer, (_, action))) = peer.zip(actions.iter().find(|(is_given, _)| *is_given)) {
            return perform(&node, action(peer.parse()?), self.reason.as_deref()).await.map(drop);
        }
        let mut peers = node.peers().list().await?;
        peers.retain(|report| peer.is_none_or(|peer| report.peer == peer));
        ensure!(
            peer.is_none() || !peers.is_empty(),
            "there is no peer {}; `precast peers` lists them",
            peer.unwrap_or_default()
        );

        if self.retry {
            perform(&node, Action::RetryDeliveries(peer.map(str::to_owned)), self.reason.as_deref())
                .await
                .map(drop)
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
