use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::{Client, Error, Request};
use precast_protocol::{Kind, SignedDocument, Time};
use serde_json::json;

use super::{connection::Connection, identity_file::IdentityFile, repository::for_each_exported_line};
use crate::output::print_object;

/// Tell your old server that you have moved, so that it stops showing its copy of your records.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast leave old.example.org --identity me.json")]
pub(crate) struct Leave {
    /// The old server. Register at the new one first, and import your export there
    #[arg(value_name = "SERVER")]
    old_server: String,
    /// Leave even if the new server lacks some of the old one's records or deletes, or --close loses your files
    #[arg(long)]
    force: bool,
    /// Close the account there instead, for a server that cannot reach your new one. Your posts leave its timelines
    #[arg(long)]
    close: bool,
}

impl Leave {
    pub(super) fn from_server(old_server: String, force: bool) -> Self {
        Self { old_server, force, close: false }
    }

    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let identity = IdentityFile::read(connection.identity_path()?)?;
        let entity =
            identity.entity.as_ref().context("the key file names no home; run `precast register` there")?;
        let (old, home) =
            (connection.client_of(&self.old_server, &identity)?, identity.home().unwrap_or_default());
        let old_domain = &old.discovery().await?.domain;
        ensure!(
            *old_domain != home,
            "{home} is still your home; run `precast register` at the new server first"
        );
        if !self.force {
            let new_server = identity.server.as_ref().unwrap_or(&home);
            self.check_all_has_moved(&old, &connection.client_of(new_server, &identity)?, new_server).await?;
        }
        if self.close {
            ensure!(
                self.force || !has_files(&old).await?,
                "closing withdraws your files at {old_domain}, which your posts link to; save them, and add --force"
            );
            old.close_account().await?;
            return print_object(connection.format(), &json!({ "left": old_domain, "home": home }));
        }

        let old = connection.guest_of(&self.old_server)?;
        let told = old.send(Request::commit(entity)).await;
        told.with_context(|| {
            format!("{old_domain} still shows your records; --close withdraws them all the same")
        })?;
        // An Entity Document that is not the newest is a no-op (CIP-3 §3.4).
        let held = old.resolve(&format!("cckv://{}", identity.signer()?.ccid())).await?.document;
        ensure!(
            held.value["domain"] != **old_domain,
            "{old_domain} holds a newer Entity Document that names it as your home; register at {home} again"
        );
        print_object(connection.format(), &json!({ "left": old_domain, "home": held.value["domain"] }))
    }

    /// An import that was forgotten loses records. One of an old export also undoes locks, deletes and revocations.
    async fn check_all_has_moved(&self, old: &Client, new: &Client, new_server: &str) -> Result<()> {
        let problem = "cannot compare the two servers; --force leaves without that";
        let (at_old, at_new) =
            (last_changes(old).await.context(problem)?, last_changes(new).await.context(problem)?);
        let missing = at_old.iter().filter(|(uri, time)| at_new.get(*uri) < Some(time));
        let missing: Vec<&String> = missing.map(|(uri, _)| uri).collect();
        let Some(first) = missing.iter().min() else { return Ok(()) };
        anyhow::bail!(
            "{new_server} lacks the last change to {} of your keys, such as {first}. Run `precast export all.jsonl \
             --server {}` and `precast import all.jsonl --server {new_server}` first, or add --force",
            missing.len(),
            self.old_server
        )
    }
}

async fn has_files(client: &Client) -> Result<bool> {
    match client.send(Request::file_usage()).await {
        Err(Error::Unsupported(_)) => Ok(false),
        usage => {
            Ok(usage.context("cannot tell whether you have files there; --force leaves anyway")?.total_bytes
                > 0)
        }
    }
}

/// When the user last wrote or deleted each key, by a server's export.
async fn last_changes(client: &Client) -> Result<HashMap<String, Time>> {
    let (mut changes, user) = (HashMap::new(), client.signer().map(|signer| signer.ccid()));
    for_each_exported_line(client.export().await?, |line| {
        let document = serde_json::from_str::<SignedDocument>(line)?.parse()?;
        let uri = match document.kind {
            Kind::Record if !document.is_reference() => document.key.as_ref().map(ToString::to_string),
            Kind::Delete => document.value.as_str().map(str::to_owned),
            _ => None,
        };
        if let Some(uri) = uri.filter(|_| Some(&document.author) == user) {
            let last = changes.entry(uri).or_insert(Time::MIN);
            *last = document.created_at.max(*last);
        }
        Ok(())
    })
    .await?;
    Ok(changes)
}
