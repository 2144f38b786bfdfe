//! The user whom a social command acts as, and the post that it acts on.

use anyhow::{Context, Result, bail, ensure};
use futures_util::TryStreamExt;
use precast_client::{
    Associations, Client, Error,
    world::{Profile, schema, uri_in},
};
use precast_protocol::{Document, Draft, Item, SignedDocument};

use crate::commands::client::{
    commits,
    connection::{Connection, absolute},
};

pub(super) struct Member {
    /// Of the user's own server.
    pub(super) client: Client,
    pub(super) profile: Profile,
}

/// A post, with a client of the server that holds it.
pub(super) struct Target {
    pub(super) home: Client,
    pub(super) key: String,
    pub(super) document: Document,
}

impl Member {
    /// Makes the user's three timelines if they are missing.
    pub(super) async fn sign_in(connection: &Connection) -> Result<Self> {
        let given = connection.signed_in_client()?;
        let ccid = given.signer().context("this needs an identity")?.ccid();
        let client = given.home_of(&format!("cckv://{ccid}")).await?;
        Ok(Self { profile: client.prepare_profile().await?, client })
    }

    /// A timeline's row leads to its post.
    pub(super) async fn target(&self, typed: &str) -> Result<Target> {
        let mut uri = absolute(&self.client, &uri_in(typed.trim()))?;
        for _ in 0..2 {
            let home = self.client.home_of(&uri).await.map_err(|error| with_hint_advice(error, &uri))?;
            let document =
                home.resolve_itself(&uri).await.with_context(|| format!("cannot read {uri}"))?.parse()?;
            let is_timeline = [schema::COMMUNITY, schema::USER_TIMELINE].contains(&&*document.schema);
            ensure!(!is_timeline, "{uri} is a timeline and no post; `precast post --to` writes to it");
            match (document.href(), &document.key) {
                (Some(href), _) => uri = href.to_owned(),
                (None, Some(key)) if key.as_str().matches('/').count() > 2 => {
                    return Ok(Target { home, key: key.to_string(), document });
                }
                _ => break,
            }
        }
        bail!("{uri} is no post; give a post's key, as `precast timeline` prints it")
    }
}

impl Target {
    pub(super) fn author(&self) -> Profile {
        Profile::of(&self.document.author)
    }

    /// The user's own associations of one schema.
    pub(super) async fn associations(&self, member: &Member, schema: &str) -> Result<Vec<SignedDocument>> {
        let listing = Associations::of(&self.key).schema(schema).author(member.profile.ccid().as_str());
        let items: Vec<Item> = self.home.list(listing).try_collect().await?;
        Ok(items.into_iter().filter_map(Item::into_document).collect())
    }

    /// Gives the ccfs URI that it has deleted.
    pub(super) async fn remove(&self, association: &SignedDocument) -> Result<String> {
        let uri = association.parse()?.ccfs();
        self.home.commit(&Draft::delete(&uri)).await?;
        Ok(uri)
    }

    pub(super) async fn attach(&self, association: &Draft) -> Result<SignedDocument> {
        let stored = commits::send_any(&self.home, &self.home.sign(association).await?).await?;
        ensure!(stored.ccfs.is_some(), "{} has this already", self.key);
        Ok(stored)
    }
}

/// A server finds a stranger only with a hint.
pub(super) fn with_hint_advice(error: Error, uri: &str) -> anyhow::Error {
    match error.status() {
        Some(status) if status == 404 && !uri.contains('@') => {
            let owner = precast_protocol::key::owner(uri);
            anyhow::anyhow!(
                "your server does not know {owner}; if that is a user of another server, write {owner}@<its domain>"
            )
        }
        _ => error.into(),
    }
}
