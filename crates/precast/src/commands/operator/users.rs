use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use precast_node::{Action, Node, QuotaKind};
use precast_protocol::{Ccid, Owner, Resource, SecretKey, Signer, Uri, key::SCHEME};
use serde_json::json;

use super::{
    files::Place,
    perform::{perform, perform_quietly},
    user_export,
};
use crate::{
    files::text_file,
    output::{Format, Rows, print_object, terminal},
    settings::Location,
};

/// List, create, tag, block, hide, export and remove users. The server may be running, and obeys at once.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast users --data /var/lib/precast\n  precast users block con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3"
)]
pub(crate) struct Users {
    #[command(subcommand)]
    command: Option<Command>,

    /// Why, for the audit log
    #[arg(long, global = true, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    location: Location,
}

#[derive(Subcommand, Debug)]
enum Command {
    /// List the residents, closed accounts that can return, and all who have tags. This is the default.
    #[command(after_help = "Example:\n  precast users list")]
    List,

    /// Make an account with no quota, as a bridge needs it, whoever may sign up. Prints its CCID, and a new key once.
    #[command(after_help = "Examples:\n  precast users create\n  precast users create --key-file bridge.key")]
    Create {
        /// Use the key in this file, as 64 hex digits, or - for standard input [default: a new key]
        #[arg(long, value_name = "FILE")]
        key_file: Option<PathBuf>,
    },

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

    /// Take all that a user has written here out of sight. It deletes nothing, and does not stop new writes.
    #[command(
        after_help = "Example:\n  precast users hide con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 --reason Spam"
    )]
    Hide(Who),
    /// Undo that.
    #[command(after_help = "Example:\n  precast users unhide con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3")]
    Unhide(Who),
    /// Give a user another quota than the server's.
    #[command(after_help = "Example:\n  precast users quota con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 5GiB")]
    Quota {
        #[command(flatten)]
        who: Who,
        /// Such as 500MB or 2GiB, or `none`, or `default`
        size: String,
        /// Set that for uploads, and not that for documents
        #[arg(long)]
        uploads: bool,
    },
    /// Save all that a user has here, as `precast export --all` does. The account may be blocked or closed.
    #[command(
        after_help = "Example:\n  precast users export con1w508d6qejxtdg4y5r3zarvary0c5xw7ktdsum3 emi.jsonl"
    )]
    Export {
        #[command(flatten)]
        who: Who,
        /// For the documents. The uploads go into a folder of this name and .files [default: <CCID>.jsonl]
        file: Option<PathBuf>,
    },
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
        let (storage, files) = self.location.storage_with_files()?;
        let (node, reason) = (storage.attach().await?, self.reason.as_deref());
        let action = match self.command.unwrap_or(Command::List) {
            Command::List => {
                let columns = &[
                    "ccid",
                    "name",
                    "account",
                    "hidden",
                    "joinedAt",
                    "activeAt",
                    "recordBytes",
                    "fileBytes",
                    "inviter",
                    "tags",
                ];
                return Rows::new(format, columns).of(node
                    .administration()
                    .all_users()
                    .await?
                    .iter()
                    .map(|user| json!(user)));
            }
            Command::Create { key_file } => return create(&node, key_file, reason, format).await,
            Command::Tag(Tags { who, tags }) => Action::Tag(who.ccid(&node).await?, tags),
            Command::Untag(Tags { who, tags }) => Action::Untag(who.ccid(&node).await?, tags),
            Command::Block(who) => Action::Block(who.ccid(&node).await?),
            Command::Unblock(who) => Action::Unblock(who.ccid(&node).await?),
            Command::Hide(who) => Action::Hide(who.ccid(&node).await?),
            Command::Unhide(who) => Action::Unhide(who.ccid(&node).await?),
            Command::Quota { who, size, uploads } => {
                let kind = if uploads { QuotaKind::Files } else { QuotaKind::Records };
                let size = Some(size.trim().to_owned()).filter(|size| !size.eq_ignore_ascii_case("default"));
                Action::SetQuota(who.ccid(&node).await?, kind, size)
            }
            Command::Export { who, file } => {
                let ccid = who.ccid(&node).await?;
                perform_quietly(&node, Action::Export(ccid.clone()), reason).await?;
                let file = file.unwrap_or_else(|| format!("{ccid}.jsonl").into());
                return user_export::export(&node, &ccid, &file, Place::new(&storage, &files)).await;
            }
            Command::Remove { who, yes } => removal(&node, &who, yes).await?,
        };
        perform(&node, action, reason).await.map(drop)
    }
}

async fn create(node: &Node, key_file: Option<PathBuf>, reason: Option<&str>, format: Format) -> Result<()> {
    let key = match &key_file {
        Some(path) => {
            let parsed = text_file::read(path)?.trim().parse().ok();
            parsed.with_context(|| format!("{} has to hold a key of 64 hex digits", path.display()))?
        }
        None => SecretKey::generate(),
    };
    let master = Signer::master(key.clone());
    let mut account = json!({ "ccid": master.ccid().as_str() });
    perform(node, Action::CreateAccount(master), reason).await?;
    if key_file.is_none() {
        account["privateKey"] = key.to_hex().into();
        terminal::note("Keep the key: the server has no copy.");
    }
    print_object(format, &account)
}

async fn removal(node: &Node, who: &Who, is_confirmed: bool) -> Result<Action> {
    ensure!(
        who.user.resource == Resource::Owner || node.reader().author_of(&who.user).await?.is_some(),
        "this server has no document at {}, so it cannot tell who wrote there; give a CCID",
        who.user
    );
    let ccid = who.ccid(node).await?;
    ensure!(is_confirmed, "this withdraws everything that {ccid} has here; add --yes to do it");
    Ok(Action::Remove(ccid))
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
