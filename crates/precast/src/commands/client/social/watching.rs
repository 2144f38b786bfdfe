//! The timelines that a user watches. Each is a Reference in one of the user's lists.

use std::time::SystemTime;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use precast_client::{Query, Request, world::schema};
use precast_protocol::{Draft, Item, Key, Time, Uri, schema::REFERENCE};
use serde_json::json;

use super::member::Member;

/// The key of each Reference, and its timeline.
pub(super) async fn all(member: &Member) -> Result<Vec<(String, String)>> {
    let items: Vec<Item> =
        member.client.list(Query::prefix(member.profile.lists() + "/")).try_collect().await?;
    let watched = |item: Item| {
        let signed = item.document()?;
        Some((
            signed.cckv.clone()?,
            signed.parse().ok()?.href()?.parse::<Uri>().ok()?.without_hint().to_string(),
        ))
    };
    Ok(items.into_iter().filter_map(watched).collect())
}

pub(super) async fn add(member: &Member, timeline: &str) -> Result<()> {
    let key = first_list(member).await?.parse::<Key>()?.reference_key(timeline)?;
    let value = json!({ "href": timeline, "schema": schema::USER_TIMELINE });
    Ok(member.client.commit(&Draft::record(key.as_str(), value).schema(REFERENCE)).await.map(drop)?)
}

/// From every list.
pub(super) async fn remove(member: &Member, timeline: &str) -> Result<()> {
    for (key, _) in all(member).await?.into_iter().filter(|(_, watched)| watched == timeline) {
        member.client.commit(&Draft::delete(key)).await?;
    }
    Ok(())
}

/// The list that the app opens on. If there is none, it is made and pinned as the app would.
async fn first_list(Member { client, profile }: &Member) -> Result<String> {
    match client.resolve_itself(&profile.lists()).await {
        Err(error) if error.is_status(404) => {}
        pins => {
            let first = pins?.parse()?.value[0]["uri"].as_str().map(str::to_owned);
            return first
                .context("you follow them, but have no pinned list to watch them in; pin one in the app");
        }
    }
    let lists =
        client.send(Request::page(Query::parent(profile.lists()).schema(schema::LIST).limit(1))).await?;
    let key = match lists.items.first().and_then(Item::cckv) {
        Some(key) => key.to_owned(),
        None => {
            let key = format!("{}/{}", profile.lists(), Time::from(SystemTime::now()).unix_millis());
            client.commit(&Draft::record(&key, json!({ "name": "home" })).schema(schema::LIST)).await?;
            key
        }
    };
    let pins = json!([{ "uri": key, "defaultPostHome": true, "defaultPostTimelines": [] }]);
    client.commit(&Draft::record(profile.lists(), pins).schema(schema::PINNED_LISTS)).await?;
    Ok(key)
}
