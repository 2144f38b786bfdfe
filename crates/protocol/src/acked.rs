//! Derives `acked` from `ack` (CIP-10 §5.2). Receivers compare the bytes, and the bytes on the network are
//! those of Go's JSON encoder, so this writes what that does.

use chrono::DateTime;
use serde_json::{Map, Value};

use crate::{Error, Kind, Proof, SignedDocument, error::require, parse_strict_json};

impl SignedDocument {
    /// The `acked` or `unacked` that the other party's server holds for this `ack` or `unack`.
    pub fn derive_acked(&self) -> Result<Self, Error> {
        let document = self.parse()?;
        require!(matches!(document.kind, Kind::Ack | Kind::Unack), "kind: must be ack or unack");
        let mut members = parse_strict_json(&self.document)?;
        members["createdAt"] = go_time(members["createdAt"].as_str().unwrap_or_default()).into();

        let mut text = format!(r#"{{"kind":"{}ed","key":"","value":"#, document.kind);
        write_value(&mut text, &document.value);
        for name in
            ["author", "schema", "createdAt", "onUpdate", "distributes", "associate", "associationVariant"]
        {
            if !(members[name].is_null() || name == "schema" && members[name] == "") {
                text += &format!(r#","{name}":"#);
                write_value(&mut text, &members[name]);
            }
        }
        if let Some(policy) = &document.policy {
            text += r#","policy":"#;
            write_policy(&mut text, policy);
        }
        text.push('}');
        Ok(Self::new(
            text,
            Proof::Derived { document: self.document.clone(), proof: Box::new(self.proof.clone()) },
        ))
    }

    /// The `ack` or `unack` in a `document-direct` proof, which is yet to be verified. Fails unless this
    /// document is exactly what that one derives.
    pub fn original_ack(&self) -> Result<Self, Error> {
        let Proof::Derived { document, proof } = &self.proof else {
            return Err(Error::new("proof: must be document-direct (CIP-10 §5.2)"));
        };
        let original = Self::new(document.clone(), (**proof).clone());
        let derived = original.derive_acked().map_err(|error| error.within("proof.document"))?;
        require!(
            derived.document == self.document,
            "document: not what proof.document derives (CIP-10 §5.2)"
        );
        Ok(original)
    }
}

/// The offset stays, and the fraction loses its trailing zeros.
fn go_time(text: &str) -> String {
    let time = DateTime::parse_from_rfc3339(text).expect("the document has been parsed");
    let clock = time.format("%Y-%m-%dT%H:%M:%S%.9f").to_string();
    let offset = time.offset().to_string().replace("+00:00", "Z");
    format!("{}{offset}", clock.trim_end_matches('0').trim_end_matches('.'))
}

/// Go holds a policy in structs, whose members come in the order of CIP-12 §5.1 and not sorted.
fn write_policy(out: &mut String, policy: &Value) {
    let Some(entries) = policy["entries"].as_array() else { return out.push_str(r#"{"entries":null}"#) };
    out.push_str(r#"{"entries":"#);
    write_list(out, ['[', ']'], entries, |out, entry| {
        let members = ["url", "params", "defaults"].map(|name| (name, &entry[name]));
        write_members(out, members.into_iter().filter(|(_, value)| !value.is_null()));
    });
    out.push('}');
}

fn write_value(out: &mut String, value: &Value) {
    match value {
        Value::Null | Value::Bool(_) => *out += &value.to_string(),
        Value::Number(number) => write_number(out, number.as_f64().unwrap_or_default()),
        Value::String(text) => write_string(out, text),
        Value::Array(elements) => write_list(out, ['[', ']'], elements, write_value),
        Value::Object(members) => write_members(out, sorted(members)),
    }
}

/// Another crate in the build can make `serde_json` keep the written order.
fn sorted(members: &Map<String, Value>) -> Vec<(&str, &Value)> {
    let mut members: Vec<(&str, &Value)> =
        members.iter().map(|(name, value)| (name.as_str(), value)).collect();
    members.sort_by_key(|(name, _)| *name);
    members
}

fn write_members<'a>(out: &mut String, members: impl IntoIterator<Item = (&'a str, &'a Value)>) {
    write_list(out, ['{', '}'], members, |out, (name, value)| {
        write_string(out, name);
        out.push(':');
        write_value(out, value);
    });
}

fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl IntoIterator<Item = T>,
    write: impl Fn(&mut String, T),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(out, item);
    }
    out.push(close);
}

fn write_number(out: &mut String, number: f64) {
    *out += &match number.abs() {
        1e21.. => format!("{number:e}").replace('e', "e+"),
        size if size != 0.0 && size < 1e-6 => format!("{number:e}"),
        _ => number.to_string(),
    };
}

fn write_string(out: &mut String, text: &str) {
    for character in Value::from(text).to_string().chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => *out += &format!("\\u{:04x}", u32::from(character)),
            _ => out.push(character),
        }
    }
}
