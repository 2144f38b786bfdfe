use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::world::{self, Post, schema};
use precast_protocol::{Document, Draft, key};
use serde_json::json;

use super::{
    member::{Member, Target},
    post::withdraw,
    publish::{Publishing, is_closed_to_user},
};
use crate::{
    commands::client::connection::Connection,
    output::{print_document, print_object, terminal},
};

/// Reply to a post. The reply goes to your home timeline, and to the post's communities unless --to names others.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast reply cckv://con1…/posts/… 'Count me in'\n  precast reply --undo cckv://con1…/posts/…"
)]
pub(crate) struct Reply {
    /// The post. With --undo, your reply or the post that it is to
    uri: String,
    /// Markdown, or - for standard input
    #[arg(required_unless_present_any = ["undo", "attach"], allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    publishing: Publishing,
    /// Delete the reply
    #[arg(long)]
    undo: bool,
}

impl Reply {
    pub(in crate::commands::client) async fn run(mut self, connection: &Connection) -> Result<()> {
        let has_files = !self.publishing.attach.is_empty();
        let text = self
            .text
            .as_deref()
            .or(has_files.then_some(""))
            .map(|text| self.publishing.text(text))
            .transpose()?;
        let member = Member::sign_in(connection).await?;
        if self.undo {
            let target =
                member.target(&self.uri).await.context("give the URI of your reply if its post is gone")?;
            let key = withdraw(&member, &find_reply(&member, target, text.as_deref()).await?).await?;
            return print_object(connection.format(), &json!({ "deleted": key }));
        }
        let target = member.target(&self.uri).await?;
        let is_target_public = target.home.as_guest().resolve_itself(&target.key).await.is_ok();
        if self.publishing.to.is_empty() {
            self.publishing.to = communities_of(&member, &target, is_target_public).await?;
        }
        let post = Post::reply(&text.unwrap_or_default(), &target.key, &target.document.author);
        let (signed, is_public) = self.publishing.send(&member, post).await?;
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
        if is_public && !is_target_public {
            terminal::warn(format_args!(
                "the post is not public, but your reply is; `precast reply --undo {key}` deletes it"
            ));
        }
        print_document(connection.format(), &signed)
    }
}

/// As in the app. A closed community then keeps the reply private too.
///
/// A post can name any timeline, also one that only its readers may write to. So only those count that have taken it.
async fn communities_of(member: &Member, target: &Target, is_public: bool) -> Result<Vec<String>> {
    let mut communities = Vec::new();
    for timeline in target.document.distributes.iter().filter(|key| !is_personal(key.as_str())) {
        let row = timeline.reference_key(&target.key)?;
        let has_taken_both = async {
            let home = member.client.home_of(row.as_str()).await?;
            home.resolve_itself(row.as_str()).await?;
            precast_client::Result::Ok(!is_closed_to_user(&home, timeline).await)
        };
        if has_taken_both.await.unwrap_or(false) {
            communities.push(timeline.to_string());
        } else {
            ensure!(
                is_public,
                "the post is not public, and the reply cannot go into its timeline {timeline}; name one with --to"
            );
        }
    }
    Ok(communities)
}

/// One of a profile's own three.
fn is_personal(timeline: &str) -> bool {
    key::parent(timeline)
        .and_then(key::parent)
        .is_some_and(|above| above.ends_with("/concrnt.world/profiles"))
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
            Err(error) if error.is_status(404) => {}
            found => replies.push((key, found?.parse()?)),
        }
    }
    replies.retain(|(_, reply)| text.is_none_or(|text| without_files(reply) == text));
    match replies.len() {
        0 => bail!("you have no such reply to {}", target.key),
        1 => Ok(replies.remove(0).1),
        _ => bail!(
            "you have several replies to it; give one of {}",
            Vec::from_iter(replies.into_iter().map(|(key, _)| key)).join(", ")
        ),
    }
}

/// The text that was typed for a reply, before the links to its files were added.
fn without_files(reply: &Document) -> &str {
    let body = reply.value["body"].as_str().unwrap_or_default();
    let first_link = ["\n![](", "\n[file]("].iter().filter_map(|mark| body.find(mark)).min();
    &body[..first_link.unwrap_or(body.len())]
}
