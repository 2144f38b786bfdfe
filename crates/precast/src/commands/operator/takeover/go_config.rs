//! The Go reference server's configuration, as far as precast has a place for it.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow};
use precast_node::{Registration, VapidKey};
use precast_protocol::{Host, SecretKey};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::go_add_ons;
use crate::{files::text_file, settings::is_setting};

const STATIC_FOLDER: &str = "/etc/concrnt/static";

/// Each setting that names a text, and the file's name on both servers.
const TEXTS: [(&str, &str); 4] = [
    ("static.tos", "tos.txt"),
    ("static.codeOfConduct", "code-of-conduct.txt"),
    ("static.registerTemplate", "register-template.json"),
    ("static.robotsTxt", "robots.txt"),
];

/// What becomes of the settings that start so.
const ADVICE: [(&str, &str); 4] = [
    ("concrnt.ingestLimit", "see peer-limit and newcomer-limit"),
    ("concrnt.cluster", "replicas need only --database"),
    ("observability", "precast sends no traces; see admin-listen for metrics"),
    ("backends", "precast does not use the old databases"),
];

pub(super) struct GoConfig {
    pub(super) key: SecretKey,
    pub(super) domain: Host,
    pub(super) layer: Option<String>,
    pub(super) vapid: Option<VapidKey>,
    pub(super) has_redis: bool,
    /// Those for the settings file. The keys are not among them.
    settings: Value,
    pub(super) texts: Vec<(&'static str, String)>,
    /// Each setting that has no place, with advice.
    pub(super) left_behind: Vec<String>,
}

/// The settings that are set, by `section.name`, or by `section` for one that is replaced whole.
type Flat = BTreeMap<String, Value>;

impl GoConfig {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let mut settings = Flat::new();
        for file in files_at(path)? {
            settings.extend(read_file(&file).with_context(|| file.display().to_string())?);
        }
        Self::take_from(settings).with_context(|| path.display().to_string())
    }

    fn take_from(mut settings: Flat) -> Result<Self> {
        let mut text = |name: &str| {
            settings
                .remove(name)
                .map(|value| value.as_str().map_or(value.to_string(), |text| text.trim().into()))
        };
        let key = text("concrnt.privatekey").context("concrnt.privatekey is missing")?;
        let key = key.parse().map_err(|_| anyhow!("concrnt.privatekey has to be a key of 64 hex digits"))?;
        let domain = text("concrnt.fqdn").context("concrnt.fqdn is missing")?.parse::<Host>();
        // A line that is indented too far joins the one above it, and may be the key.
        let domain = domain.map_err(|_| anyhow!("concrnt.fqdn has to be a host name such as example.org"))?;
        let registration = text("concrnt.registration").map(|mode| mode.parse::<Registration>()).transpose();
        let registration = registration.map_err(|problem| anyhow!("concrnt.registration: {problem}"))?;
        let (layer, mut left_behind) = (text("concrnt.layer"), Vec::new());
        if layer.is_none() {
            left_behind.push("concrnt.layer (it is not set, so the server joins the public network)".into());
        }
        if registration.is_none() {
            left_behind.push("concrnt.registration (it is not set, so joining takes an invitation)".into());
        }
        let texts = read_texts(&mut text, &mut left_behind);
        let redis_database = text("backends.redisDB");
        let redis = text("backends.redisAddr").map(|address| go_add_ons::redis_url(&address, redis_database));
        let mut pair = |first: &str, second: &str| {
            let [first_value, second_value] =
                [first, second].map(|name| text(&format!("integrations.{name}")));
            if first_value.is_some() != second_value.is_some() {
                left_behind.push(format!("integrations.{first} and {second} (only one of the two is set)"));
            }
            first_value.zip(second_value)
        };
        let (captcha_site_key, captcha_secret) = pair("captchaSiteKey", "captchaSecret").unzip();
        let vapid = pair("vapidPublicKey", "vapidPrivateKey").and_then(|(public, private)| {
            let key = VapidKey::from_pair(&public, &private);
            key.map_err(|problem| left_behind.push(format!("integrations.vapidPrivateKey ({problem})"))).ok()
        });

        let services = go_add_ons::services(settings.remove("services"), &mut left_behind);
        let well_known = settings.remove("additionalWellKnown").and_then(|all| all.as_object().cloned());
        let well_known = go_add_ons::well_known_documents(well_known.into_iter().flatten(), &mut left_behind);
        let meta = settings.remove("meta").map(|meta| without_settings(meta, &mut left_behind));
        for name in settings.keys() {
            let advice = ADVICE.iter().find(|(start, _)| name.starts_with(start));
            left_behind.push(format!(
                "{name} ({})",
                advice.map_or("precast has no such setting", |(_, advice)| advice)
            ));
        }
        let settings = json!({
            "data": ".",
            "domain": domain.as_str(),
            "layer": layer,
            "registration": registration.map(|mode| mode.to_string()),
            "texts": (!texts.is_empty()).then_some("texts"),
            "captcha-site-key": captcha_site_key,
            "captcha-secret": captcha_secret,
            "redis": redis,
            "meta": meta,
            "services": (!services.is_empty()).then_some(services),
            "well-known": (!well_known.is_empty()).then_some(well_known),
        });
        Ok(Self { key, domain, layer, vapid, has_redis: redis.is_some(), settings, texts, left_behind })
    }

