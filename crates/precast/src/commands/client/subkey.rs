use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Subcommand;
use futures_util::{StreamExt, TryStreamExt};
use precast_client::{Client, Log, Query};
use precast_protocol::{
    Draft, Item, Key, Kind, Order, SecretKey, SignedDocument, Signer, Subkey, endpoint, schema,
};
use serde_json::{Value, json};

use super::{
    connection::{Connection, absolute},
    identity::describe,
    identity_file::IdentityFile,
};
use crate::output::{Rows, print_object};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Enact a new subkey, and write its key file.
    #[command(after_help = "Example:\n  precast subkey new bot.json --identity me.json")]
    New {
        /// Where to write it. Give this file to the bot as its --identity
        file: PathBuf,
    },
    /// List the identity's subkeys, revoked ones too.
    #[command(after_help = "Example:\n  precast subkey list --identity me.json")]
    List,
    /// Revoke a subkey for good. What it has signed so far stays valid.
    #[command(
        after_help = "Example:\n  precast subkey revoke cck1f0gxx8a9ky0qe599wrtd92yqrh8z0lpzrue5l7 --identity me.json"
    )]
    Revoke {
        /// Its CKID, or the key of its Enact Document
        subkey: String,
    },
}

impl Command {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, signer) = connection.signing_client()?;
        let is_master = signer.subkey_uri().is_none();
        ensure!(
            is_master || matches!(self, Self::List),
            "only the master key can do this, and --identity is a subkey"
        );
        match self {
            Self::New { file } => {
                print_object(connection.format(), &new(connection, &client, &signer, &file).await?)
            }
            Self::Revoke { subkey } => {
                print_object(connection.format(), &revoke(&client, &signer, &subkey).await?)
            }
            Self::List => {
                let mut rows = Rows::new(connection.format(), &["ckid", "enactedAt", "revokedAt"]);
                let client = connection.client()?;
                let mut subkeys = list(&client, &signer).await?;
                let mut withdrawn = list_from_log(&client, &signer).await?;
                withdrawn.retain(|(subkey, _)| !subkeys.iter().any(|(held, _)| held.key == subkey.key));
                subkeys.extend(withdrawn);
                subkeys.iter().try_for_each(|(subkey, _)| rows.add_object(&to_json(subkey)))?;
                rows.finish()
            }
        }
    }
}

async fn new(connection: &Connection, client: &Client, master: &Signer, path: &Path) -> Result<Value> {
    IdentityFile::check_free(path)?;
    let secret = SecretKey::generate();
    // Where the official client keeps them, so that it lists this one too.
    let key = format!("cckv://{}/keys/{}", master.ccid(), secret.address().ckid());
    let owner = IdentityFile::read(connection.identity_path()?)?;
    let mut identity = IdentityFile::new(&secret, Some(key.clone()));
    (identity.server, identity.entity) =
        (connection.server().map(str::to_owned).or(owner.server), owner.entity);
    // The file comes first, so that no subkey is in force whose secret was lost.
    identity.create(path)?;
    match client.commit(&Draft::enact(key, secret.address())).await {
        Ok(_) => describe(&identity),
        Err(error) if error.status().is_some_and(|status| status.is_client_error()) => {
            std::fs::remove_file(path)?;
            Err(error.into())
        }
        Err(error) => Err(error).context(format!("{} is kept, but may not be enacted", path.display())),
    }
}

async fn revoke(client: &Client, signer: &Signer, name: &str) -> Result<Value> {
    let (name, key) = (name.trim(), absolute(client, name.trim())?);
    let is_named = |(subkey, _): &(Subkey, SignedDocument)| {
        subkey.address.ckid().eq_ignore_ascii_case(name) || subkey.key.as_str() == key
    };
    // One key pair can be enacted at several keys.
    let mut named: Vec<_> = list(client, signer).await?.into_iter().filter(is_named).collect();
    if named.is_empty() {
        named = list_from_log(client, signer).await?.into_iter().filter(is_named).collect();
    }
    let mut revoked = None;
    for (mut subkey, enactment) in named {
        if subkey.revoked_at.is_none() {
            let mut answer = client.commit(&Draft::revoke(subkey.key.as_str(), &enactment)).await?;
            // A revocation dated before the enactment is a no-op, and must not pass for done.
            if answer.ccfs.is_none() {
                let held = client.resolve(subkey.key.as_str()).await.ok();
                answer = held.map_or(enactment, |held| held.signed);
            }
            subkey = Subkey::from_document(&answer)?;
        }
        ensure!(
            subkey.revoked_at.is_some(),
            "the subkey was enacted at {}, later than this machine's clock",
            subkey.enacted_at
        );
        revoked = Some(to_json(&subkey));
    }
    let Some(revoked) = revoked else { bail!("there is no subkey {name}; `precast subkey list` shows them") };
    Ok(revoked)
}

/// An Enact Document can be at any key in the namespace (CIP-13 §3).
async fn list(client: &Client, signer: &Signer) -> Result<Vec<(Subkey, SignedDocument)>> {
    let with_schema = |schema| {
        client.list(Query::prefix(format!("cckv://{}/", signer.ccid())).schema(schema).order(Order::Asc))
    };
    let items: Vec<Item> =
        with_schema(schema::SUBKEY).chain(with_schema(schema::REVOKED_SUBKEY)).try_collect().await?;
    let verified = |item: Item| match item {
        Item::Document(signed) => Some((Subkey::from_document(&signed).ok()?, signed)),
        Item::Key { .. } => None,
    };
    Ok(items.into_iter().filter_map(verified).collect())
}

/// The subkeys that left with a closed account are only in the log, and an import would bring them back.
async fn list_from_log(client: &Client, signer: &Signer) -> Result<Vec<(Subkey, SignedDocument)>> {
    if !client.discovery().await?.endpoints.contains_key(endpoint::REPLICATION) {
        return Ok(Vec::new());
    }
    let (mut items, mut subkeys) =
        (client.list(Log::of(signer.ccid().as_str())), Vec::<(Subkey, SignedDocument)>::new());
    while let Some(item) = items.try_next().await? {
        let Item::Document(signed) = item else { continue };
        let Ok(document) = signed.parse() else { continue };
        // What a delete or a later record has taken away is gone for good.
        let target = document
            .key
            .as_ref()
            .map(Key::as_str)
            .or(document.value.as_str().filter(|_| document.kind == Kind::Delete));
        subkeys.retain(|(subkey, enactment)| !target.is_some_and(|target| covers(target, subkey, enactment)));
        if [schema::SUBKEY, schema::REVOKED_SUBKEY].contains(&document.schema.as_str()) {
            subkeys.extend(Subkey::from_document(&signed).ok().map(|subkey| (subkey, signed)));
        }
    }
    Ok(subkeys)
}

/// `target` is a key, or the value of a delete (CIP-4 §3).
fn covers(target: &str, subkey: &Subkey, enactment: &SignedDocument) -> bool {
    let key = subkey.key.as_str();
    match target.strip_suffix('*') {
        Some(range) => key == range || key.starts_with(&format!("{}/", range.trim_end_matches('/'))),
        None => key == target || enactment.ccfs.as_deref() == Some(target),
    }
}

fn to_json(subkey: &Subkey) -> Value {
    json!({
        "ckid": subkey.address.ckid(),
        "key": subkey.key.as_str(),
        "enactedAt": subkey.enacted_at.to_string(),
        "revokedAt": subkey.revoked_at.map(|time| time.to_string()),
    })
}
