use std::{collections::HashSet, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::Args;
use precast_client::{
    Client, Query, Request,
    world::{Profile, schema, uri_in},
};
use precast_protocol::{Owner, Resource, SignedDocument, Time, Uri};

use super::{
    entries,
    member::{Member, with_hint_advice},
    watching,
};
use crate::{
    commands::client::{
        connection::{Connection, absolute_parent},
        documents::fetch_all,
        when,
    },
    output::terminal,
};

/// The ceiling of `timeline.recent`.
const ENTRIES_PER_REQUEST: u32 = 64;
/// Their URIs fit into any server's request line.
const TIMELINES_PER_REQUEST: usize = 50;
const MILLISECOND: Duration = Duration::from_millis(1);

/// Read the newest posts of your home timeline and of those that you watch.
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast timeline\n  precast timeline cckv://example.org/concrnt.world/communities/1 --since 2h"
)]
pub(crate) struct Timeline {
    /// Read these in their place. A user's CCID stands for their home timeline
    #[arg(value_name = "URI")]
    timelines: Vec<String>,
    #[command(flatten)]
    span: Span,
}

/// Read who has liked, replied to or followed you.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast notifications --since 1day")]
pub(crate) struct Notifications {
    #[command(flatten)]
    span: Span,
}

#[derive(Args, Debug)]
struct Span {
    /// The most to print
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
    /// From this on: a time, a day in UTC, or an age such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Up to and including this
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
}

impl Timeline {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let mut client = connection.client()?;
        let mut timelines = Vec::new();
        if self.timelines.is_empty() || client.signer().is_some() {
            let member = Member::sign_in(connection).await?;
            if self.timelines.is_empty() {
                timelines.push(member.profile.home_timeline());
                timelines.extend(watching::all(&member).await?.into_iter().map(|(_, timeline)| timeline));
            }
            client = member.client;
        }
        for typed in &self.timelines {
            timelines.extend(timeline_at(&client, &uri_in(typed.trim())).await?);
        }
        ensure!(!timelines.is_empty(), "there is no timeline to read");
        self.span.print(connection, &client, &timelines).await
    }
}

impl Notifications {
    pub(in crate::commands::client) async fn run(self, connection: &Connection) -> Result<()> {
        let member = Member::sign_in(connection).await?;
        self.span.print(connection, &member.client, &[member.profile.notify_timeline()]).await
    }
}

/// Warns of one that is mistyped or closed, since it would only look empty.
async fn timeline_at(client: &Client, typed: &str) -> Result<Option<String>> {
    let is_user = typed.trim().starts_with('@') || typed.trim().starts_with("con1");
    let text = if is_user { format!("cckv://{}", typed.trim()) } else { typed.trim().into() };
    let uri: Uri = absolute_parent(client, &text)?.parse()?;
    let home =
        client.home_of(&uri.to_string()).await.map_err(|error| with_hint_advice(error, &uri.to_string()))?;
    let mut timeline = uri.without_hint().to_string();
    if matches!(uri.owner, Owner::Entity(_) | Owner::Alias(_)) {
        let user = client.resolve_itself(&format!("cckv://{}", uri.owner)).await?.parse()?.author;
        timeline = match &uri.resource {
            Resource::Record(path) => format!("cckv://{user}/{path}"),
            _ => Profile::of(&user).home_timeline(),
        };
    }
    let problem = match home.resolve_itself(&timeline).await {
        Err(error) if error.is_status(404) => "there is no timeline at",
        Err(error) if error.is_status(403) => "you may not read",
        found if found.clone()?.parse()?.schema.starts_with(schema::POST_PREFIX) => {
            "there is a post and no timeline at"
        }
        _ => return Ok(Some(timeline)),
    };
    // A timeline can have rows that are readable while its own record is not.
    if home.send(Request::page(Query::parent(&timeline))).await?.items.is_empty() {
        terminal::warn(format_args!("{problem} {timeline}"));
        return Ok(None);
    }
    Ok(Some(timeline))
}

impl Span {
    async fn print(&self, connection: &Connection, client: &Client, timelines: &[String]) -> Result<()> {
        let since = self
            .since
            .as_deref()
            .map(when::parse)
            .transpose()
            .context("--since")?
            .map_or(Time::MIN, |span| span.0);
        let until = self.until.as_deref().map(when::parse).transpose().context("--until")?.map(|span| span.1);
        let limit = usize::from(self.limit);
        let mut found = Vec::new();
        for timelines in timelines.chunks(TIMELINES_PER_REQUEST) {
            found.extend(read(client, timelines, since, until, limit + 1).await?);
        }
        found.sort_by(|(first, one), (second, other)| (second, &other.document).cmp(&(first, &one.document)));
        found.dedup_by(|(_, one), (_, other)| one.document == other.document);
        let older = found.get(limit).map(|(time, _)| *time);
        let listed = Vec::from_iter(found.into_iter().take(limit).map(|(_, signed)| signed));
        entries::print(connection, client, &listed).await?;
        if let Some(older) = older {
            terminal::note(format_args!("There is more: raise --limit, or add --until {older}"));
        }
        Ok(())
    }
}

/// The newest readable documents of some timelines, each once and with its time. It gives at least `wanted` if there are so many.
async fn read(
    client: &Client,
    timelines: &[String],
    since: Time,
    until: Option<Time>,
    wanted: usize,
) -> Result<Vec<(Time, SignedDocument)>> {
    let timelines = Vec::from_iter(timelines.iter().map(String::as_str));
    let (mut found, mut seen, mut before) =
        (Vec::new(), HashSet::new(), until.map(|until| until + MILLISECOND));
    while found.len() < wanted {
        let page = client.send(Request::recent(&timelines, before, ENTRIES_PER_REQUEST)).await?;
        let mut entries = Vec::from_iter(
            page.into_iter().filter_map(|entry| Some((entry.timestamp.parse::<Time>().ok()?, entry.href))),
        );
        let Some(oldest) = entries.iter().map(|(time, _)| *time).min() else { break };
        let is_last = entries.len() < ENTRIES_PER_REQUEST as usize || oldest < since;
        entries.retain(|(time, href)| *time >= since && seen.insert(href.clone()));
        // A page may end inside a millisecond, so that one is asked for again, unless it has given nothing new.
        let next = if entries.is_empty() { oldest } else { oldest + MILLISECOND };
        let mut documents = fetch_all(client, entries.iter().map(|(_, href)| href.clone())).await?;
        found.extend(entries.iter().filter_map(|(time, href)| Some((*time, documents.remove(href)?))));
        if is_last || (entries.is_empty() && before == Some(next)) {
            break;
        }
        before = Some(next);
    }
    Ok(found)
}
