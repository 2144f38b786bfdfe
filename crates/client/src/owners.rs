//! The namespaces of a server, which only precast lists.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use precast_protocol::{Item, endpoint};
use serde::Deserialize;

use crate::{Client, Error, Request, Result, listing::FULL_PAGE, transport::json};

#[derive(Deserialize)]
struct OwnerPage {
    items: Vec<Item>,
    next: Option<String>,
}

impl Client {
    /// Each `cckv://<owner>` that holds a record which the requester may read, by name, as an [`Item::Key`].
    pub fn owners(&self) -> impl Stream<Item = Result<Item>> + Send + Unpin + 'static {
        let pages = stream::try_unfold((self.clone(), Some(String::new())), async |(client, cursor)| {
            let Some(cursor) = cursor else { return Ok::<_, Error>(None) };
            let variables = vec![("limit", FULL_PAGE.to_string()), ("cursor", cursor.clone())];
            let OwnerPage { items, next } =
                client.send(Request::get(endpoint::OWNERS, variables, json)).await?;
            if next.as_ref() == Some(&cursor) {
                return Err(Error::Incomplete(cursor));
            }
            Ok(Some((stream::iter(items).map(Ok), (client, next))))
        });
        pages.try_flatten().boxed()
    }
}
