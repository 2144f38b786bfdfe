use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::Request;
use serde_json::json;

use super::{Connection, identity_file::IdentityFile};
use crate::output::print_object;

/// Tell your old server that you have moved, so that it stops showing its copy of your records.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast leave old.example.org --identity me.json")]
pub(crate) struct Leave {
    /// The old server. Register at the new one first, and import your export there
    #[arg(value_name = "SERVER")]
    old_server: String,
}

impl Leave {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let identity = IdentityFile::read(connection.identity_path()?)?;
        let entity =
            identity.entity.as_ref().context("the key file names no home; run `precast register` there")?;
        let (old, home) = (connection.guest_of(&self.old_server)?, identity.home().unwrap_or_default());
        let old_domain = &old.discovery().await?.domain;
        ensure!(
            *old_domain != home,
            "{home} is still your home; run `precast register` at the new server first"
        );

        old.send(Request::commit(entity)).await?;
        // An Entity Document that is not the newest is a no-op (CIP-3 §3.4).
        let held = old.resolve(&format!("cckv://{}", identity.signer()?.ccid())).await?.document;
        ensure!(
            held.value["domain"] != **old_domain,
            "{old_domain} holds a newer Entity Document that names it as your home; register at {home} again"
        );
        print_object(connection, &json!({ "left": old_domain, "home": held.value["domain"] }))
    }
}
