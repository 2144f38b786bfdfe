//! `watch`. New records are read from the log, and the socket only says when to read: that gives each once, in order,
//! with the caller's own rights, and across any gap. The socket's other events are passed on as they come.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::{StreamExt, TryStreamExt};
use precast_client::{Client, Error, Log, Request};
use precast_protocol::{
    Event, EventKind, Item, Kind, Order, SignedDocument, Time, Uri, endpoint, key::SCHEME,
};

use super::{
    backoff::Backoff,
    connection::{Connection, absolute},
    documents::fetch_all,
    when,
};
use crate::output::{print_json, print_line, summary, terminal};

/// CIP-16 §3.3: on other servers a commit can become visible after a later one.
const OVERLAP: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const REMEMBERED: usize = 65_536;
const MAX_AWAITED: usize = 4096;

/// Print what happens below a prefix, as it happens, and what was missed after a lost connection.
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  precast watch cckv://example.org/concrnt.world/communities/ --since 1h")]
pub(crate) struct Watch {
    /// The start of a URI, with its whole owner, or cckv:// for the whole server. Without a scheme, it is in your own namespace
    prefix: String,
    /// Begin with what the server has received since then: a time, a day in UTC, or an age such as 2h
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
}

impl Watch {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let prefix = absolute(&client, &self.prefix)?;
        let log = match prefix.as_str() {
            SCHEME => Log::all(),
            _ => Log::of(&prefix.parse::<Uri>().context("a prefix needs an owner")?.owner.to_string()),
        };
        let since =
            self.since.as_deref().map(when::parse).transpose().context("--since")?.map(|(first, _)| first);
        let has_log = since.is_some()
            || prefix == SCHEME
            || client.discovery().await?.endpoints.contains_key(endpoint::REPLICATION);
        let log = has_log.then_some(log);
        let mut watcher = Watcher {
            connection,
            client,
            prefix,
            log,
            start: since,
            cursor: Time::MIN,
            seen: Seen::default(),
            printed: Seen::default(),
            awaited: VecDeque::new(),
            backoff: Backoff::default(),
        };
        loop {
            let Err(error) =
                if watcher.prefix == SCHEME { watcher.poll().await } else { watcher.follow().await };
            watcher.backoff.wait_after(error).await?;
        }
    }
}

struct Watcher<'a> {
    connection: &'a Connection,
    client: Client,
    prefix: String,
    log: Option<Log>,
    /// The earliest receipt time of interest, once that is known.
    start: Option<Time>,
    /// The log has been read up to here.
    cursor: Time,
    /// The commits that the log has shown, by ccfs URI.
    seen: Seen,
    /// The keys of the records among them.
    printed: Seen,
    /// What the log has shown and the socket has yet to tell. It is printed if the socket is lost first.
    awaited: VecDeque<Event>,
    backoff: Backoff,
}

