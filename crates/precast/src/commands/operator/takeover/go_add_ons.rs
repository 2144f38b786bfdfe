//! The Go reference server's settings for add-ons, in the form that our settings file has them.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use crate::settings::add_ons::{Service, add_ons, well_known};

/// Its keys in an entry of `services`, and ours.
const SERVICE_KEYS: [(&str, &str); 8] = [
    ("name", "name"),
    ("host", "host"),
    ("port", "port"),
    ("path", "path"),
    ("paths", "paths"),
    ("preservePath", "preserve-path"),
    ("injectCors", "inject-cors"),
    ("noAuth", "no-auth"),
];

/// An entry that the server would not start with is left behind.
pub(super) fn services(theirs: Option<Value>, left_behind: &mut Vec<String>) -> Vec<Value> {
    let mut ours = Vec::new();
    for entry in theirs.as_ref().and_then(Value::as_array).into_iter().flatten() {
        let given = SERVICE_KEYS.iter().filter(|(theirs, _)| !entry[theirs].is_null());
        let mut service = Value::from_iter(given.map(|(theirs, ours)| (*ours, entry[theirs].clone())));
        if service["name"].as_str().is_none_or(str::is_empty) {
            service["name"] = entry["host"].clone();
        }
        let set =
            entry.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null() && **value != false);
        let keys = set.map(|(key, _)| key);
        let unknown = keys.filter(|key| SERVICE_KEYS.iter().all(|(theirs, _)| theirs != key));
        left_behind
            .extend(unknown.map(|key| format!("{key:?} of the service {} (no such key)", service["name"])));
        ours.push(service);
        let parsed = serde_json::from_value::<Vec<Service>>(ours.clone().into());
        if let Err(problem) = parsed.map_err(Into::into).and_then(|services| add_ons(&services)) {
            left_behind.push(format!("the service {} ({problem:#})", entry["name"]));
            ours.pop();
        }
    }
    ours
}

/// `theirs` are the members of `additionalWellKnown`.
pub(super) fn well_known_documents(
    theirs: impl Iterator<Item = (String, Value)>,
    left_behind: &mut Vec<String>,
) -> Map<String, Value> {
    let mut ours = Map::new();
    for (name, entry) in theirs {
        match well_known_document(&name, &entry) {
            Ok(document) => _ = ours.insert(name, document),
            Err(problem) => left_behind.push(format!("additionalWellKnown.{name} ({problem:#})")),
        }
    }
    ours
}

fn well_known_document(name: &str, entry: &Value) -> Result<Value> {
    let value = entry.get("value").context("it has no value")?;
    let text = value.as_str().map_or(value.to_string(), str::to_owned);
    let document = if entry["type"] == "json" { json!({ "json": text }) } else { json!({ "text": text }) };
    well_known(&serde_json::from_value(json!({ name: document }))?).map(|_| document)
}

/// Go takes `:6379` for this machine.
pub(super) fn redis_url(address: &str, database: Option<String>) -> String {
    let host = if address.starts_with(':') { "localhost" } else { "" };
    format!("redis://{host}{address}/{}", database.unwrap_or_else(|| "0".into()))
}
