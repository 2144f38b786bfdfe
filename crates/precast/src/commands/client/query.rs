use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use futures_util::TryStreamExt;
use precast_client::{Client, Listing, Request};
use precast_protocol::{Item, Order};

use super::{connection::Connection, selection::Selection};
use crate::output::{Rows, terminal};

/// List records (CIP-5).
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  precast query --prefix cckv:// --since 2h\n  precast query --parent notes --order asc --all"
)]
pub(crate) struct QueryCommand {
    #[command(flatten)]
    selection: Selection,

    /// What to sort by. key needs --parent, and makes --since and --until keys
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
            let bound = if self.selection.order == Some(Order::Asc) { "since" } else { "until" };
            terminal::note(format_args!("There is more: add --all, or --{bound} {next}"));
        }
        Ok(())
    }

    fn listing(&self, client: &Client) -> Result<(Listing, String)> {
        match self.orderby {
            SortKey::CreatedAt => self.selection.by_time(client).map(|(query, base)| (query.into(), base)),
            SortKey::Key => self.selection.by_key(client).map(|(query, base)| (query.into(), base)),
        }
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
    pub(super) async fn print(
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
