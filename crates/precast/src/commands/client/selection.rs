//! The flags with which `query` and `search` select records.

use anyhow::{Context, Result};
use clap::{ArgGroup, Args};
use precast_client::{Client, Query};
use precast_protocol::{Order, key};

use super::{
    connection::{absolute, absolute_parent},
    when,
};

#[derive(Args, Debug)]
#[command(group = ArgGroup::new("selector").required(true))]
pub(super) struct Selection {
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
    /// From this on: a time, a day in UTC, or an age such as 2h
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
    pub(super) order: Option<Order>,
}

impl Selection {
    /// Also gives what all its keys start with.
    pub(super) fn by_time(&self, client: &Client) -> Result<(Query, String)> {
        let (query, base) = match self.parent(client)? {
            Some(parent) => (Query::parent(&parent), parent + "/"),
            None => {
                let prefix = absolute(client, self.prefix.as_deref().unwrap_or_default())?;
                (
                    Query::prefix(&prefix),
                    key::parent(&prefix).map(|parent| format!("{parent}/")).unwrap_or_default(),
                )
            }
        };
        Ok((self.narrow(query, |since| Ok(when::parse(since)?.0), |until| Ok(when::parse(until)?.1))?, base))
    }

    pub(super) fn by_key(&self, client: &Client) -> Result<(Query<String>, String)> {
        let parent = self.parent(client)?.context("--orderby key works with --parent, not with --prefix")?;
        let key = |key: &str| absolute(client, key);
        Ok((self.narrow(Query::keys(&parent), key, key)?, parent + "/"))
    }

    fn parent(&self, client: &Client) -> Result<Option<String>> {
        self.parent.as_deref().map(|parent| absolute_parent(client, parent)).transpose()
    }

    fn narrow<Bound: ToString>(
        &self,
        mut query: Query<Bound>,
        parse_since: impl Fn(&str) -> Result<Bound>,
        parse_until: impl Fn(&str) -> Result<Bound>,
    ) -> Result<Query<Bound>> {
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
        Ok(self.limit.into_iter().fold(query, Query::limit))
    }
}
