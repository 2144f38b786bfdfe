//! Policy Documents, as the server will apply them.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Result, anyhow, bail};
use precast_client::{Client, Error, Request, world};
use precast_policy::{Attachment, Policy, Unit};
use precast_protocol::parse_strict_json;
use serde_json::{Value, json};

pub(super) const PRIVATE: &str = "https://policy.concrnt.world/private.json";
pub(super) const RESTRICT_READERS: &str = "https://policy.concrnt.world/t/restrict-readers.json";

/// What is known of the policy at a URL.
pub(super) enum Fetched {
    Usable(Arc<Policy>),
    /// The server has tried it, and would protect nothing by it. With the server's words.
    Unusable(String),
    /// The server does not tell.
    Unknown,
}

/// By URL. It is the server that has to be able to fetch a policy, so it is the server that is asked.
#[derive(Default)]
pub(super) struct Policies(HashMap<String, Fetched>);

impl Policies {
    /// Looks up the entries of a `policy` member.
    pub(super) async fn load(&mut self, client: &Client, policy: &Value) -> Result<()> {
        for url in entries(policy).iter().map(url_of) {
            if !self.0.contains_key(url) {
                self.0.insert(url.to_owned(), fetch(client, url).await?);
            }
        }
        Ok(())
    }

    pub(super) fn get(&self, url: &str) -> &Fetched {
        self.0.get(url).unwrap_or(&Fetched::Unknown)
    }

    pub(super) fn units(&self, policy: &Value) -> Vec<Unit> {
        let unit = |attachment: Attachment| Unit {
            policy: if let Fetched::Usable(policy) = self.get(attachment.url()) {
                Some(policy.clone())
            } else {
                None
            },
            attachment: attachment.into(),
        };
        // Another server may hold a member of the wrong shape, which governs nothing.
        Attachment::parse_all(&policy.to_string()).unwrap_or_default().into_iter().map(unit).collect()
    }

    pub(super) fn has_unknown(&self, policy: &Value) -> bool {
        entries(policy).iter().any(|entry| matches!(self.get(url_of(entry)), Fetched::Unknown))
    }

    /// Whether an entry may have a say in who reads.
    pub(super) fn may_govern_reads(&self, entry: &Value) -> bool {
        let has_default = entry["defaults"].get("record:read").is_some();
        has_default || !matches!(self.get(url_of(entry)), Fetched::Usable(policy) if !policy.governs_reads())
    }

    /// What keeps the entries of a `policy` member from doing what they were written for.
    pub(super) fn mistakes(&self, policy: &Value) -> Vec<String> {
        let mut mistakes = Vec::new();
        for entry in entries(policy) {
            let mut found = precast_policy::entry_mistakes(entry);
            match self.get(url_of(entry)) {
                Fetched::Usable(policy) => {
                    found.extend(precast_policy::parameter_mistakes(policy, &entry["params"]))
                }
                Fetched::Unusable(reason) => found.push(format!("{reason}; check the URL")),
                Fetched::Unknown => {}
            }
            mistakes.extend(found.iter().map(|mistake| format!("{}: {mistake}", url_of(entry))));
        }
        mistakes
    }
}

async fn fetch(client: &Client, url: &str) -> Result<Fetched> {
    if let Some(policy) = precast_policy::published(url) {
        return Ok(Fetched::Usable(policy.into()));
    }
    if url.is_empty() {
        return Ok(Fetched::Unusable("an entry has no url".into()));
    }
    Ok(match client.send(Request::policy(url)).await {
        Ok(document) => Fetched::Usable(Policy::compile(&document.to_string())?.into()),
        Err(Error::Status { status, message, .. }) if status == 404 => Fetched::Unusable(message),
        Err(Error::Status { status, .. }) if status == 403 => Fetched::Unknown,
        Err(Error::Unsupported(_)) => Fetched::Unknown,
        Err(error) => return Err(error.into()),
    })
}

pub(super) fn entries(policy: &Value) -> &[Value] {
    policy["entries"].as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn url_of(entry: &Value) -> &str {
    entry["url"].as_str().unwrap_or_default()
}

/// Reads what was given as `--policy`, or as a line's `policy`. `none` gives `None`.
pub(super) fn parse(given: Value) -> Result<Option<Value>> {
    let with_url = |url: &str| json!({ "entries": [{ "url": url }] });
    let policy = match given.as_str().map(str::trim) {
        Some(json) if json.starts_with('{') => parse_strict_json(json)?,
        Some(url) if url.starts_with("https://") => with_url(url),
        Some(name) => match name.to_ascii_lowercase().as_str() {
            "none" => return Ok(None),
            "private" => world::Policy::new().private().into(),
            "write-public" => world::Policy::new().write_public().into(),
            _ => bail!("give private, write-public, none, an https URL, or the JSON of a policy member"),
        },
        None => given,
    };
    Attachment::parse_all(&policy.to_string()).map_err(|error| anyhow!("{error}"))?;
    Ok(Some(policy))
}
