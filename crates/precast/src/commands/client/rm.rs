use anyhow::{Result, bail, ensure};
use clap::Args;
use precast_client::{Client, Error, Expected, Query, Request};
use precast_protocol::{Draft, Key, Kind};
use serde_json::json;

use super::{
    commits,
    connection::{Connection, absolute},
    policies,
    stacks::{Held, Stacks},
};
use crate::output::{print_object, terminal};

/// Delete a record, one of its versions, or a range of keys.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast rm notes/hello\n  precast rm 'notes/*'    # all that is below notes, or nothing"
)]
pub(crate) struct Rm {
    /// A cckv or ccfs URI, or a key in your own namespace. KEY* also takes all below it, and KEY/* only that
    uri: String,
    /// Delete it only if the key holds this version: its CDID or ccfs URI
    #[arg(long, value_name = "CDID")]
    if_match: Option<Expected>,

    /// Delete it even if that publishes the records below it
    #[arg(long)]
    force: bool,
}

impl Rm {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let (client, _) = connection.signing_client()?;
        let uri = absolute(&client, &self.uri)?;
        let has_keys_below = self.check(&client, &uri).await?;
        let request = commits::request(&client, &Draft::delete(&uri), self.if_match).await?;
        let answer = match client.send(request).await {
            Err(error) if error.is_status(404) && has_keys_below => {
                bail!(
                    "there is no record at {uri}, only keys below it; `precast rm '{}*'` deletes those",
                    self.uri
                )
            }
            answer => answer?.signed,
        };
        // A server that does not hold the target succeeds too, and sends the delete back (CIP-4 §6.1).
        if answer.parse().is_ok_and(|document| document.kind == Kind::Delete) {
            let owner = format!("cckv://{}/", precast_protocol::key::owner(&uri));
            let is_held = client.send(Request::page(Query::prefix(owner))).await?.prev.is_some();
            ensure!(is_held, "this server holds nothing of {uri}; give its own server as --server");
        }
        print_object(connection.format(), &json!({ "deleted": uri }))
    }

    /// Makes this command's checks for a delete that is sent another way.
    pub(super) async fn check_delete(client: &Client, uri: &str, force: bool) -> Result<()> {
        Self { uri: uri.into(), if_match: None, force }.check(client, uri).await.map(drop)
    }

    /// Fails if it would publish anything. Says whether keys stay below the deleted one.
    async fn check(&self, client: &Client, uri: &str) -> Result<bool> {
        let mut has_keys_below = false;
        if let Some(key) = emptied_key(client, uri).await? {
            let mut stacks = Stacks::new(client).await?;
            has_keys_below = stacks.have_keys_below(&[key.as_str()]).await?[0];
            if has_keys_below {
                self.check_nothing_is_published(&mut stacks, key.as_str()).await?;
            }
        }
        if let Some(key) =
            uri.strip_suffix('*').filter(|key| !key.ends_with('/')).and_then(|key| key.parse::<Key>().ok())
        {
            self.warn_if_lock_goes(client, key.as_str()).await?;
        }
        Ok(has_keys_below)
    }

    /// Whoever empties a private folder may go on writing into it.
    async fn warn_if_lock_goes(&self, client: &Client, key: &str) -> Result<()> {
        let mut stacks = Stacks::new(client).await?;
        stacks.load(&[key]).await?;
        let was_public = stacks.is_public_below(key);
        stacks.set(key, Held::Nothing).await?;
        if !was_public && stacks.is_public_below(key) {
            terminal::warn(format_args!(
                "the policy of {key} is deleted too, so what is written there from now on is public. \
                 `precast share {key} --nobody` hides it again"
            ));
        }
        Ok(())
    }

    /// A record's policy goes with it, and what is below it stays.
    async fn check_nothing_is_published(&self, stacks: &mut Stacks, key: &str) -> Result<()> {
        stacks.load(&[key]).await?;
        let before = stacks.audience_below(key);
        // Such a policy may protect particular keys or documents, which a plain record below it does not show.
        let is_custom = |entry: &serde_json::Value| {
            precast_policy::published_text(policies::url_of(entry)).is_none()
                && stacks.policies.may_govern_reads(entry)
        };
        let is_opaque = matches!(stacks.held(key), Held::Unreadable(_))
            || policies::entries(&stacks.protection(key).policy.unwrap_or_default()).iter().any(is_custom);
        let has_say = is_opaque || stacks.protection(key) != Default::default();
        stacks.set(key, Held::Nothing).await?;
        let after = stacks.audience_below(key);
        if !(is_opaque || (has_say && after.is_wider_than(&before))) {
            return Ok(());
        }
        let verb = if is_opaque { "may protect" } else { "protects" };
        let problem = format!("{key} {verb} the records below it, and without it {after} can read them");
        let range = if self.uri.starts_with("ccfs") { key } else { &self.uri };
        ensure!(
            self.force,
            "{problem}. `precast rm '{range}*'` deletes them too, `precast rm '{range}/*'` only them, and \
             --force publishes them"
        );
        terminal::warn(problem);
        Ok(())
    }
}

/// The one key that would lose its record, while the keys below it stay. A range leaves none behind.
async fn emptied_key(client: &Client, uri: &str) -> Result<Option<Key>> {
    if !uri.starts_with("ccfs://") {
        return Ok(uri.parse().ok());
    }
    match client.send(Request::resolve(uri)).await {
        // Only the current version has a `cckv`.
        Ok(signed) => Ok(signed.cckv.and_then(|key| key.parse().ok())),
        // The delete itself says what is wrong, if anything is.
        Err(Error::Status { status, .. }) if status.is_client_error() => Ok(None),
        Err(error) => Err(error.into()),
    }
}
