//! `meta`, the operator's own description of the server, which discovery shows to everyone.

use anyhow::{Result, bail};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use toml::de::{DeTable, DeValue};
use url::Url;

pub(crate) type Meta = serde_json::Map<String, Value>;

/// Reads the file's `[meta]` table. JSON has no dates, so they become their text.
pub(crate) fn from_toml<'de, D: Deserializer<'de>>(parser: D) -> Result<Option<Meta>, D::Error> {
    Ok(Some(
        toml::Table::deserialize(parser)?.into_iter().map(|(name, value)| (name, to_json(value))).collect(),
    ))
}

fn to_json(value: toml::Value) -> Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(elements) => elements.into_iter().map(to_json).collect(),
        toml::Value::Table(members) => {
            members.into_iter().map(|(name, value)| (name, to_json(value))).collect()
        }
        plain => serde_json::json!(plain),
    }
}

/// In TOML every line below `[meta]` belongs to it. So a setting that is appended to the file would be ignored, and
/// published. Gives the place in `text` of the first such line, and what is wrong with it.
pub(crate) fn misplaced_setting(text: &str, is_setting: &dyn Fn(&str) -> bool) -> Option<(usize, String)> {
    let file = DeTable::parse(text).ok()?.into_inner();
    let (mut values, mut found) = (vec![file.get("meta")?.get_ref()], Vec::new());
    while let Some(value) = values.pop() {
        values.extend(value.as_array().into_iter().flatten().map(|element| element.get_ref()));
        for (name, value) in value.as_table().into_iter().flatten() {
            let (place, name) = (name.span().start, name.get_ref());
            // A member of an inline table has been put there on purpose.
            let starts_line =
                text[..place].rsplit('\n').next().is_some_and(|before| before.trim().is_empty());
            // Discovery has this member anyway, and a takeover may have copied it.
            let is_repeated = name == "registration"
                && file.get("registration").and_then(|it| it.get_ref().as_str()) == value.get_ref().as_str();
            if starts_line && is_setting(name) && !is_repeated {
                found.push((place, format!("`{name}` is below [meta], so it would be ignored, and published in discovery; move it above [meta]")));
            } else if matches!(value.get_ref(), DeValue::String(text) if has_password(text)) {
                found.push((
                    place,
                    format!("`{name}` is below [meta], so its password would be published in discovery"),
                ));
            }
            values.push(value.get_ref());
        }
    }
    found.into_iter().min()
}

/// For a `meta` from anywhere.
pub(crate) fn check_no_password(meta: &Meta) -> Result<()> {
    for (name, value) in meta {
        let mut values = vec![value];
        while let Some(value) = values.pop() {
            if value.as_str().is_some_and(has_password) {
                bail!("meta: {name:?} holds a URL with a password, which discovery would publish");
            }
            values.extend(
                value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .chain(value.as_object().into_iter().flat_map(Meta::values)),
            );
        }
    }
    Ok(())
}

fn has_password(text: &str) -> bool {
    let is_secret =
        |url: Url| url.password().is_some() || url.query_pairs().any(|(name, _)| name == "password");
    // A database's URL may list several hosts, which is no URL by the standard.
    Url::parse(text).map_or(text.starts_with("postgres") && text.contains("://"), is_secret)
        || text.split(' ').any(|word| word.starts_with("password="))
}
