//! Tests one row against `where` and `q`, and counts the work.

use std::sync::Arc;

use memchr::memmem::Finder;
use precast_protocol::parse_strict_json;
use precast_store::Entry;

use super::{expression::Expression, words::Words};
use crate::{
    base::{Error, Result},
    engine::signed_document,
};

/// Some tens of milliseconds. An expression that could take more for a document is refused.
const MAX_STEPS_PER_ROW: u64 = 10_000_000;
/// More than this is evaluated on a thread of its own, where it holds up no other request.
const MAX_INLINE_STEPS: u64 = 200_000;

pub(super) struct Criteria {
    expression: Option<Arc<Expression>>,
    words: Words,
    /// Most rows lack one of these in their stored bytes, and need not be parsed.
    strings: Vec<Finder<'static>>,
    folded_words: Vec<Finder<'static>>,
    unicode_escape: Finder<'static>,
}

/// What has been spent on readable rows.
#[derive(Default)]
pub(super) struct Work {
    pub(super) parsed_bytes: usize,
    pub(super) steps: u64,
}

impl Criteria {
    pub(super) fn new(expression: Option<Expression>, words: Words) -> Self {
        let strings = expression.iter().flat_map(|expression| &expression.outline.required_strings);
        Self {
            strings: strings.map(|text| unescaped_part(text)).collect(),
            folded_words: words.0.iter().map(|word| unescaped_part(word)).collect(),
            unicode_escape: Finder::new("\\u"),
            expression: expression.map(Arc::new),
            words,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.expression.is_none() && self.words.0.is_empty()
    }

    pub(super) async fn matches(&self, entry: &Entry, work: &mut Work) -> Result<bool> {
        if self.is_empty() || self.rules_out(&entry.signed) {
            return Ok(self.is_empty());
        }
        let text = signed_document(entry)?.document;
        let document = parse_strict_json(&text).map_err(Error::internal)?;
        work.parsed_bytes += text.len();
        if !self.words.are_all_in(&document["value"]) {
            return Ok(false);
        }
        let Some(expression) = &self.expression else { return Ok(true) };

        let steps = expression.max_steps(&document, text.len());
        work.steps = work.steps.saturating_add(steps);
        if steps > MAX_STEPS_PER_ROW {
            let advice = "use fewer .. segments, lists of selectors, nested $ or patterns";
            return Err(Error::invalid("where", format!("too costly for {}; {advice}", entry.href())));
        }
        if steps <= MAX_INLINE_STEPS {
            return Ok(expression.matches(document));
        }
        let expression = expression.clone();
        tokio::task::spawn_blocking(move || expression.matches(document)).await.map_err(Error::internal)
    }

    fn rules_out(&self, signed: &[u8]) -> bool {
        let lacks_any =
            |finders: &[Finder<'_>], bytes: &[u8]| finders.iter().any(|finder| finder.find(bytes).is_none());
        // Folding leaves ASCII as it is, but for its case.
        let lacks_word = || {
            !self.folded_words.is_empty()
                && signed.is_ascii()
                && lacks_any(&self.folded_words, &signed.to_ascii_lowercase())
        };
        (lacks_any(&self.strings, signed) || lacks_word()) && self.unicode_escape.find(signed).is_none()
    }
}

/// The longest part of a text that JSON without `\u` can write in one way only.
fn unescaped_part(text: &str) -> Finder<'static> {
    let parts = text.split(|character| matches!(character, '"' | '\\' | '/' | ..' '));
    Finder::new(parts.max_by_key(|part| part.len()).unwrap_or_default()).into_owned()
}
