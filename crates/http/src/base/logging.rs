//! The spans that requests run in, and the log line of a refusal.
//!
//! All of it is at debug level. When that is off, no field is computed and a span is an empty value. Text from a
//! client is recorded as a string, which both log formats escape, and never through `Display`, which they do not.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use axum::http::{Request, StatusCode, Uri};
use precast_node::Requester;
use tracing::{Span, debug_span, field::Empty};

use super::client_address::ClientAddress;

/// The parameters that name what a request is about. No other is logged, since it could hold a secret.
const KEY_PARAMETERS: [&str; 7] = ["uri", "prefix", "parent", "uris", "owner", "from", "to"];

/// Enough for a sentence and a usual key. A client must not decide how long a line is.
const MAX_FIELD_CHARS: usize = 512;

/// What follows these words in a reason quotes the request: a string in its JSON body, or a piece of its token.
const QUOTE_MARKERS: [&str; 2] = [" string \"", " and this one was ignored"];

/// The span of one HTTP request. `user` is recorded after authentication, and `author` by a refused commit.
pub(crate) fn request_span<B>(client: ClientAddress, request: &Request<B>) -> Span {
    debug_span!(
        "request",
        client = %client.0,
        method = %request.method(),
        path = shorten(request.uri().path()),
        key = key_in(request.uri()),
        user = Empty,
        author = Empty,
    )
}

/// The span of one part of a batch. `request` is `None` if the part is not a valid request.
pub(crate) fn part_span<B>(batch: &Span, content_id: &[u8], request: Option<&Request<B>>) -> Span {
    debug_span!(
        parent: batch,
        "part",
        content_id = shorten(&String::from_utf8_lossy(content_id)),
        method = request.map(|request| tracing::field::display(request.method())),
        path = request.map(|request| shorten(request.uri().path())),
        key = request.and_then(|request| key_in(request.uri())),
        author = Empty,
    )
}

/// Records a CCID, `guest` or `system` as the user of a request's span.
pub(crate) fn record_user(span: &Span, requester: &Requester) {
    if span.is_disabled() {
        return;
    }
    let user = if requester.is_system() { "system" } else { requester.ccid().unwrap_or("guest") };
    span.record("user", user);
}

/// Logs why the request or part of the current span was refused.
pub(super) fn log_refusal(status: StatusCode, code: &str, reason: &str) {
    tracing::debug!(
        status = status.as_u16(),
        code,
        reason = shorten(without_quote(reason)),
        "request refused"
    );
}

/// The start of a client's text, as much as a log field holds.
pub(crate) fn shorten(text: &str) -> &str {
    text.char_indices().nth(MAX_FIELD_CHARS).map_or(text, |(end, _)| &text[..end])
}

fn without_quote(reason: &str) -> &str {
    let quote_start = QUOTE_MARKERS.iter().filter_map(|marker| reason.find(marker)).min();
    &reason[..quote_start.unwrap_or(reason.len())]
}

/// Decodes leniently, since a value that the endpoint cannot decode is worth logging too.
fn key_in(target: &Uri) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(target.query()?.as_bytes());
    let (_, key) =
        pairs.find(|(name, value)| KEY_PARAMETERS.contains(&name.as_ref()) && !value.is_empty())?;
    Some(shorten(&key).to_owned())
}

/// Lets one log line through in each interval, and counts the rest.
pub(super) struct LogThrottle {
    interval: Duration,
    state: Mutex<ThrottleState>,
}

struct ThrottleState {
    last_logged: Option<Instant>,
    suppressed: u64,
}

impl LogThrottle {
    pub(super) const fn new(interval: Duration) -> Self {
        Self { interval, state: Mutex::new(ThrottleState { last_logged: None, suppressed: 0 }) }
    }

    /// If a line may be logged now, gives the number that were suppressed since the last one.
    pub(super) fn admit(&self, now: Instant) -> Option<u64> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if state.last_logged.is_some_and(|last| now < last + self.interval) {
            state.suppressed += 1;
            return None;
        }
        state.last_logged = Some(now);
        Some(std::mem::take(&mut state.suppressed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_throttle_admits_one_line_in_each_interval_and_counts_the_rest() {
        let (throttle, start) = (LogThrottle::new(Duration::from_secs(10)), Instant::now());
        let admitted = [0, 1, 9, 10, 25].map(|seconds| throttle.admit(start + Duration::from_secs(seconds)));
        assert_eq!(admitted, [Some(0), None, None, Some(2), Some(0)]);
    }

    #[test]
    fn only_a_parameter_that_names_a_key_is_logged() {
        let key = |target: &str| key_in(&target.parse().unwrap());
        assert_eq!(key("/?prefix=&parent=cckv%3A%2F%2Fa").as_deref(), Some("cckv://a"));
        assert_eq!(key("/?url=secret"), None);
        assert_eq!(key(&format!("/?uri={}", "%C3%A9".repeat(600))), Some("é".repeat(MAX_FIELD_CHARS)));
    }

    #[test]
    fn a_reason_ends_where_it_would_quote_the_body_or_the_token() {
        assert_eq!(without_quote(r#"invalid type: string "hush", expected a map"#), "invalid type:");
        assert_eq!(without_quote("needs a token, and this one was ignored: hush"), "needs a token,");
        assert_eq!(without_quote("uri: missing"), "uri: missing");
    }
}
