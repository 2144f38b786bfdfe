//! Sends a post or a reply, once it is sure to reach its timelines and no more readers than they have.

use std::{
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::{
    Client, Request,
    world::{Post, schema, uri_in},
};
use precast_protocol::{Key, SignedDocument, Uri};

use super::member::Member;
use crate::{
    commands::client::{
        commits,
        connection::absolute_parent,
        privacy::{Review, Wish},
        stacks::{Held, Protection, Stacks},
        upload::{check_file, upload},
    },
    files::text_file,
    output::terminal,
};

#[derive(Args, Debug)]
pub(super) struct Publishing {
    /// Also send it to this timeline, such as a community. May be repeated
    #[arg(long, value_name = "TIMELINE")]
    pub(super) to: Vec<String>,
    /// Upload a picture or another file with it. May be repeated
    #[arg(long, value_name = "FILE")]
    pub(super) attach: Vec<PathBuf>,
    /// Send it even if a timeline seems to refuse it, or cannot keep it private
    #[arg(long)]
    force: bool,
}

impl Publishing {
    /// `-` is standard input.
    pub(super) fn text(&self, given: &str) -> Result<String> {
        let is_flag = given.strip_prefix("--").is_some_and(|name| name.starts_with(char::is_alphabetic));
        ensure!(
            !is_flag,
            "{given} is no flag of this command; a text that starts so has to come on standard input"
        );
        let text = match given {
            "-" => text_file::read(Path::new("-"))?.trim_end().replace("\r\n", "\n").replace('\r', "\n"),
            _ => given.into(),
        };
        ensure!(!self.attach.is_empty() || !text.trim().is_empty(), "the text is empty");
        Ok(text)
    }

    /// Gives the stored post, and whether guests may read it.
    pub(super) async fn send(&self, member: &Member, mut post: Post) -> Result<(SignedDocument, bool)> {
        let Member { client, profile } = member;
        self.attach.iter().try_for_each(|path| check_file(path))?;
        let (mut stacks, mut locked_elsewhere) = (Stacks::new(client).await?, None);
        for typed in &self.to {
            let (home, timeline) = self.check_timeline(client, typed).await.context("nothing was posted")?;
            // The user's server learns another's policy as a guest.
            if home.discovery().await?.domain != client.discovery().await?.domain {
                match home.as_guest().resolve_itself(&timeline).await {
                    Err(error) if error.is_status(403) => locked_elsewhere = Some(timeline.clone()),
                    found => stacks.set(&timeline, Held::Record(Protection::of(&found?.parse()?))).await?,
                }
            }
            post = post.to(timeline);
        }
        // A text that is too long is found before any file is stored.
        let (key, trial) = post.draft(profile, SystemTime::now().into());
        client.sign(&trial).await?;
        let wish = Wish { key, policy: Some(None), distributes: post.timelines(profile) };
        let mut review = Review::begin(stacks, &[&wish], false).await?;
        review.add(&wish).await?;
        let is_public = review.finish().await?.is_public(&wish.key);
        if let Some(timeline) = locked_elsewhere.filter(|_| is_public) {
            let problem = format!(
                "your server may not read the policy of {timeline}, so it would show the post to everyone"
            );
            ensure!(self.force, "nothing was posted: {problem}. --force posts it all the same");
            terminal::warn(problem);
        }

        for path in &self.attach {
            let file = upload(client, path, None).await?;
            post = post.attach(&file.url, &file.mime);
        }
        if !is_public && !self.attach.is_empty() {
            terminal::warn(
                "the post is not public, but anyone who gets the URL of one of its files can read that",
            );
        }
        let (_, draft) = post.draft(profile, SystemTime::now().into());
        Ok((commits::store(client, &client.sign(&draft).await?).await?, is_public))
    }

    /// Gives its server and its key. A post that was meant for a closed community would be public if that were mistyped.
    async fn check_timeline(&self, client: &Client, typed: &str) -> Result<(Client, String)> {
        let uri = absolute_parent(client, &uri_in(typed.trim()))?;
        let not_found = || format!("the timeline {uri} cannot be found");
        let home = client.home_of(&uri).await.with_context(not_found)?;
        let key: Key = match home.resolve_itself(&uri).await {
            // One may be allowed to write to a timeline that one may not read.
            Err(error) if error.is_status(403) => uri.parse::<Uri>()?.without_hint().to_string().parse()?,
            found => {
                let document = found.with_context(not_found)?.parse()?;
                let is_post = document.schema.starts_with(schema::POST_PREFIX);
                document.key.filter(|_| !is_post).with_context(|| format!("{uri} is no timeline"))?
            }
        };
        ensure!(
            self.force || !is_closed_to_user(&home, &key).await,
            "the policy of {key} does not let you post there; --force tries all the same"
        );
        Ok((home, key.to_string()))
    }
}

/// Another server refuses a post only later, and tells nobody. Only precast can be asked beforehand.
pub(super) async fn is_closed_to_user(home: &Client, timeline: &Key) -> bool {
    let explanation = home.send(Request::explain(&format!("{timeline}/new"), "record:create", None)).await;
    explanation.is_ok_and(|it| it["verdict"] == "refused" && it["as"] != "guest")
}
