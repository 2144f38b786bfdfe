use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use precast_client::world::{self, Post, schema};
use precast_protocol::{Document, Draft, key};
use serde_json::json;

use super::{
    member::{Member, Target},
    post::{publish, read_text, withdraw},
};
use crate::{
    commands::client::connection::Connection,
    output::{print_document, print_object, terminal},
};

/// Reply to a post. The reply goes to your home timeline, and to the post's communities.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast reply cckv://con1…/posts/… 'Count me in'\n  precast reply --undo cckv://con1…/posts/…"
)]
pub(crate) struct Reply {
    /// The post. With --undo, your reply or the post that it is to
    uri: String,
    /// Markdown, or - for standard input
    #[arg(required_unless_present_any = ["undo", "attach"])]
    text: Option<String>,
    /// Send it to this timeline in place of the post's communities. May be repeated
    #[arg(long, value_name = "TIMELINE")]
    to: Vec<String>,
    /// Upload a picture or another file with it. May be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Delete the reply
    #[arg(long)]
    undo: bool,
}

impl Reply {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let text = self.text.as_deref().map(|text| read_text(text, !self.attach.is_empty())).transpose()?;
        let member = Member::sign_in(connection).await?;
        let target = member.target(&self.uri).await?;
        if self.undo {
            let key = withdraw(&member, &find_reply(&member, target, text.as_deref()).await?).await?;
            return print_object(connection.format(), &json!({ "deleted": key }));
        }
        let mut post = Post::reply(&text.unwrap_or_default(), &target.key, &target.document.author);
        if self.to.is_empty() {
            post = communities_of(&target.document).fold(post, Post::to);
        }
        let (signed, is_public) = publish(&member, post, &self.to, &self.attach).await?;
        let key = signed.cckv.as_deref().context("the server gave no key")?;
        if let Err(error) =
            target.attach(&world::replied(&member.profile, &target.key, &target.author(), key)).await
        {
            // Trying again would otherwise leave two.
            let deleted = member.client.commit(&Draft::delete(key)).await;
            let fate =
                if deleted.is_ok() { "has been deleted again".into() } else { format!("stays at {key}") };
            return Err(error.context(format!("the post's server did not take the reply, which {fate}")));
        }
        if is_public && target.home.as_guest().resolve_itself(&target.key).await.is_err() {
            terminal::warn(format_args!(
                "the post is not public, but your reply is; `precast reply --undo {key}` deletes it"
            ));
        }
        print_document(connection.format(), &signed)
    }
}

/// As in the app. A closed community then keeps the reply private too.
fn communities_of(post: &Document) -> impl Iterator<Item = String> {
    let is_personal = |key: &&precast_protocol::Key| {
        key::parent(key.as_str())
            .and_then(key::parent)
            .is_some_and(|above| above.ends_with("/concrnt.world/profiles"))
    };
    post.distributes.iter().filter(move |key| !is_personal(key)).map(ToString::to_string)
}

/// The target itself if it is the user's reply and no text is given, or else the user's one reply to it.
async fn find_reply(member: &Member, target: Target, text: Option<&str>) -> Result<Document> {
    if text.is_none()
        && target.document.schema == schema::REPLY
        && target.document.author == *member.profile.ccid()
    {
        return Ok(target.document);
    }
    let mut replies = Vec::new();
    for association in target.associations(member, schema::REPLY_ASSOCIATION).await? {
        let key = association.parse()?.value["targetURI"].as_str().unwrap_or_default().to_owned();
        match member.client.resolve_itself(&key).await {
            Err(error) if error.status().is_some_and(|status| status == 404) => {}
            found => replies.push((key, found?.parse()?)),
        }
    }
    replies.retain(|(_, reply)| text.is_none_or(|text| reply.value["body"] == text));
    match replies.len() {
        0 => bail!("you have no such reply to {}", target.key),
        1 => Ok(replies.remove(0).1),
        _ => bail!(
            "you have several replies to it; give one of {}",
            Vec::from_iter(replies.into_iter().map(|(key, _)| key)).join(", ")
        ),
    }
}
