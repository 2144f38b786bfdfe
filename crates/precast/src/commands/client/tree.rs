use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use clap::Args;
use futures_util::TryStreamExt;
use precast_client::{Client, Listing, Query, Request};
use precast_protocol::{Item, Order, Uri, key};

use super::connection::{Connection, absolute_parent};
use crate::output::{print_json, print_line, summary, terminal};

/// Show every key below a key. Each level takes one batch, and one more for each further page.
#[derive(Args, Debug)]
#[command(after_help = "Examples:\n  precast tree\n  precast tree cckv://example.org --depth 3")]
pub(crate) struct Tree {
    /// A cckv URI, or a key in your own namespace. cckv:// shows all that you may read
    #[arg(default_value = ".")]
    key: String,
    /// How many levels to show
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    depth: u16,
}

/// The children of each key that has any, by their URIs.
type Children = HashMap<String, BTreeMap<String, Item>>;

impl Tree {
    pub(super) async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let root = match absolute_parent(&client, &self.key)? {
            all if all == key::SCHEME => all,
            uri => uri.parse::<Uri>()?.without_hint().to_string(),
        };
        let children = walk(&client, &root, self.depth).await?;
        if !connection.wants_json() {
            print_line(&root)?;
        }
        print(connection, &children, &root, "")
    }
}

async fn walk(client: &Client, root: &str, depth: u16) -> Result<Children> {
    let first_page = |parent: &str| Listing::from(Query::keys(parent).order(Order::Asc).limit(100));
    let progress = terminal::progress("keys", None);
    let mut children = Children::new();
    let mut pending = vec![(root.to_owned(), 1, first_page(root))];
    if root == key::SCHEME {
        let owners: Vec<Item> = client.owners().try_collect().await?;
        let owners =
            BTreeMap::from_iter(owners.into_iter().filter_map(|item| Some((item.cckv()?.to_owned(), item))));
        pending =
            owners.keys().filter(|_| depth > 1).map(|owner| (owner.clone(), 2, first_page(owner))).collect();
        children.insert(root.to_owned(), owners);
    }
    while !pending.is_empty() {
        let pages =
            client.run_all(pending.iter().map(|(_, _, listing)| Request::page(listing.clone()))).await;
        for ((parent, level, listing), page) in std::mem::take(&mut pending).into_iter().zip(pages) {
            let page = page.with_context(|| format!("listing {parent}"))?;
            pending.extend(listing.after(&page)?.map(|following| (parent.clone(), level, following)));
            for item in page.items {
                // Anything but a child would let a faulty server lead us in a circle.
                let Some(uri) =
                    item.cckv().filter(|uri| key::parent(uri) == Some(&parent)).map(str::to_owned)
                else {
                    continue;
                };
                // A record can have keys below it too, so every key is asked about.
                if children.entry(parent.clone()).or_default().insert(uri.clone(), item).is_none()
                    && level < depth
                {
                    pending.push((uri.clone(), level + 1, first_page(&uri)));
                }
                progress.inc(1);
            }
        }
    }
    Ok(children)
}

fn print(connection: &Connection, children: &Children, parent: &str, indent: &str) -> Result<()> {
    let Some(items) = children.get(parent) else { return Ok(()) };
    for (index, (uri, item)) in items.iter().enumerate() {
        let (branch, below) =
            if index + 1 == items.len() { ("└── ", "    ") } else { ("├── ", "│   ") };
        let name = uri.rsplit('/').next().unwrap_or_default();
        match item {
            _ if connection.wants_json() => print_json(item)?,
            Item::Key { .. } => print_line(&format!("{indent}{branch}{name}/"))?,
            Item::Document(signed) => print_line(&format!("{indent}{branch}{name}  {}", summary(signed)[2]))?,
        }
        print(connection, children, uri, &format!("{indent}{below}"))?;
    }
    Ok(())
}
