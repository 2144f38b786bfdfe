use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use precast_node::BLOCKED;
use precast_protocol::{Ccid, key::SCHEME};
use serde_json::json;

use super::settings::Location;
use crate::{client::Connection, output::Rows};

/// List, tag, block and remove users. The server may be running, and obeys at once.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast users --data /var/lib/precast\n  precast users block con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3"
)]
pub(crate) struct Users {
    #[command(subcommand)]
    action: Option<Action>,

    #[command(flatten)]
    location: Location,
}

#[derive(Subcommand, Debug)]
enum Action {
    /// List the residents, and everyone else who has tags. This is the default.
    #[command(after_help = "Example:\n  precast users list")]
    List,

    /// Give a user tags, which policies see as requester.tag.
    #[command(
        after_help = "Example:\n  precast users tag con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 role:moderator"
    )]
    Tag(Tags),

    /// Take tags off a user, by their keys.
    #[command(after_help = "Example:\n  precast users untag con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 role")]
    Untag(Tags),

    /// Refuse a user's tokens and commits, wherever that user lives. What it has written stays.
    #[command(after_help = "Example:\n  precast users block con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3")]
    Block(Who),

    /// Undo a block.
    #[command(after_help = "Example:\n  precast users unblock con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3")]
    Unblock(Who),

    /// Close an account, and withdraw all in its namespace. Block it too, or its owner can sign up again.
    #[command(
        after_help = "Example:\n  precast users remove con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 --yes"
    )]
    Remove {
        #[command(flatten)]
        who: Who,

        /// Confirm it. Only the user's own import can bring the documents back
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args, Debug)]
struct Who {
    /// A CCID, or any URI in that user's namespace
    #[arg(value_parser = parse_user)]
    user: Ccid,
}

#[derive(Args, Debug)]
struct Tags {
    #[command(flatten)]
    who: Who,

    /// `key` or `key:value`
    #[arg(required = true, value_delimiter = ',', value_parser = |tag: &str| anyhow::Ok(tag.trim().to_owned()))]
    tags: Vec<String>,
}

impl Users {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        match self.action.unwrap_or(Action::List) {
            Action::List => Rows::new(connection, &["ccid", "account", "domain", "alias", "tags"])
                .of(node.users().await?.iter().map(|user| json!(user)))?,
            Action::Tag(Tags { who, tags }) => node.tag(who.user.as_str(), &tags).await?,
            Action::Untag(Tags { who, tags }) => node.untag(who.user.as_str(), &tags).await?,
            Action::Block(who) => node.tag(who.user.as_str(), &[BLOCKED.into()]).await?,
            Action::Unblock(who) => node.untag(who.user.as_str(), &[BLOCKED.into()]).await?,
            Action::Remove { who, yes } => {
                ensure!(yes, "this withdraws everything that {} has here; add --yes to do it", who.user);
                node.remove_user(&who.user).await?;
            }
        }
        Ok(())
    }
}

/// A report names its target by URI, and that is what gets pasted.
fn parse_user(typed: &str) -> Result<Ccid> {
    let typed = typed.trim().to_ascii_lowercase();
    let rest = [SCHEME, "ccfs://"].iter().find_map(|scheme| typed.strip_prefix(scheme)).unwrap_or(&typed);
    Ok(rest.split(['/', '@']).next().context("it is empty")?.parse()?)
}
