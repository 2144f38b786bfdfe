//! Tests one row against `where` and `q`, and counts the work.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use memchr::memmem::Finder;
use precast_protocol::parse_strict_json;
use precast_store::Entry;
use serde::Deserialize;
use serde_json::Value;

use super::{
    expression::Expression,
    words::{Words, fold_simple},
};
use crate::base::{Error, Result};

/// Some tens of milliseconds. An expression that could take more for a document is refused.
const MAX_STEPS_PER_ROW: u64 = 10_000_000;
/// More than this is evaluated on a thread of its own, where it holds up no other request.
pub(super) const MAX_ORDINARY_STEPS: u64 = 100_000;
/// NFKC can make 18 characters of one.
const FOLDING_STEPS_PER_BYTE: u64 = 16;

pub(super) struct Criteria {
    expression: Option<Expression>,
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
    /// On those past [`MAX_ORDINARY_STEPS`].
    pub(super) costly_time: Duration,
}

/// A Signed Document, without the time that its proof takes to parse.
#[derive(Deserialize)]
struct DocumentOnly {
    document: String,
}

impl Criteria {
    pub(super) fn new(expression: Option<Expression>, words: Words) -> Self {
        let strings = expression.iter().flat_map(|expression| &expression.outline.required_strings);
        Self {
            strings: strings.map(|text| unescaped_part(text)).collect(),
            folded_words: words.0.iter().map(|word| unescaped_part(word)).collect(),
            unicode_escape: Finder::new("\\u"),
            expression,
            words,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.expression.is_none() && self.words.0.is_empty()
    }

    pub(super) async fn matches(self: &Arc<Self>, entry: &Entry, work: &mut Work) -> Result<bool> {
        if self.is_empty() || self.rules_out(&entry.signed) {
            return Ok(self.is_empty());
        }
        let DocumentOnly { document: text } =
            serde_json::from_slice(&entry.signed).map_err(Error::internal)?;
        let document = parse_strict_json(&text).map_err(Error::internal)?;
        work.parsed_bytes += text.len();

        let mut steps =
            self.expression.as_ref().map_or(0, |expression| expression.max_steps(&document, text.len()));
        if steps > MAX_STEPS_PER_ROW {
            let advice = "use fewer .. segments, lists of selectors, nested $ or patterns";
            return Err(Error::invalid("where", format!("too costly for {}; {advice}", entry.href())));
        }
        steps += if self.words.0.is_empty() { 0 } else { FOLDING_STEPS_PER_BYTE * text.len() as u64 };
        if steps <= MAX_ORDINARY_STEPS {
            return Ok(self.evaluate(document));
        }
        let (criteria, began) = (self.clone(), Instant::now());
        let is_match = tokio::task::spawn_blocking(move || criteria.evaluate(document)).await;
        work.costly_time += began.elapsed();
        is_match.map_err(Error::internal)
    }

    fn evaluate(&self, document: Value) -> bool {
        self.words.are_all_in(&document["value"])
            && self.expression.as_ref().is_none_or(|expression| expression.matches(document))
    }

    fn rules_out(&self, signed: &[u8]) -> bool {
        let lacks_any =
            |finders: &[Finder<'_>], bytes: &[u8]| finders.iter().any(|finder| finder.find(bytes).is_none());
        let lacks_word = || {
            !self.folded_words.is_empty()
                && fold_simple(signed).is_some_and(|folded| lacks_any(&self.folded_words, &folded))
        };
        (lacks_any(&self.strings, signed) || lacks_word()) && self.unicode_escape.find(signed).is_none()
    }
}

/// The longest part of a text that JSON without `\u` can write in one way only.
fn unescaped_part(text: &str) -> Finder<'static> {
    let parts = text.split(|character| matches!(character, '"' | '\\' | '/' | ..' '));
    Finder::new(parts.max_by_key(|part| part.len()).unwrap_or_default()).into_owned()
}
