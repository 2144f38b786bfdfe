use std::{
    pin::pin,
    task::{Poll, ready},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use precast_client::{Client, Error, Listing, Request};
use precast_protocol::{Item, Order, Proof, SignedDocument};
use tokio::sync::{oneshot, watch};

use super::{connection::Connection, documents::fetch_all, selection::Selection};
use crate::output::{Rows, signals::stop_signal, terminal};

const TIME_TO_FINISH_A_PAGE: Duration = Duration::from_secs(3);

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
    /// With --all, go on where an interrupted run of the same query has stopped
    #[arg(long, requires = "all")]
    cursor: Option<String>,
    /// Fail at the first document whose proof does not hold. A row whose post you cannot read is left out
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
            return printer.print_resumably(listing, self.cursor).await;
        }
        let page = client.send(Request::page(listing)).await?;
        printer.print(stream::iter(page.items.into_iter().map(Ok))).await?;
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

    /// An interruption takes effect between two pages, and then the cursor of the next is printed.
    async fn print_resumably(&self, listing: Listing, start: Option<String>) -> Result<()> {
        let (mut pages, (cursor, shown_cursor)) =
            (self.client.pages(listing, start.as_deref()), watch::channel(None));
        let mut stop = pin!(interruption(shown_cursor)?);
        let (mut rest, mut next) = (Vec::new().into_iter(), None);
        let items = stream::poll_fn(|context| {
            loop {
                if let Some(item) = rest.next() {
                    return Poll::Ready(Some(Ok(item)));
                }
                cursor.send_replace(next.clone());
                let is_stopped = stop.as_mut().poll(context).is_ready();
                match pages.poll_next_unpin(context) {
                    Poll::Ready(None) => return Poll::Ready(None),
                    _ if is_stopped => return Poll::Ready(Some(Err(Error::Invalid("interrupted".into())))),
                    page => match ready!(page).transpose()? {
                        Some(page) => (rest, next) = (page.items.into_iter(), page.cursor),
                        None => return Poll::Ready(None),
                    },
                }
            }
        });
        let outcome = self.print(items).await;
        let is_pipe_closed = outcome.as_ref().is_err_and(|error| error.is::<std::io::Error>());
        if outcome.is_err() && !is_pipe_closed {
            print_cursor(cursor.borrow().as_deref());
        }
        outcome
    }

    /// `false` for a timeline's row whose post is locked or gone. It has no signature of its own.
    async fn verify(&self, signed: &SignedDocument) -> Result<bool> {
        let Err(error) = self.client.verify(signed).await else { return Ok(true) };
        if let Proof::Reference { href } = &signed.proof
            && !signed.references.contains_key(href)
            && fetch_all(self.client, [href.clone()]).await?.is_empty()
        {
            return Ok(false);
        }
        Err(error).with_context(|| signed.cckv.clone().unwrap_or_default())
    }

    /// What came before a failure is printed all the same.
    pub(super) async fn print(
        &self,
        mut items: impl futures_util::Stream<Item = precast_client::Result<Item>> + Unpin,
    ) -> Result<()> {
        let mut rows = Rows::of_items(self.connection.format());
        let progress = self.connection.progress_beside_rows("items", None);
        let mut left_out = 0;
        let outcome: Result<()> = async {
            while let Some(item) = items.try_next().await? {
                if let (true, Item::Document(signed)) = (self.verifies, &item)
                    && !self.verify(signed).await?
                {
                    left_out += 1;
                    continue;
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
        if left_out > 0 {
            terminal::warn(format_args!(
                "rows left out, since their posts cannot be read and so not verified: {left_out}"
            ));
        }
        outcome
    }
}

/// Resolves on SIGINT or SIGTERM. If the command has not ended soon after, its output is blocked, and the process is ended.
fn interruption(cursor: watch::Receiver<Option<String>>) -> Result<impl Future<Output = ()>> {
    let (signal, (sender, receiver)) = (stop_signal()?, oneshot::channel());
    tokio::spawn(async move {
        signal.await;
        _ = sender.send(());
        tokio::time::sleep(TIME_TO_FINISH_A_PAGE).await;
        print_cursor(cursor.borrow().as_deref());
        terminal::note("precast: interrupted inside a page, whose first items would be printed again");
        std::process::exit(1);
    });
    Ok(receiver.map(drop))
}

fn print_cursor(cursor: Option<&str>) {
    cursor.inspect(|cursor| terminal::note(format_args!("To go on from there, add --cursor {cursor}")));
}
