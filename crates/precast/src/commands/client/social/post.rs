use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::{
    Query, Request,
    world::{Post, schema},
};
use precast_protocol::{Document, Draft, Item, SignedDocument};
use serde_json::json;

use super::member::Member;
use crate::{
    commands::client::{
        commits,
        connection::{Connection, absolute_parent},
        privacy::{Review, Wish},
        stacks::Stacks,
        upload::{check_file, upload},
    },
    files::text_file,
    output::{print_document, print_object, terminal},
};

/// Write a post to your home timeline.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast post 'Hello'\n  date | precast post - --to cckv://example.org/concrnt.world/communities/1\n  precast post 'A heron' --attach heron.jpg\n  precast post --undo cckv://con1…/posts/…"
)]
pub(crate) struct PostCommand {
    /// Markdown, or - for standard input. With --undo, the post's URI or its text
    #[arg(required_unless_present = "attach")]
    text: Option<String>,
    /// Also send it to this timeline, such as a community. May be repeated
    #[arg(long, value_name = "TIMELINE")]
    to: Vec<String>,
    /// Upload a picture or another file with it. May be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Delete the post
    #[arg(long, requires = "text")]
    undo: bool,
}

impl PostCommand {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let text = read_text(self.text.as_deref().unwrap_or_default(), !self.attach.is_empty())?;
        let member = Member::sign_in(connection).await?;
        if self.undo {
            let key = withdraw(&member, &find_own(&member, &text).await?).await?;
            return print_object(connection.format(), &json!({ "deleted": key }));
        }
        let (signed, _) = publish(&member, Post::new(&text), &self.to, &self.attach).await?;
        print_document(connection.format(), &signed)
    }
}

pub(super) fn read_text(given: &str, may_be_empty: bool) -> Result<String> {
    let text = if given == "-" {
        text_file::read(Path::new("-"))?.trim_end_matches(['\r', '\n']).replace("\r\n", "\n")
    } else {
        given.into()
    };
    ensure!(may_be_empty || !text.trim().is_empty(), "the text is empty");
    Ok(text)
}

/// Gives the stored post, and whether guests may read it.
pub(super) async fn publish(
    member: &Member,
    mut post: Post,
    timelines: &[String],
    files: &[PathBuf],
) -> Result<(SignedDocument, bool)> {
    let Member { client, profile } = member;
    files.iter().try_for_each(|path| check_file(path))?;
    for timeline in timelines {
        post = post.to(existing_timeline(member, timeline).await?);
    }
    // A text that is too long is found before any file is stored.
    let (key, trial) = post.draft(profile, SystemTime::now().into());
    client.sign(&trial).await?;
    let wish = Wish { key, policy: Some(None), distributes: post.timelines(profile) };
    let mut review = Review::begin(Stacks::new(client).await?, &[&wish], false).await?;
    review.add(&wish).await?;
    let is_public = review.finish().await?.is_public(&wish.key);

    for path in files {
        let file = upload(client, path, None).await?;
        post = post.attach(&file.url, &file.mime);
    }
    if !is_public && !files.is_empty() {
        terminal::warn(
            "the post is not public, but anyone who gets the URL of one of its files can read that",
        );
    }
    let (_, draft) = post.draft(profile, SystemTime::now().into());
    Ok((commits::store(client, &client.sign(&draft).await?).await?, is_public))
}

/// A post that was meant for a closed community would be public if that were mistyped.
async fn existing_timeline(member: &Member, typed: &str) -> Result<String> {
    let uri = absolute_parent(&member.client, typed.trim())?;
    let found = async { member.client.home_of(&uri).await?.resolve_itself(&uri).await }.await;
    match found {
        Ok(signed) => Ok(signed.parse()?.key.with_context(|| format!("{uri} is no timeline"))?.to_string()),
        // One may be allowed to write to a timeline that one may not read.
        Err(error) if error.status().is_some_and(|status| status == 403) => {
            Ok(uri.parse::<precast_protocol::Uri>()?.without_hint().to_string())
        }
        Err(error) => Err(error)
            .with_context(|| format!("nothing was posted, since the timeline {uri} cannot be found")),
    }
}

/// The user's post at a URI, or the newest of their last hundred that has this text.
async fn find_own(member: &Member, typed: &str) -> Result<Document> {
    if ["cckv://", "ccfs://"].iter().any(|scheme| typed.trim().starts_with(scheme)) {
        return Ok(member.target(typed).await?.document);
    }
    let page = member.client.send(Request::page(Query::parent(member.profile.posts()).limit(100))).await?;
    let mut posts = page
        .items
        .iter()
        .filter_map(|item| if let Item::Document(signed) = item { signed.parse().ok() } else { None });
    posts
        .find(|post| post.value["body"] == typed)
        .context("none of your last 100 posts has this text; give the post's URI")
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
