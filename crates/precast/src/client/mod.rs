//! The commands of a user of any server.

mod batch;
mod connection;
mod get;
mod identity;
mod identity_file;
mod ls;
mod put;
mod query;
mod register;
mod repository;
mod rm;
mod subkey;
mod tree;
mod watch;
mod when;

use anyhow::Result;
use clap::Subcommand;
pub(crate) use connection::Connection;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make, import or show an identity.
    #[command(subcommand, after_help = "Example:\n  precast identity new --identity me.json")]
    Identity(identity::Command),
    /// Let other keys sign for an identity, so that a bot never holds the master key.
    #[command(subcommand, after_help = "Example:\n  precast subkey new bot.json --identity me.json")]
    Subkey(subkey::Command),
    Register(register::Register),
    Put(put::Put),
    Get(get::Get),
    Rm(rm::Rm),
    Query(query::QueryCommand),
    Ls(ls::Ls),
    Tree(tree::Tree),
    Batch(batch::BatchCommand),
    Watch(watch::Watch),
    Export(repository::Export),
    Import(repository::Import),
}

impl Command {
    pub(crate) async fn run(self, connection: &Connection) -> Result<()> {
        match self {
            Self::Identity(command) => command.run(connection).await,
            Self::Subkey(command) => command.run(connection).await,
            Self::Register(command) => command.run(connection).await,
            Self::Put(command) => command.run(connection).await,
            Self::Get(command) => command.run(connection).await,
            Self::Rm(command) => command.run(connection).await,
            Self::Query(command) => command.run(connection).await,
            Self::Ls(command) => command.run(connection).await,
            Self::Tree(command) => command.run(connection).await,
            Self::Batch(command) => command.run(connection).await,
            Self::Watch(command) => command.run(connection).await,
            Self::Export(command) => command.run(connection).await,
            Self::Import(command) => command.run(connection).await,
        }
    }
}
