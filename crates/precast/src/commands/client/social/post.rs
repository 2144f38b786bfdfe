use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use precast_client::{
    Query, Request,
    world::{Post, schema, uri_in},
};
use precast_protocol::{Document, Draft};
use serde_json::json;

use super::{member::Member, publish::Publishing};
use crate::{
    commands::client::connection::Connection,
    output::{print_document, print_object, terminal},
};

/// Write a post to your home timeline.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast post 'Hello'\n  date | precast post - --to cckv://example.org/concrnt.world/communities/1\n  precast post 'A heron' --attach heron.jpg\n  precast post --undo cckv://con1…/posts/…"
)]
pub(crate) struct PostCommand {
    /// Markdown, or - for standard input. With --undo, the post's URI or its text
    #[arg(allow_hyphen_values = true)]
    text: Option<String>,
    #[command(flatten)]
    publishing: Publishing,
    /// Delete the post
    #[arg(long, requires = "text")]
    undo: bool,
}

impl PostCommand {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let is_piped = self.publishing.attach.is_empty() && !stdin().is_terminal();
        let text = self.publishing.text(self.text.as_deref().unwrap_or(if is_piped { "-" } else { "" }))?;
        let member = Member::sign_in(connection).await?;
        if self.undo {
            let key = withdraw(&member, &find_own(&member, &text).await?).await?;
            return print_object(connection.format(), &json!({ "deleted": key }));
        }
        let (signed, _) = self.publishing.send(&member, Post::new(&text)).await?;
        print_document(connection.format(), &signed)
    }
}

/// The user's post at a URI, or the newest of their last hundred that has this text.
async fn find_own(member: &Member, typed: &str) -> Result<Document> {
    let page = member.client.send(Request::page(Query::parent(member.profile.posts()).limit(100))).await?;
    let mut posts = page.items.iter().filter_map(|item| item.document()?.parse().ok());
    let is_uri = ["cckv://", "ccfs://"].iter().any(|scheme| uri_in(typed.trim()).starts_with(scheme));
    match (posts.find(|post| post.value["body"] == typed), is_uri) {
        (Some(post), true) => {
            bail!("that is a URI, and also the text of {}; `precast rm` deletes either", post.ccfs())
        }
        (None, true) => Ok(member.target(typed).await?.document),
        (found, false) => found.context("none of your last 100 posts has this text; give the post's URI"),
    }
}

/// Deletes one of the user's posts, and for a reply or a reroute also what told its target. Gives its key.
pub(super) async fn withdraw(member: &Member, post: &Document) -> Result<String> {
    let key = post.key.as_ref().context("it has no key")?.to_string();
    ensure!(post.author == *member.profile.ccid(), "{key} is not yours");
    ensure!(
        post.schema.starts_with(schema::POST_PREFIX),
        "{key} is no post; `precast rm` deletes any record"
    );
    member.client.commit(&Draft::delete(&key)).await?;
    if let Some(target) = post.value["targetURI"].as_str()
        && let Err(error) = detach(member, post, target, &key).await
    {
        let is_gone = error
            .downcast_ref::<precast_client::Error>()
            .and_then(|it| it.status())
            .is_some_and(|it| it == 404);
        if !is_gone {
            terminal::warn(format_args!("it is deleted, but {target} may still count it: {error:#}"));
        }
    }
    Ok(key)
}

async fn detach(member: &Member, post: &Document, target: &str, key: &str) -> Result<()> {
    let schema =
        if post.schema == schema::REROUTE { schema::REROUTE_ASSOCIATION } else { schema::REPLY_ASSOCIATION };
    let target = member.target(target).await?;
    for association in target.associations(member, schema).await? {
        if association.parse()?.value["targetURI"] == key {
            target.remove(&association).await?;
        }
    }
    Ok(())
}
