//! The rows about search and changes.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value;
use url::form_urlencoded::byte_serialize;

use crate::{
    baseline::Listing,
    calls::{at_random, never_repeating},
    data::now,
    fill::commit,
    http::{Call, Connection},
    load::{CLIENTS, Client, Load, compare},
    reads::posts,
    stage::Stage,
    table::{Table, Target},
};

const TASKS: usize = 20_000;
const MATCHES: usize = TASKS / 1000;
const DELAY: Duration = Duration::from_millis(20);

/// What a client that filters for itself does with each `value`.
type Filter = fn(&Value) -> bool;

/// The server skips most rows unparsed for the first, and parses every row for the second.
const SEARCHES: [(&str, &str, Filter); 3] = [
    ("where", "@.value.status == 'open'", |value| value["status"] == "open"),
    ("where", "@.value.priority > 8", |value| value["priority"].as_u64() > Some(8)),
    ("q", "kingfisher", |value| {
        value["body"].as_str().is_some_and(|body| body.to_lowercase().contains("kingfisher"))
    }),
];

/// Finds the matches among all tasks.
struct Finder {
    connection: Connection,
    target: String,
    /// `None` if the server filters.
    filter: Option<Filter>,
    delay: Duration,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<Item>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Item {
    document: String,
}

pub(crate) async fn scans(Stage { large, .. }: &Stage, table: &mut Table) -> Result<()> {
    let list = format!("{}/tasks/{}", large.data.host.root(), now().unix_seconds());
    let mut connection = Connection::open(large.server.address).await?;
    for numbers in Vec::from_iter(0..TASKS).chunks(500) {
        connection
            .send(&Call::batch(numbers.iter().map(|&number| commit(&large.data.host.task(&list, number))))?)
            .await?;
    }
    for (name, criterion, filter) in SEARCHES {
        for (delay, least) in [(Duration::ZERO, 4.0), (DELAY, 30.0)] {
            let load = async |route: &str, more: String, filter| {
                let target = format!("/api/v2/{route}?parent={list}&limit=100{more}");
                let connection = Connection::open(large.server.address).await?;
                anyhow::Ok(Load::new(vec![Box::new(Finder { connection, target, filter, delay })]))
            };
            let encoded = format!("&{name}={}", String::from_iter(byte_serialize(criterion.as_bytes())));
            let [searched, paged] = compare([
                load("search", encoded, None).await?,
                load("query", String::new(), Some(filter)).await?,
            ])
            .await?;
            let work = match delay {
                Duration::ZERO => format!("Search of 20,000 records for `{name}={criterion}`"),
                _ => format!("The same with {delay:?} of delay"),
            };
            table.rate(&work, &searched, ("Paging and filtering", &paged), Target::AtLeast(least));
        }
    }
    Ok(())
}

pub(crate) async fn empty_polls(Stage { large, .. }: &Stage, table: &mut Table) -> Result<()> {
    let (mut connection, mut polls) = (Connection::open(large.server.address).await?, Vec::new());
    // Posts are committed beside the load, and none is by one of these owners.
    let readers = Vec::from_iter(
        large.data.locked_owners().filter_map(|(owner, mut readers)| Some((owner, readers.next()?.token()))),
    );
    for (owner, bearer) in &readers {
        let poll = |token: &str| {
            Call::get(
                &format!("/api/v2/changes?parent={}&limit=1000&token={token}", owner.posts()),
                Some(bearer),
            )
        };
        let mut page = serde_json::json!({ "token": "", "more": true });
        while page["more"] == true {
            page = serde_json::from_slice(
                &connection.send(&poll(page["token"].as_str().context("no token")?)).await?,
            )?;
        }
        polls.push(poll(page["token"].as_str().context("no token")?).holding("\"changes\":[]", 1));
    }
    let pages = readers.iter().map(|(owner, bearer)| posts(owner, Listing::Parent, 10, Some(bearer)));
    let [polls, pages] = compare([
        large.reading_with(CLIENTS, at_random(polls)).await?,
        large.reading_with(CLIENTS, never_repeating(at_random(pages))).await?,
    ])
    .await?;
    table.time("An empty `changes` poll, with a token", &polls, ("A page of 10", &pages), 1.0);
    Ok(())
}

#[async_trait(?Send)]
impl Client for Finder {
    async fn work(&mut self) -> Result<bool> {
        let (mut matches, mut next) = (Vec::new(), Some(String::new()));
        while let Some(position) = next {
            if !self.delay.is_zero() {
                tokio::time::sleep(self.delay).await;
            }
            let name = if self.filter.is_some() { "until" } else { "cursor" };
            let body = self
                .connection
                .send(&Call::get(&format!("{}&{name}={position}", self.target), None).unique())
                .await?;
            let page: Page = serde_json::from_slice(&body)?;
            for Item { document } in page.items {
                let value = serde_json::from_str::<Value>(&document)?["value"].take();
                matches.extend(self.filter.is_none_or(|filter| filter(&value)).then_some(document));
            }
            next = page.next;
        }
        // Records that share a time can come on two pages of a query.
        matches.sort();
        matches.dedup();
        ensure!(matches.len() == MATCHES, "{} matches", matches.len());
        Ok(true)
    }
}
