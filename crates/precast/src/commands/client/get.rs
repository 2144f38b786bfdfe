use anyhow::Result;
use clap::Args;
use precast_protocol::{Owner, Resource, Uri};

use super::connection::{Connection, absolute};
use crate::output::{print_document, print_json};

/// Fetch a document and verify its proof. A Reference leads to its target.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast get notes/hello\n  precast get cckv://example.org/concrnt.world/communities/1 --value"
)]
pub(crate) struct Get {
    /// A cckv or ccfs URI, or a key in your own namespace
    uri: String,
    /// Print only the document's value, as JSON
    #[arg(long)]
    value: bool,
    /// Take the server's word for it
    #[arg(long)]
    no_verify: bool,
}

impl Get {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let uri = absolute(&client, &self.uri)?;
        let parsed: Uri = uri.parse()?;
        anyhow::ensure!(
            parsed.resource != Resource::Owner || matches!(parsed.owner, Owner::Entity(_) | Owner::Alias(_)),
            "{uri} is a server and no document; `precast ls {uri}` lists its keys"
        );
        let signed = if self.no_verify {
            client.resolve_unverified(&uri).await?
        } else {
            client.resolve(&uri).await?.signed
        };
        if self.value {
            print_json(&signed.parse()?.value)
        } else {
            print_document(connection.format(), &signed)
        }
    }
}
