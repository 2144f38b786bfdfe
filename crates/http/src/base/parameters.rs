//! A request's query string.

use std::{borrow::Cow, fmt::Display, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use super::error::{ApiError, ApiResult};

/// Everything but RFC 3986's unreserved characters.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Values are decoded when asked for, so a parameter that a route does not know can do no harm.
#[derive(Clone, Copy)]
pub(crate) struct Parameters<'a> {
    text: &'a str,
    /// A bit for the start of each name. A route asks mostly for names that are absent, and those then need no search.
    name_starts: u64,
}

impl<'a> Parameters<'a> {
    pub(crate) fn new(query_string: &'a str) -> Self {
        let starts = memchr::memchr_iter(b'&', query_string.as_bytes()).map(|at| at + 1).chain([0]);
        Self {
            text: query_string,
            name_starts: starts.fold(0, |bits, at| bits | bit_for_start_of(&query_string[at..])),
        }
    }

    pub(crate) fn of(uri: &'a axum::http::Uri) -> Self {
        Self::new(uri.query().unwrap_or_default())
    }

    /// A parameter's value. An empty one is absent: that is how the official client leaves one out.
    pub(crate) fn text(self, name: &str) -> ApiResult<Option<String>> {
        if self.name_starts & bit_for_start_of(name) == 0 {
            return Ok(None);
        }
        let given = self.values(name).filter(|value| !value.is_empty());
        let mut values = given.map(|value| decode_form_value(name, value));
        let first = values.next().transpose()?;
        for other in values {
            if Some(other?) != first {
                return Err(ApiError::invalid(name, "is given twice with different values; give it once"));
            }
        }
        Ok(first)
    }

    /// Whether a parameter is there, with nothing after its `=`.
    pub(crate) fn is_empty(self, name: &str) -> bool {
        self.values(name).any(str::is_empty)
    }

    /// Whether `&&` comes right after a parameter's value.
    pub(crate) fn is_followed_by_empty(self, name: &str) -> bool {
        let pairs = self.text.split('&');
        pairs.clone().zip(pairs.clone().skip(1).zip(pairs.skip(2))).any(|(pair, (next, _))| {
            next.is_empty() && pair.split_once('=').is_some_and(|it| it.0 == name && !it.1.is_empty())
        })
    }

    fn values(self, name: &str) -> impl Iterator<Item = &'a str> {
        let text = self.text;
        let pair_ends = memchr::memchr_iter(b'&', text.as_bytes()).chain([text.len()]);
        let mut start = 0;
        pair_ends.filter_map(move |end| {
            let pair = &text[start..end];
            start = end + 1;
            pair.strip_prefix(name)?.strip_prefix('=')
        })
    }

    pub(crate) fn parse<T: FromStr<Err: Display>>(self, name: &str) -> ApiResult<Option<T>> {
        self.parse_with(name, str::parse)
    }

    pub(crate) fn parse_with<T, E: Display>(
        self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> ApiResult<Option<T>> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        parse(&text).map(Some).map_err(|error| ApiError::invalid(name, error))
    }
}

fn bit_for_start_of(name: &str) -> u64 {
    1 << (name.bytes().next().unwrap_or_default() % 64)
}

/// In a query string a `+` is a space.
fn decode_form_value(name: &str, value: &str) -> ApiResult<String> {
    match memchr::memchr2(b'%', b'+', value.as_bytes()) {
        Some(_) => decode(name, &value.replace('+', " ")),
        None => Ok(value.to_owned()),
    }
}

pub(crate) fn decode(name: &str, encoded: &str) -> ApiResult<String> {
    // The official client encodes an emoji as two surrogates, which is CESU-8.
    let bytes: Cow<'_, [u8]> = percent_decode_str(encoded).into();
    let text =
        cesu8::from_cesu8(&bytes).map_err(|_| ApiError::invalid(name, "is not percent-encoded UTF-8"))?;
    Ok(text.into_owned())
}

pub(crate) fn encode(text: &str) -> impl Display {
    utf8_percent_encode(text, RESERVED)
}

/// Joins the pairs that have a value.
pub(crate) fn query_string<'a>(pairs: impl IntoIterator<Item = (&'a str, impl AsRef<str>)>) -> String {
    let given = pairs.into_iter().filter(|(_, value)| !value.as_ref().is_empty());
    given.fold(String::with_capacity(256), |mut text, (name, value)| {
        text.extend([if text.is_empty() { "" } else { "&" }, name, "="]);
        text.extend(utf8_percent_encode(value.as_ref(), RESERVED));
        text
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(query: &str, expected: Result<Option<&str>, ()>) {
        let value = Parameters::new(query).text("a");
        assert_eq!(value.as_ref().map(Option::as_deref).map_err(drop), expected);
    }

    #[test]
    fn a_value_is_decoded() {
        check("a=x+y%2Bz", Ok(Some("x y+z")));
        check("a=%F0%9F%98%80", Ok(Some("😀")));
        check("a=%ED%A0%BD%ED%B8%80", Ok(Some("😀")));
        check("a=%FF", Err(()));
    }

    #[test]
    fn empty_values_and_other_names_are_ignored() {
        check("ab=1&b=%FF&a=&a", Ok(None));
        assert!(Parameters::new("b=1&a=").is_empty("a"));
    }

    #[test]
    fn a_repeated_parameter_has_to_agree() {
        check("a=x&a=%78", Ok(Some("x")));
        check("a=x&a=y", Err(()));
    }

    #[test]
    fn a_query_string_reads_back_as_it_was_written() {
        let query = query_string([("b", ""), ("a", "x &=+%é")]);
        assert!(query.starts_with("a="));
        check(&query, Ok(Some("x &=+%é")));
    }
}
