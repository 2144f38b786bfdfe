//! The commands of a user of any server.

mod account;
mod api;
mod audience;
mod backoff;
mod batch;
mod batch_file;
mod changes;
mod commit;
mod commits;
mod connection;
mod documents;
mod explain;
mod files;
mod get;
mod identity;
mod identity_file;
mod leave;
mod ls;
mod policies;
mod policy_holders;
mod privacy;
mod put;
mod put_file;
mod query;
mod register;
mod repository;
mod rm;
mod search;
mod selection;
mod share;
mod social;
mod stacks;
mod subkey;
mod tree;
mod upload;
mod watch;
mod when;

use anyhow::{Result, anyhow};
use clap::Subcommand;
pub(crate) use connection::Connection;
use precast_client::Error;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make, import or show an identity, or print its token.
    #[command(subcommand, after_help = "Example:\n  precast identity new --identity me.json")]
    Identity(identity::Command),
    /// Let other keys sign for an identity, so that a bot never holds the master key.
    #[command(subcommand, after_help = "Example:\n  precast subkey new bot.json --identity me.json")]
    Subkey(subkey::Command),
    Register(register::Register),
    Post(social::PostCommand),
    Reply(social::Reply),
    Like(social::Like),
    Follow(social::Follow),
    Timeline(social::Timeline),
    Notifications(social::Notifications),
    Commit(commit::Commit),
    Api(api::Api),
    /// Find out why a record may or may not be read or written.
    #[command(subcommand, after_help = "Example:\n  precast policy explain diary/1 --as guest")]
    Policy(explain::Command),
    Put(put::Put),
    Get(get::Get),
    Rm(rm::Rm),
    Share(share::Share),
    Query(query::QueryCommand),
    Search(search::SearchCommand),
    Changes(changes::ChangesCommand),
    Ls(ls::Ls),
    Tree(tree::Tree),
    Batch(batch::BatchCommand),
    Upload(upload::Upload),
    Files(files::Files),
    Watch(watch::Watch),
    Export(repository::Export),
    Import(repository::Import),
    Leave(leave::Leave),
    /// Move your account to another server, or close it.
    #[command(subcommand, after_help = "Example:\n  precast account move new.example.org")]
    Account(account::Command),
}

impl Command {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        self.dispatch(connection).await.map_err(with_advice)
    }

    async fn dispatch(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Identity(command) => command.run(connection).await,
            Self::Subkey(command) => command.run(connection).await,
            Self::Register(command) => command.run(connection).await,
            Self::Post(command) => command.run(connection).await,
            Self::Reply(command) => command.run(connection).await,
            Self::Like(command) => command.run(connection).await,
            Self::Follow(command) => command.run(connection).await,
            Self::Timeline(command) => command.run(connection).await,
            Self::Notifications(command) => command.run(connection).await,
            Self::Commit(command) => command.run(connection).await,
            Self::Api(command) => command.run(connection).await,
            Self::Policy(command) => command.run(connection).await,
            Self::Put(command) => command.run(connection).await,
            Self::Get(command) => command.run(connection).await,
            Self::Rm(command) => command.run(connection).await,
            Self::Share(command) => command.run(connection).await,
            Self::Account(command) => command.run(connection).await,
            Self::Leave(command) => command.run(connection).await,
            Self::Query(command) => command.run(connection).await,
            Self::Search(command) => command.run(connection).await,
            Self::Changes(command) => command.run(connection).await,
            Self::Ls(command) => command.run(connection).await,
            Self::Tree(command) => command.run(connection).await,
            Self::Batch(command) => command.run(connection).await,
            Self::Upload(command) => command.run(connection).await,
            Self::Files(command) => command.run(connection).await,
            Self::Watch(command) => command.run(connection).await,
            Self::Export(command) => command.run(connection).await,
            Self::Import(command) => command.run(connection).await,
        }
    }
}

/// A server speaks to any client, and cannot name our commands.
fn with_advice(error: anyhow::Error) -> anyhow::Error {
    let advice = match error.downcast_ref() {
        Some(Error::Status { message, .. }) if message.starts_with("author: unknown here") => {
            "this identity has no account at this server; run `precast register` first"
        }
        Some(Error::TokenIgnored(cause)) if cause.contains("unknown user") => {
            "run `precast register`, or leave --identity out to read as a guest"
        }
        Some(Error::Unsupported(problem)) if problem.contains("does not offer precast.") => {
            "only a precast server that is up to date has that"
        }
        Some(Error::Unsupported(problem)) if problem.contains("net.concrnt.storage.") => {
            "it takes no uploads"
        }
        _ => return error,
    };
    anyhow!("{error:#}; {advice}")
}
