use anyhow::{Context, Result, bail};
use clap::{ArgGroup, Args, ValueEnum};
use futures_util::TryStreamExt;
use precast_client::{Client, Listing, Query, Request};
use precast_protocol::{Item, Order, Time};

use super::{
    connection::{Connection, absolute, absolute_parent},
    when,
};
use crate::output::{Rows, terminal};

/// List records (CIP-5).
#[derive(Args, Debug)]
#[command(group = ArgGroup::new("selector").required(true))]
#[command(
    after_help = "Examples:\n  precast query --prefix cckv:// --since 2h\n  precast query --parent notes --order asc --all"
)]
pub(crate) struct QueryCommand {
    /// Records whose URI starts with this. Without a scheme, it is in your own namespace
    #[arg(long, group = "selector", value_name = "URI")]
    prefix: Option<String>,
    /// Records one level below this key
    #[arg(long, group = "selector", value_name = "URI")]
    parent: Option<String>,
    /// Only this schema
    #[arg(long, value_name = "URL")]
    schema: Option<String>,
    /// Only by this author
    #[arg(long, value_name = "CCID")]
    author: Option<String>,
    /// From this on: a time, a day in UTC, or an age such as 2h. With --orderby key, a key
    #[arg(long, value_name = "WHEN")]
    since: Option<String>,
    /// Up to and including this
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// The size of a page
    #[arg(long, value_name = "N")]
    limit: Option<u32>,
    /// asc or desc [default: desc]
    #[arg(long, value_parser = |text: &str| text.to_lowercase().parse::<Order>())]
    order: Option<Order>,
    /// What to sort by. key needs --parent
    #[arg(long, ignore_case = true, default_value = "createdAt")]
    orderby: SortKey,
    /// Go on to the last page
    #[arg(long)]
    all: bool,
    /// Fail at the first document whose proof does not hold
    #[arg(long)]
    verify: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum SortKey {
    #[value(name = "createdAt")]
    CreatedAt,
    Key,
}

impl QueryCommand {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let (listing, base) = self.listing(&client)?;
        let printer = Printer { connection, client: &client, base: &base, verifies: self.verify };
        if self.all {
            return printer.print_all(listing).await;
        }
        let page = client.send(Request::page(listing)).await?;
        printer.print(futures_util::stream::iter(page.items.into_iter().map(Ok))).await?;
        if let Some(next) = page.next {
            let bound = if self.order == Some(Order::Asc) { "since" } else { "until" };
            terminal::note(format_args!("There is more: add --all, or --{bound} {next}"));
        }
        Ok(())
    }

    /// Also gives what all its keys start with.
    fn listing(&self, client: &Client) -> Result<(Listing, String)> {
        let key = |key: &str| absolute(client, key);
        let by_time = |query: Query<Time>| {
            self.narrow(query, |since| Ok(when::parse(since)?.0), |until| Ok(when::parse(until)?.1))
        };
        let parent = self.parent.as_deref().map(|parent| absolute_parent(client, parent)).transpose()?;
        match (parent, self.orderby) {
            (Some(parent), SortKey::Key) => Ok((self.narrow(Query::keys(&parent), key, key)?, parent + "/")),
            (Some(parent), SortKey::CreatedAt) => Ok((by_time(Query::parent(&parent))?, parent + "/")),
            (None, SortKey::Key) => bail!("--orderby key works with --parent, not with --prefix"),
            (None, SortKey::CreatedAt) => {
                let prefix = key(self.prefix.as_deref().unwrap_or_default())?;
                let base = precast_protocol::key::parent(&prefix).map(|parent| format!("{parent}/"));
                Ok((by_time(Query::prefix(&prefix))?, base.unwrap_or_default()))
            }
        }
    }

    fn narrow<Bound: ToString>(
        &self,
        mut query: Query<Bound>,
        parse_since: impl Fn(&str) -> Result<Bound>,
        parse_until: impl Fn(&str) -> Result<Bound>,
    ) -> Result<Listing> {
        query = self
            .since
            .as_deref()
            .map(parse_since)
            .transpose()
            .context("--since")?
            .into_iter()
            .fold(query, Query::since);
        query = self
            .until
            .as_deref()
            .map(parse_until)
            .transpose()
            .context("--until")?
            .into_iter()
            .fold(query, Query::until);
        query = self.schema.as_deref().into_iter().fold(query, Query::schema);
        query = self.author.iter().fold(query, |query, author| query.author(&author.trim().to_lowercase()));
        query = self.order.into_iter().fold(query, Query::order);
        Ok(self.limit.into_iter().fold(query, Query::limit).into())
    }
}

/// Prints the items of a listing.
pub(super) struct Printer<'a> {
    pub(super) connection: &'a Connection,
    pub(super) client: &'a Client,
    /// What a table leaves out of each key.
    pub(super) base: &'a str,
    pub(super) verifies: bool,
}

impl Printer<'_> {
    pub(super) async fn print_all(&self, listing: impl Into<Listing>) -> Result<()> {
        self.print(self.client.list(listing)).await
    }

    /// What came before a failure is printed all the same.
    async fn print(
        &self,
        mut items: impl futures_util::Stream<Item = precast_client::Result<Item>> + Unpin,
    ) -> Result<()> {
        let mut rows = Rows::of_items(self.connection.format());
        let progress = self.connection.progress_beside_rows("items", None);
        let outcome: Result<()> = async {
            while let Some(item) = items.try_next().await? {
                if let (true, Item::Document(signed)) = (self.verifies, &item) {
                    self.client
                        .verify(signed)
                        .await
                        .with_context(|| item.cckv().unwrap_or_default().to_owned())?;
                }
                rows.add_item(&item, self.base)?;
                progress.inc(1);
            }
            Ok(())
        }
        .await;
        progress.finish_and_clear();
        if outcome.is_ok() || progress.position() > 0 {
            rows.finish()?;
        }
        outcome
    }
}
