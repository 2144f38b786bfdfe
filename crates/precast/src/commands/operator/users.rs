use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use precast_node::{BLOCKED, Node};
use precast_protocol::{Ccid, Owner, Resource, Uri, key::SCHEME};
use serde_json::json;

use crate::{
    output::{Format, Rows, terminal},
    settings::Location,
};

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
    /// A CCID, or the URI of a document that the user has written in its own namespace
    #[arg(value_parser = parse_user)]
    user: Uri,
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
    pub(crate) async fn run(self, format: Format) -> Result<()> {
        let node = self.location.storage()?.attach().await?;
        let block = [BLOCKED.to_owned()];
        let done = match self.action.unwrap_or(Action::List) {
            Action::List => {
                let rows = Rows::new(format, &["ccid", "account", "domain", "alias", "tags"]);
                return rows.of(node.accounts().users().await?.iter().map(|user| json!(user)));
            }
            Action::Tag(Tags { who, tags }) => {
                let (ccid, listed) = (who.ccid(&node).await?, tags.join(", "));
                match node.tags().add(ccid.as_str(), &tags).await? {
                    true => format!("Tagged {ccid} with {listed}."),
                    false => format!("{ccid} had {listed} already."),
                }
            }
            Action::Untag(Tags { who, tags }) => {
                let (ccid, listed) = (who.ccid(&node).await?, tags.join(", "));
                match node.tags().remove(ccid.as_str(), &tags).await? {
                    true => format!("Took {listed} off {ccid}."),
                    false => format!("{ccid} had no tag {listed}."),
                }
            }
            Action::Block(who) => {
                let ccid = who.ccid(&node).await?;
                match node.tags().add(ccid.as_str(), &block).await? {
                    true => format!("Blocked {ccid}. What it has written stays."),
                    false => format!("{ccid} was blocked already."),
                }
            }
            Action::Unblock(who) => {
                let ccid = who.ccid(&node).await?;
                match node.tags().remove(ccid.as_str(), &block).await? {
                    true => format!("Unblocked {ccid}."),
                    false => format!("{ccid} was not blocked."),
                }
            }
            Action::Remove { who, yes } => remove(&node, &who, yes).await?,
        };
        terminal::note(done);
        Ok(())
    }
}

async fn remove(node: &Node, who: &Who, is_confirmed: bool) -> Result<String> {
    ensure!(
        who.user.resource == Resource::Owner || node.reader().author_of(&who.user).await?.is_some(),
        "this server has no document at {}, so it cannot tell who wrote there; give a CCID",
        who.user
    );
    let ccid = who.ccid(node).await?;
    ensure!(is_confirmed, "this withdraws everything that {ccid} has here; add --yes to do it");
    node.accounts().remove(&ccid).await.map_err(|error| anyhow::anyhow!("{ccid}: {error}"))?;
    Ok(format!(
        "Closed the account of {ccid}, and withdrew all in its namespace. What it has written elsewhere stays, and it \
         can sign up again unless it is blocked."
    ))
}

impl Who {
    /// A report's target may lie in the namespace of the victim, and not of the spammer who wrote it.
    async fn ccid(&self, node: &Node) -> Result<Ccid> {
        let (uri, owner) = (&self.user, &self.user.owner);
        let author = node.reader().author_of(uri).await?;
        if let Some(author) = author.as_ref().filter(|author| **author != owner.to_string()) {
            bail!(
                "{uri} was written by {author}, and is in the namespace of {owner}; give the CCID of the one you mean"
            );
        }
        let Owner::Entity(ccid) = owner else {
            bail!("{uri} names no user, and no document that is here; give a CCID")
        };
        if author.is_none() {
            terminal::warn(match uri.resource {
                Resource::Owner => format!("{ccid} is not known here"),
                _ => format!("this server has no document at {uri}, so its namespace's owner is taken"),
            });
        }
        Ok(ccid.clone())
    }
}

/// A report names its target by URI, and that is what gets pasted. Only a key has capitals that matter.
fn parse_user(typed: &str) -> Result<Uri> {
    let (scheme, rest) =
        typed.trim().split_once("://").unwrap_or((SCHEME.trim_end_matches("://"), typed.trim()));
    let (owner, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let path = path.strip_suffix('/').unwrap_or(path);
    let scheme = if path.is_empty() { "cckv".into() } else { scheme.to_ascii_lowercase() };
    let owner = owner.to_ascii_lowercase();
    if path.is_empty() {
        owner.split('@').next().unwrap_or_default().parse::<Ccid>()?;
    }
    Ok(format!("{scheme}://{owner}{path}").parse()?)
}