impl Watcher<'_> {
    /// A socket has to ignore a prefix without an owner.
    async fn poll(&mut self) -> Result<std::convert::Infallible> {
        self.read_log(true).await?;
        self.backoff.reset();
        terminal::note(format_args!("Watching {}", self.prefix));
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            self.read_log(true).await?;
        }
    }

    /// Subscribing comes first, so that nothing falls between the log and the socket.
    async fn follow(&mut self) -> Result<std::convert::Infallible> {
        let mut bursts = self.client.subscribe(&[&self.prefix]).await?.ready_chunks(1024);
        let awaited = std::mem::take(&mut self.awaited);
        self.print(awaited.into()).await?;
        self.read_log(true).await?;
        self.backoff.reset();
        terminal::note(format_args!("Watching {}", self.prefix));
        while let Some(events) = bursts.next().await {
            self.read_log(false).await?;
            for event in events {
                let event = event?;
                self.awaited.retain(|logged| !tells_of(&event, logged));
                // The log leaves out a record that the caller may not read, or that is gone again.
                if !(event.kind == EventKind::Created && self.printed.ids.contains(&event.uri)) {
                    self.print(vec![event]).await?;
                }
            }
        }
        Err(Error::Network("the realtime connection has ended".into()).into())
    }

    /// Prints the records since the cursor, and after a gap also what the socket would have told. The log
    /// has nothing on an owner whose events are relayed from another server.
    async fn read_log(&mut self, is_after_gap: bool) -> Result<()> {
        let Some(log) = self.log.clone() else { return Ok(()) };
        let newest = self.client.send(Request::page(log.clone().order(Order::Desc).limit(1))).await?.prev;
        let head: Option<Time> = newest.map(|cursor| cursor.parse()).transpose()?;
        let start = *self
            .start
            .get_or_insert(head.map_or(Time::from_unix_nanos(0), |head| head + Duration::from_nanos(1)));
        let Some(head) = head else { return Ok(()) };

        let since = start.max(if is_after_gap { self.cursor - OVERLAP } else { self.cursor });
        let mut pages = self.client.pages(log.since(since).until(head), None);
        while let Some(page) = pages.try_next().await? {
            let documents = page.items.into_iter().filter_map(Item::into_document);
            let new = documents
                .filter_map(|signed| self.event_for(signed))
                .filter(|(id, _)| !self.seen.ids.contains(id));
            let (ids, events): (Vec<String>, Vec<Event>) = new.unzip();
            let is_due = |event: &Event| is_after_gap || event.kind == EventKind::Created;
            self.print(events.iter().filter(|event| is_due(event)).cloned().collect()).await?;
            for (id, event) in ids.into_iter().zip(events) {
                self.seen.insert(id);
                if event.kind == EventKind::Created {
                    self.printed.insert(event.uri);
                } else if !is_after_gap {
                    self.awaited.truncate(MAX_AWAITED);
                    self.awaited.push_back(event);
                }
            }
        }
        self.cursor = head;
        Ok(())
    }

    /// A commit's ccfs URI and its event, if it concerns the prefix. A range delete is one event.
    fn event_for(&self, signed: SignedDocument) -> Option<(String, Event)> {
        let document = signed.parse().ok()?;
        let (kind, uri) = match document.kind {
            Kind::Record => (EventKind::Created, document.key.as_ref()?.as_str()),
            Kind::Association => (EventKind::Associated, document.associate.as_deref()?),
            Kind::Delete => (EventKind::Deleted, document.value.as_str()?),
            _ => return None,
        };
        let covers_prefix = uri.strip_suffix('*').is_some_and(|range| self.prefix.starts_with(range));
        let mut event = Event::new(kind, uri, uri, document.created_at);
        event.association = (kind == EventKind::Associated).then(|| document.ccfs());
        if kind != EventKind::Deleted {
            event.documents.insert(event.association.clone().unwrap_or(uri.to_owned()), signed);
        }
        (uri.starts_with(&self.prefix) || covers_prefix).then(|| (document.ccfs(), event))
    }

    /// A timeline's row gets its post, which the log does not have beside it.
    async fn print(&self, mut events: Vec<Event>) -> Result<()> {
        let href_of = |signed: &SignedDocument| Some(signed.parse().ok()?.href()?.to_owned());
        let rows =
            events.iter().flat_map(|event| event.documents.values()).filter(|row| row.references.is_empty());
        let targets = fetch_all(&self.client, rows.filter_map(href_of)).await?;
        for row in events.iter_mut().flat_map(|event| event.documents.values_mut()) {
            row.references
                .extend(href_of(row).and_then(|href| Some((href.clone(), targets.get(&href)?.clone()))));
        }
        events.iter().try_for_each(|event| {
            if self.connection.wants_json() { print_json(event) } else { print_line(&line_of(event)) }
        })
    }
}

fn line_of(event: &Event) -> String {
    let shown = event
        .documents
        .values()
        .take(1)
        .flat_map(|signed| [signed].into_iter().chain(signed.references.values().take(1)));
    let value = Vec::from_iter(shown.map(|signed| summary(signed)[2].clone())).join("  ");
    let kind = format!("{:?}", event.kind).to_lowercase();
    format!("{:.19}  {kind:<12}  {}  {value}", event.timestamp, event.uri)
}

fn tells_of(live: &Event, logged: &Event) -> bool {
    let is_in_range = logged.uri.strip_suffix('*').is_some_and(|range| live.uri.starts_with(range));
    live.kind == logged.kind
        && live.association == logged.association
        && (live.uri == logged.uri || is_in_range)
}

/// The latest of a stream of names.
#[derive(Default)]
struct Seen {
    ids: HashSet<String>,
    order: VecDeque<String>,
}

impl Seen {
    fn insert(&mut self, id: String) {
        if self.order.len() > REMEMBERED {
            self.order.pop_front().map(|oldest| self.ids.remove(&oldest));
        }
        let is_new = self.ids.insert(id.clone());
        self.order.extend(is_new.then_some(id));
    }
}
