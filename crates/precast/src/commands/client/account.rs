//! `account move` and `account close`.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use precast_client::{Acks, Client};
use precast_protocol::{Draft, Item, endpoint, key};
use serde_json::{Value, json};

use super::{
    connection::Connection,
    identity_file::IdentityFile,
    leave::Leave,
    repository::{for_each_exported_line, import_lines},
};
use crate::output::{print_object, terminal};

const REFUSALS_SHOWN: usize = 10;

#[derive(Subcommand, Debug)]
pub(crate) enum Command {
    Move(Move),
    Close(Close),
}

/// Move to another server: export, sign up there, import, and tell the old one. After a failure, run it again.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast account move new.example.org --invite TOKEN --identity me.json")]
pub(crate) struct Move {
    /// The new server
    #[arg(value_name = "SERVER")]
    new_server: String,
    /// An invite from its operator
    #[arg(long, env = "PRECAST_INVITE", hide_env_values = true, value_name = "TOKEN")]
    invite: Option<String>,
    /// The answers to its sign-up form
    #[arg(long, value_name = "JSON", value_parser = precast_protocol::parse_strict_json)]
    meta: Option<Value>,
    /// Leave the old server even if the new one has refused some of your records
    #[arg(long)]
    force: bool,
}

/// Close your account, which withdraws your namespace and your files. An export can bring the records back.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast export --all all.jsonl && precast account close --erase --yes")]
pub(crate) struct Close {
    /// Also end your follows, and remove your replies, likes and communities on this server for good
    #[arg(long)]
    erase: bool,
    /// Confirm it
    #[arg(long)]
    yes: bool,
}

impl Command {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Move(command) => command.run(connection).await,
            Self::Close(command) => command.run(connection).await,
        }
    }
}

impl Move {
    async fn run(self, connection: &Connection) -> Result<()> {
        let path = connection.identity_path()?;
        let mut identity = IdentityFile::read(path)?;
        let new = connection.client_of(&self.new_server, &identity)?;
        let new_domain = new.discovery().await?.domain.clone();
        let has_signed_up = identity.home() == Some(new_domain.clone());
        let old_server = match identity.moving_from.clone() {
            Some(old_server) => old_server,
            None if has_signed_up => anyhow::bail!("{new_domain} is your home already"),
            None => identity
                .server
                .clone()
                .or(identity.home())
                .context("the key file names no home; use `precast register`")?,
        };
        ensure!(
            has_signed_up || identity.moving_from.is_none(),
            "your move from {old_server} to {} is unfinished; run that again first",
            identity.home().unwrap_or_default()
        );

        let (old, mut lines) = (connection.client_of(&old_server, &identity)?, Vec::new());
        let keep = |line: &str| {
            lines.push((lines.len() + 1, line.to_owned()));
            Ok(())
        };
        for_each_exported_line(old.export().await?, keep)
            .await
            .with_context(|| format!("cannot export from {old_server}"))?;
        terminal::note(format_args!("Exported {} commits from {old_server}.", lines.len()));
        if !has_signed_up {
            identity.entity = Some(new.register(self.invite.as_deref().map(str::trim), self.meta).await?);
            (identity.server, identity.moving_from) =
                (Some(self.new_server.clone()), Some(old_server.clone()));
            identity.replace(path)?;
            terminal::note(format_args!("Signed up at {new_domain}."));
        }

        let again =
            || format!("the move is unfinished; run `precast account move {}` again", self.new_server);
        let refusals = import_lines(connection, &new, &lines).await.with_context(again)?;
        for refusal in refusals.iter().take(REFUSALS_SHOWN) {
            terminal::warn(format_args!(
                "line {} was refused: {}",
                refusal["line"],
                refusal["error"].as_str().unwrap_or_default()
            ));
        }
        terminal::note(format_args!("Imported {} of them.", lines.len() - refusals.len()));
        Leave::from_server(old_server, self.force).run(connection).await.with_context(again)?;
        identity.moving_from = None;
        identity.replace(path)
    }
}

impl Close {
    async fn run(self, connection: &Connection) -> Result<()> {
        let (client, signer) = connection.signing_client()?;
        let discovery = client.discovery().await?;
        let (domain, what) = (
            &discovery.domain,
            if self.erase { "all that you have written" } else { "your records and files" },
        );
        ensure!(
            self.yes,
            "this removes {what} at {domain}; save them with `precast export --all FILE`, and add --yes"
        );
        if self.erase {
            ensure!(
                discovery.endpoints.contains_key(endpoint::ERASE),
                "{domain} cannot erase; leave --erase out to close"
            );
            unfollow_all(&client, signer.ccid().as_str()).await?;
            client.erase_account().await?;
        } else {
            ensure!(client.has_account().await?, "you have no open account at {domain}");
            client.close_account().await?;
        }
        print_object(connection.format(), &json!({ "closed": domain, "erased": self.erase }))
    }
}

/// Only the user's own signature can end a follow on another server.
async fn unfollow_all(client: &Client, ccid: &str) -> Result<()> {
    let follows: Vec<Item> = client.list(Acks::by(ccid)).try_collect().await?;
    for follow in follows {
        let Item::Document(signed) = follow else { continue };
        let follow = signed.parse()?;
        let followed = key::owner(follow.associate.as_deref().unwrap_or_default());
        client
            .commit(&Draft::unack(followed, &follow.schema))
            .await
            .with_context(|| format!("cannot unfollow {followed}"))?;
    }
    Ok(())
}
