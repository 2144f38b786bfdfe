//! Fetches many documents, each from the server that holds it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use futures_util::future::join_all;
use precast_client::{Client, Error, Request};
use precast_protocol::{SignedDocument, Uri};

use crate::output::terminal;

/// By URI. What is private or deleted is left out, and so, with a warning, is what a server fails to give.
pub(super) async fn fetch_all(
    client: &Client,
    uris: impl IntoIterator<Item = String>,
) -> Result<HashMap<String, SignedDocument>> {
    let uris = BTreeSet::from_iter(uris.into_iter().filter(|uri| uri.parse::<Uri>().is_ok()));
    let (mut found, mut missing) = (HashMap::new(), BTreeMap::<String, Vec<String>>::new());
    for (uri, answer) in uris.iter().zip(client.run_all(uris.iter().map(Request::resolve)).await) {
        match answer {
            Ok(signed) => _ = found.insert(uri.clone(), signed),
            Err(error) if error.is_status(404) => {
                missing.entry(uri.parse::<Uri>()?.owner.to_string()).or_default().push(uri.clone())
            }
            Err(error) if error.is_status(403) => {}
            // Anyone can name any URI in what they send to a timeline.
            Err(error @ (Error::Status { .. } | Error::Malformed(_) | Error::Invalid(_))) => {
                terminal::warn(format_args!("{uri} is left out: {error}"))
            }
            Err(error) => return Err(error.into()),
        }
    }
    let fetches = missing.into_iter().map(async |(owner, uris)| (owner, fetch_elsewhere(client, uris).await));
    for (owner, fetched) in join_all(fetches).await {
        match fetched {
            Ok(documents) => found.extend(documents),
            Err(error) if error.is_status(404) => {}
            Err(error) => terminal::warn(format_args!("what {owner} has written is left out: {error}")),
        }
    }
    Ok(found)
}

/// The URIs have one owner.
async fn fetch_elsewhere(
    client: &Client,
    uris: Vec<String>,
) -> precast_client::Result<Vec<(String, SignedDocument)>> {
    let home = client.home_of(&uris[0]).await?;
    if home.discovery().await?.domain == client.discovery().await?.domain {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    for (uri, answer) in uris.iter().zip(home.run_all(uris.iter().map(Request::resolve)).await) {
        match answer {
            Err(error) if error.is_status(403) || error.is_status(404) => {}
            answer => {
                let signed = answer?;
                // Any server can put a row here, and must not speak for another's users.
                let is_named =
                    uri.parse().is_ok_and(|uri| signed.parse().is_ok_and(|it| it.is_named_by(&uri)));
                found.extend(is_named.then(|| (uri.clone(), signed)));
            }
        }
    }
    Ok(found)
}
