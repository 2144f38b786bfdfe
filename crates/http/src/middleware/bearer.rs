//! The headers of bearer authentication (RFC 6750).

use std::borrow::Cow;

use axum::{
    http::{
        HeaderMap, HeaderValue,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
    response::Response,
};
use precast_node::{Node, Requester, Revision};

/// Proxies have small buffers for headers.
const MAX_DESCRIPTION_CHARS: usize = 400;

/// Also gives the store's revision, if that had to be read.
pub(crate) async fn authenticate(
    node: &Node,
    headers: &HeaderMap,
) -> precast_node::Result<(Requester, Option<Revision>)> {
    let Some(token) = token(headers) else { return Ok((Requester::guest(), None)) };
    let revision = node.reader().revision().await?;
    Ok((node.authenticator().authenticate(&token, revision).await?, revision))
}

/// An empty or garbled one is a token too, so that its sender is told.
fn token(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer".len())?;
    let is_bearer =
        scheme.eq_ignore_ascii_case(b"bearer") && token.first().is_none_or(u8::is_ascii_whitespace);
    let token = Some(token.trim_ascii()).filter(|_| is_bearer)?;
    // Only the strict check takes many bytes at a time.
    Some(str::from_utf8(token).map_or_else(|_| String::from_utf8_lossy(token), Cow::from))
}

/// RFC 6750 §3, whose description is printable ASCII without `"` and `\`. The problem may quote the token.
pub(super) fn invalid_token_challenge(problem: &str) -> HeaderValue {
    let allowed = |character: char| match character {
        '"' => '\'',
        ' '..='~' if character != '\\' => character,
        _ => '?',
    };
    let description: String = problem.chars().take(MAX_DESCRIPTION_CHARS).map(allowed).collect();
    HeaderValue::try_from(format!(r#"Bearer error="invalid_token", error_description="{description}""#))
        .expect("it is printable ASCII")
}

/// An add-on's own challenge stays.
pub(super) fn with_challenge(mut response: Response, challenge: Option<HeaderValue>) -> Response {
    if let Some(challenge) = challenge {
        response.headers_mut().entry(WWW_AUTHENTICATE).or_insert(challenge);
    }
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_scheme_gives_a_token() {
        for (header, expected) in
            [("bEARER  a.b", Some("a.b")), ("Bearer", Some("")), ("Bearerx", None), ("Basic abc", None)]
        {
            let headers = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static(header))]);
            assert_eq!(token(&headers).as_deref(), expected, "{header}");
        }
    }

    #[test]
    fn a_problem_cannot_end_the_quotes_of_the_challenge() {
        let expected = r#"Bearer error="invalid_token", error_description="a'???""#;
        assert_eq!(invalid_token_challenge("a\"\\\né"), expected);
    }
}
