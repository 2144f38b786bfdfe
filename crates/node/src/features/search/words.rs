//! `q`: words that all have to occur in the strings of a document's `value`.

use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;
use serde_json::Value;

use crate::base::{Error, Result};

const MAX_WORDS: usize = 32;
const MAX_BYTES: usize = 1024;

/// Each is folded.
pub(super) struct Words(pub(super) Vec<String>);

impl Words {
    pub(super) fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES || text.split_whitespace().count() > MAX_WORDS {
            return Err(Error::invalid("q", format!("the most is {MAX_WORDS} words and {MAX_BYTES} bytes")));
        }
        Ok(Self(text.split_whitespace().map(fold).collect()))
    }

    pub(super) fn are_all_in(&self, value: &Value) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let mut text = String::new();
        collect_strings(value, &mut text);
        let text = fold(&text);
        self.0.iter().all(|word| text.contains(word))
    }
}

/// No word has a line end, so none can match across two strings.
fn collect_strings(value: &Value, out: &mut String) {
    match value {
        Value::String(text) => out.extend([text, "\n"]),
        Value::Array(elements) => elements.iter().for_each(|element| collect_strings(element, out)),
        Value::Object(members) => members.values().for_each(|member| collect_strings(member, out)),
        _ => {}
    }
}

/// Folding can undo a composition, so the text is normalised again (Unicode §3.13).
fn fold(text: &str) -> String {
    let nfkc = ComposingNormalizer::new_nfkc();
    nfkc.normalize(&CaseMapper::new().fold_string(&nfkc.normalize(text))).into_owned()
}