    /// A settings file for the data folder.
    pub(super) fn to_toml(&self, database: Option<&str>) -> Result<String> {
        let mut settings = self.settings.clone();
        settings["database"] = database.into();
        Ok(toml::to_string(&without_nulls(settings))?)
    }
}

fn read_texts(
    mut setting: impl FnMut(&str) -> Option<String>,
    left_behind: &mut Vec<String>,
) -> Vec<(&'static str, String)> {
    let mut texts = Vec::new();
    for (name, file_name) in TEXTS {
        let named = setting(name).map(PathBuf::from);
        let path = named.clone().unwrap_or_else(|| Path::new(STATIC_FOLDER).join(file_name));
        match text_file::read(&path) {
            Ok(content) => texts.push((file_name, content)),
            Err(problem) if named.is_some() || path.exists() => {
                left_behind.push(format!("{name} ({problem:#})"))
            }
            // The Go server had no such text either.
            Err(_) => {}
        }
    }
    texts
}

/// The settings file refuses their names below `[meta]`.
fn without_settings(mut meta: Value, left_behind: &mut Vec<String>) -> Value {
    if let Value::Object(members) = &mut meta {
        let misleading = members.keys().filter(|name| is_setting(name));
        left_behind
            .extend(misleading.map(|name| format!("meta.{name} (that is the name of a setting here)")));
        members.retain(|name, _| !is_setting(name));
    }
    meta
}

/// A folder's files count in the order of their names.
fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let Ok(entries) = fs::read_dir(path) else { return Ok(vec![path.to_owned()]) };
    let mut files = Vec::new();
    for entry in entries {
        files.push(entry.with_context(|| format!("cannot list {}", path.display()))?.path());
    }
    files.retain(|file| file.is_file());
    files.sort();
    Ok(files)
}

/// An empty value overrides nothing.
fn read_file(path: &Path) -> Result<Flat> {
    #[derive(Deserialize)]
    struct Identity {
        privatekey: Option<String>,
    }
    #[derive(Deserialize)]
    struct Typed {
        concrnt: Option<Identity>,
    }
    // An excerpt could show the key.
    let (text, plain) =
        (text_file::read(path)?, |error: serde_saphyr::Error| anyhow!("{}", error.without_snippet()));
    let sections: Option<Map<String, Value>> = serde_saphyr::from_str(&text).map_err(plain)?;
    let mut flat = Flat::new();
    for (section, value) in sections.unwrap_or_default() {
        match value {
            Value::Object(members) if !["meta", "additionalWellKnown"].contains(&&*section) => {
                flat.extend(members.into_iter().map(|(name, value)| (format!("{section}.{name}"), value)))
            }
            whole => _ = flat.insert(section, whole),
        }
    }
    // Untyped, a key of nothing but digits is read as a number.
    let typed: Option<Typed> = serde_saphyr::from_str(&text).map_err(plain)?;
    flat.extend(
        typed
            .and_then(|typed| typed.concrnt?.privatekey)
            .map(|key| ("concrnt.privatekey".into(), key.into())),
    );
    flat.retain(|_, value| ![Value::Null, json!(""), json!(false), json!([]), json!({})].contains(value));
    Ok(flat)
}

/// TOML has none.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(elements) => {
            elements.into_iter().filter(|value| !value.is_null()).map(without_nulls).collect()
        }
        other => other,
    }
}
