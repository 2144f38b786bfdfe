//! `where`: a filter expression of RFC 9535 (JSONPath), in which both `@` and `$` are the document.

use std::ops::Range;

use jsonpath_rfc9535::JsonPath;
use serde_json::Value;

use super::{cost::Shape, outline::Outline, tokens::error_at};
use crate::base::{Error, Result};

pub(super) struct Expression {
    /// It selects the one element of an array, if that matches.
    path: JsonPath,
    pub(super) outline: Outline,
}

impl Expression {
    /// With patterns this takes some milliseconds.
    pub(super) fn compile(source: &str, outline: Outline) -> Result<Self> {
        let compile = |part: Range<usize>| {
            let mut text = source[part.clone()].to_owned();
            for (token, replacement) in
                outline.replacements.iter().rev().filter(|(token, _)| part.contains(&token.start))
            {
                text.replace_range(token.start - part.start..token.end - part.start, replacement);
            }
            JsonPath::parse(&format!("$[?{text}]"))
        };
        let error = match compile(0..source.len()) {
            Ok(path) => return Ok(Self { path, outline }),
            Err(error) => error,
        };
        let innermost =
            outline.tests.iter().find_map(|test| Some((test.start, compile(test.clone()).err()?)));
        let (start, error) = innermost.unwrap_or((0, error));
        Err(explain(source, start, &error))
    }

    pub(super) fn max_steps(&self, document: &Value, bytes: usize) -> u64 {
        Shape::of(document, bytes).steps(&self.outline.terms)
    }

    pub(super) fn matches(&self, document: Value) -> bool {
        !self.path.query_values(&Value::Array(vec![document])).is_empty()
    }
}

fn explain(source: &str, start: usize, error: &jsonpath_rfc9535::Error) -> Error {
    match error {
        jsonpath_rfc9535::Error::Syntax { .. } => error_at(
            source,
            start,
            "this test is not valid. Check its numbers and spaces; a path in a comparison has only names and \
             indexes, and ! before a comparison needs parentheses",
        ),
        other => error_at(source, start, other),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn compile(source: &str) -> Result<Expression> {
        Expression::compile(source, Outline::parse(source)?)
    }

    #[test]
    fn both_roots_are_the_document() {
        let document = json!({ "a": 2, "list": [1, 2], "$": "$" });
        for (source, expected) in [
            ("@.a == 2", true),
            (" $.a == 2\n", true),
            ("@.list[?@ == $.a]", true),
            ("@.list[?@ > $.a]", false),
            ("@['$'] == '$'", true),
            ("!@.missing && count($.list.*) == 2", true),
            ("match(@['$'], '[')", false),
            ("match(@['$'], '.)|(.')", false),
            ("match(@['$'], '.') && search(@['$'], '^[$]$')", true),
        ] {
            assert_eq!(compile(source).unwrap().matches(document.clone()), expected, "{source}");
        }
    }

    #[test]
    fn an_error_has_its_position() {
        for (source, position) in [
            ("@.a ==", 7),
            ("@.a = 1", 5),
            ("@.天気 == open", 9),
            ("@.a == 'x", 8),
            ("@.a == '\\x'", 8),
            ("(@.a", 5),
            ("@.a],$[?@.b", 4),
            ("@.a, ?@.b", 4),
            ("@.a and @.b", 5),
            ("@.a && @.* == 1", 8),
            ("@.a && @.b[?nope(@)]", 13),
            ("@.a || length(@.b)", 8),
            ("match(@.a, @.b)", 12),
            ("match(@.a, '(?i)a')", 12),
            ("search(@.a, '(a{50}){50}')", 13),
            ("length(length(length(length(@)))) == 1", 22),
            (&"(".repeat(100), 17),
            (&"@.a || ".repeat(300), 2049),
        ] {
            let error = compile(source).err().expect(source).to_string();
            assert!(error.starts_with(&format!("where: at position {position}: ")), "{source}: {error}");
        }
    }

    #[test]
    fn only_strings_that_every_match_has_are_required() {
        for (source, expected) in [
            ("@.a == 'x' && ('y\\u0021' == @.b) && @.c != 'z'", &["x", "y!"][..]),
            ("@.a == 'x' && (@.b == 'y' || @.c)", &["x"]),
            ("@.a == 'x' && @.b || @.c", &[]),
            ("!(@.a == 'x') && 'y' == 'y' && !@[?@ == 'z']", &[]),
        ] {
            assert_eq!(Outline::parse(source).unwrap().required_strings, expected, "{source}");
        }
    }

    #[test]
    fn the_bound_grows_with_what_multiplies_nodes() {
        let deep = (0..60).fold(json!(1), |inner, _| json!([inner]));
        let steps = |source: &str| compile(source).unwrap().max_steps(&deep, 121);
        assert!(steps("@.value.status == 'open' && @..tags[?@ == 'x']") < 100_000);
        for source in [
            "@..*".to_owned() + &"..*".repeat(6),
            "@".to_owned() + &"[0,0]".repeat(40),
            "@..[?$..[?$..[?$..*]]]".into(),
        ] {
            assert!(steps(&source) > 10_000_000, "{source}");
        }
    }
}
