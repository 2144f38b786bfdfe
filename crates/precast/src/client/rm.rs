use anyhow::{Result, ensure};
use clap::Args;
use precast_client::{Query, Request};
use precast_protocol::{Draft, Kind};
use serde_json::json;

use super::{Connection, connection::absolute};
use crate::output::print_object;

/// Delete a record, one of its versions, or a range of keys.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast rm notes/hello\n  precast rm 'notes/*'    # all that is below notes, or nothing"
)]
pub(crate) struct Rm {
    /// A cckv or ccfs URI, or a key in your own namespace. KEY* also takes all below it, and KEY/* only that
    uri: String,
}

impl Rm {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, _) = connection.signing_client()?;
        let uri = absolute(&client, &self.uri)?;
        let answer = client.commit(&Draft::delete(&uri)).await?;
        // A server that does not hold the target succeeds too, and sends the delete back (CIP-4 §6.1).
        if answer.parse().is_ok_and(|document| document.kind == Kind::Delete) {
            let owner = format!("cckv://{}/", precast_protocol::key::owner(&uri));
            let is_held = client.send(Request::page(Query::prefix(owner))).await?.prev.is_some();
            ensure!(is_held, "this server holds nothing of {uri}; give its own server as --server");
        }
        print_object(connection, &json!({ "deleted": uri }))
    }
}
