//! Fills the baseline's tables from precast's log, so that both have the same rows.

use std::{collections::HashMap, pin::pin};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use precast_protocol::{Item, Kind, Page, key};
use serde_json::json;
use tokio_postgres::{Client, binary_copy::BinaryCopyInWriter, types::Type};

use super::Baseline;
use crate::{
    http::{Call, Connection},
    instance::Instance,
};

const KEY_COLUMNS: &str = "id, parent_id, uri, record_id, owner, author, schema, redirect, policies, distributions, record_created_at";

pub(super) async fn fill(baseline: &Baseline, source: &Instance) -> Result<()> {
    let [client, for_logs, for_keys] =
        [baseline.connect().await?, baseline.connect().await?, baseline.connect().await?];
    client.batch_execute(include_str!("tables.sql")).await?;
    let mut logs = pin!(copy(&for_logs, "commit_logs", "id, ip, document, proof, owner").await?);
    let mut keys = pin!(copy(&for_keys, "record_keys", KEY_COLUMNS).await?);
    let mut ids: HashMap<String, i64> = HashMap::new();
    // What a Reference takes from its target.
    let mut targets: HashMap<String, (String, DateTime<Utc>)> = HashMap::new();

    let (mut connection, token) = (Connection::open(source.server.address).await?, source.system_token()?);
    let mut next = Some(String::new());
    while let Some(since) = next {
        let call = Call::get(&format!("/api/v2/replication?limit=100&since={since}"), Some(&token));
        let page: Page = serde_json::from_slice(&connection.send(&call).await?)?;
        next = page.next;
        for item in page.items {
            let Item::Document(signed) = item else { continue };
            let document = signed.parse()?;
            let (id, author, owner) = (document.cdid.to_string(), document.author.as_str(), document.owner());
            logs.as_mut()
                .write(&[&id, &"127.0.0.1", &signed.document, &json!(signed.proof).to_string(), &owner])
                .await?;
            if document.kind == Kind::Entity {
                client
                    .execute(
                        "INSERT INTO entities (id, domain, document_id) VALUES ($1, $2, $3)",
                        &[&author, &document.value["domain"].as_str(), &id],
                    )
                    .await?;
            }
            let Some(uri) = document.key.as_ref().map(|key| key.as_str()) else { continue };
            let (mut parent, none) = (None, None::<&str>);
            for above in key::ancestors(uri) {
                if !ids.contains_key(above) {
                    ids.insert(above.into(), ids.len() as i64 + 1);
                    keys.as_mut()
                        .write(&[
                            &ids[above],
                            &parent,
                            &above,
                            &none,
                            &none,
                            &none,
                            &none,
                            &none,
                            &none,
                            &None::<Vec<&str>>,
                            &None::<DateTime<Utc>>,
                        ])
                        .await?;
                }
                parent = Some(ids[above]);
            }
            let own =
                (document.schema.clone(), DateTime::from_timestamp_nanos(document.created_at.unix_nanos()));
            let (schema, time) = document
                .href()
                .map_or(Some(&own), |href| targets.get(href))
                .context("a Reference has no target")?;
            let (policy, destinations) = (
                document.policy.as_ref().map(ToString::to_string),
                Vec::from_iter(document.distributes.iter().map(|it| it.as_str())),
            );
            ids.insert(uri.into(), ids.len() as i64 + 1);
            keys.as_mut()
                .write(&[
                    &ids[uri],
                    &parent,
                    &uri,
                    &id,
                    &owner,
                    &author,
                    schema,
                    &document.href(),
                    &policy,
                    &destinations,
                    time,
                ])
                .await?;
            if !destinations.is_empty() {
                targets.insert(uri.into(), own);
            }
        }
    }
    logs.finish().await?;
    keys.finish().await?;
    for step in [include_str!("indexes.sql"), "VACUUM (FREEZE, ANALYZE)", "CHECKPOINT"] {
        client.batch_execute(step).await?;
    }
    Ok(())
}

async fn copy(client: &Client, table: &str, columns: &str) -> Result<BinaryCopyInWriter> {
    let described = client.prepare(&format!("SELECT {columns} FROM {table}")).await?;
    let types: Vec<Type> = described.columns().iter().map(|column| column.type_().clone()).collect();
    Ok(BinaryCopyInWriter::new(
        client.copy_in(&format!("COPY {table} ({columns}) FROM STDIN BINARY")).await?,
        &types,
    ))
}
