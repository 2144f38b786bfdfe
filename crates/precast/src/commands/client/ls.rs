use anyhow::Result;
use clap::Args;
use precast_client::Query;
use precast_protocol::{Order, key::SCHEME};

use super::{
    connection::{Connection, absolute_parent},
    query::Printer,
};

/// List the keys one level below a key, by name.
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  precast ls\n  precast ls cckv://example.org/concrnt.world/communities")]
pub(crate) struct Ls {
    /// A cckv URI, or a key in your own namespace. cckv:// lists the owners of what you may read
    #[arg(default_value = ".")]
    key: String,
}

impl Ls {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let parent = absolute_parent(&client, &self.key)?;
        let printer = Printer { connection, client: &client, base: &format!("{parent}/"), verifies: false };
        if parent == SCHEME {
            return Printer { base: "", ..printer }.print(client.owners()).await;
        }
        printer.print_all(Query::keys(parent).order(Order::Asc)).await
    }
}
