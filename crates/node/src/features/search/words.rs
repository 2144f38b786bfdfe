//! `q`: words that all have to occur in the strings of a document's `value`.

use icu_casemap::CaseMapper;
use icu_normalizer::ComposingNormalizer;
use icu_properties::{CodePointSetData, props::ChangesWhenNfkcCasefolded};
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

/// What [`fold`] gives, quickly, for a text in which it changes only ASCII capitals. Most text is so, Japanese too.
pub(super) fn fold_simple(bytes: &[u8]) -> Option<Vec<u8>> {
    let lower = bytes.to_ascii_lowercase();
    if lower.is_ascii() {
        return Some(lower);
    }
    // The character before can take an accent.
    let start = lower.iter().position(|byte| !byte.is_ascii())?.saturating_sub(1);
    let text = str::from_utf8(&lower[start..=lower.iter().rposition(|byte| !byte.is_ascii())?]).ok()?;
    let changes = CodePointSetData::new::<ChangesWhenNfkcCasefolded>();
    let is_folded =
        !text.chars().any(|it| changes.contains(it)) && ComposingNormalizer::new_nfkc().is_normalized(text);
    is_folded.then_some(lower)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_fold_agrees_with_the_full_one_or_declines() {
        assert_eq!(
            fold_simple("A 今日はカレー。café 🍛 Z".as_bytes()).unwrap(),
            "a 今日はカレー。café 🍛 z".as_bytes()
        );
        for text in ('\u{80}'..'\u{20000}').map(|character| format!("J{character}a")) {
            if let Some(quick) = fold_simple(text.as_bytes()) {
                assert_eq!(String::from_utf8(quick).unwrap(), fold(&text), "{text:?}");
            }
        }
    }
}
