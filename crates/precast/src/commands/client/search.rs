use anyhow::Result;
use clap::Args;
use futures_util::{TryStreamExt, stream};
use precast_client::{Client, Match, Request, Search};
use precast_protocol::Item;

use super::{connection::Connection, query::Printer, selection::Selection};
use crate::output::{print_json, print_line, terminal};

/// Find records by their content. Only precast servers can.
#[derive(Args, Debug)]
#[command(after_help = r#"Examples:
  precast search --prefix cckv:// weather today
  precast search --parent tasks --where "@.value.status == 'open'" --count"#)]
pub(crate) struct SearchCommand {
    /// Words that must all occur in the value, whatever their case and width
    words: Vec<String>,

    /// A JSONPath filter expression (RFC 9535), in which @ is the document
    #[arg(long = "where", value_name = "EXPRESSION")]
    filter: Option<String>,

    #[command(flatten)]
    selection: Selection,

    /// Print only the number of all matches
    #[arg(long)]
    count: bool,

    /// Go on to the last page
    #[arg(long)]
    all: bool,
}

impl SearchCommand {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let (query, base) = self.selection.by_time(&client)?;
        let search = self
            .filter
            .as_deref()
            .into_iter()
            .fold(Search::new(query), Search::filter)
            .words(&self.words.join(" "));
        if self.count {
            let count = client.count(search).await?;
            return if connection.wants_json() {
                print_json(&serde_json::json!({ "count": count }))
            } else {
                print_line(&count.to_string())
            };
        }
        let printer = Printer { connection, client: &client, base: &base, verifies: false };
        let to_item = |found: Match| Item::Document(found.signed);
        if self.all {
            return printer.print(client.search(search).map_ok(to_item)).await;
        }
        let (matches, has_more) = first_matches(&client, search).await?;
        printer.print(stream::iter(matches.into_iter().map(to_item).map(Ok))).await?;
        if has_more {
            terminal::note("There may be more: add --all");
        }
        Ok(())
    }
}

/// A page on which the server's budget ran out before any match would look like "nothing found".
async fn first_matches(client: &Client, search: Search) -> Result<(Vec<Match>, bool)> {
    let mut page = client.send(Request::search(search.clone())).await?;
    while let Some(next) = page.next.as_deref().filter(|_| page.items.is_empty()) {
        page = client.send(Request::search(search.clone().cursor(next))).await?;
    }
    Ok((page.items, page.next.is_some()))
}
