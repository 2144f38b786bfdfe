//! The settings file's `[[services]]` and `[well-known]`, with the Go reference server's keys in our spelling.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroU16,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use precast_http::AddOnSettings;
use serde::Deserialize;

use super::values::Text;

/// The official client waits ten seconds, and then takes the whole server for offline.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(8);

/// One `[[services]]` entry.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Service {
    name: String,
    host: String,
    port: NonZeroU16,
    path: Option<String>,
    #[serde(default)]
    paths: Vec<String>,
    #[serde(default, alias = "preserve_path", alias = "preservePath")]
    preserve_path: bool,
    #[serde(default, alias = "inject_cors", alias = "injectCors")]
    inject_cors: bool,
    #[serde(default, alias = "no_auth", alias = "noAuth")]
    no_auth: bool,
    timeout: Option<Text<humantime::Duration>>,
}

/// One document in `[well-known]`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "lowercase")]
pub(crate) enum WellKnown {
    Text(String),
    Json(String),
}

pub(crate) fn add_ons(services: &[Service]) -> Result<Vec<AddOnSettings>> {
    let (mut add_ons, mut owners) = (Vec::new(), HashMap::new());
    for service in services {
        let add_on = service.to_add_on().with_context(|| format!("services: {:?}", service.name))?;
        for point in &add_on.mount_points {
            if let Some(other) = owners.insert(point.clone(), &service.name) {
                bail!("services: {other:?} and {:?} are both at {point}/", service.name);
            }
        }
        add_ons.push(add_on);
    }
    Ok(add_ons)
}

impl Service {
    fn to_add_on(&self) -> Result<AddOnSettings> {
        let (name, host) = (self.name.trim(), self.host.trim());
        ensure!(!name.is_empty() && !name.contains(char::is_control), "name: give one, on one line");
        let host = match host.parse::<std::net::Ipv6Addr>() {
            Ok(address) => url::Host::Ipv6(address),
            Err(_) => url::Host::parse(host)
                .map_err(|_| anyhow!("host: give a name or an address, with no http:// and no port"))?,
        };
        let path =
            self.path.as_deref().filter(|path| !path.trim().is_empty()).map(mount_point).transpose()?;
        let mut mount_points = self.paths.iter().map(|path| mount_point(path)).collect::<Result<Vec<_>>>()?;
        mount_points.extend(path.clone());
        mount_points.sort();
        mount_points.dedup();
        ensure!(!mount_points.is_empty(), "give `path` or `paths`, such as path = \"/ap\"");
        let timeout = self.timeout.as_ref().map_or(DEFAULT_TIMEOUT, |Text(timeout)| **timeout);
        ensure!(!timeout.is_zero(), "timeout: give a time such as 30s");
        Ok(AddOnSettings {
            name: name.into(),
            address: format!("{host}:{}", self.port).parse().context("host")?,
            mount_points,
            discovery_prefix: path.filter(|_| !self.preserve_path).unwrap_or_default(),
            preserves_path: self.preserve_path,
            injects_cors: self.inject_cors,
            authenticates: !self.no_auth,
            timeout,
        })
    }
}

/// Without its final slash, so the root is empty.
fn mount_point(typed: &str) -> Result<String> {
    let point = typed.trim().trim_end_matches('/');
    ensure!(
        typed.trim().starts_with('/') && point.split('/').skip(1).all(is_plain_segment),
        "{typed:?} is no mount point; give a path such as /ap, which includes all below it"
    );
    Ok(point.into())
}

fn is_plain_segment(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..")
        && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~@+".contains(&byte))
}

pub(crate) fn well_known(documents: &BTreeMap<String, WellKnown>) -> Result<Vec<precast_http::Text>> {
    let mut texts = Vec::new();
    for (name, document) in documents {
        ensure!(name != "concrnt", "well-known: concrnt is the discovery document; see `meta`");
        ensure!(is_plain_segment(name), "well-known: {name:?} is no file name, such as security.txt");
        texts.push(match document {
            WellKnown::Text(text) => precast_http::Text::well_known(name, false, text.clone()),
            WellKnown::Json(json) => {
                precast_protocol::parse_strict_json(json).with_context(|| format!("well-known: {name:?}"))?;
                precast_http::Text::well_known(name, true, json.clone())
            }
        });
    }
    Ok(texts)
}
