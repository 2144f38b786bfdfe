//! Reads what people copy from these pages back into the values that the API takes.

use precast_protocol::Time;

use crate::base::error::{ApiError, ApiResult};

/// The first and the last instant of a day, a minute or a second. Without an offset it is in UTC, as the pages' are.
pub(super) fn time_span(name: &str, text: &str) -> ApiResult<(Time, Time)> {
    let text = text.trim().to_uppercase();
    let bare = Vec::from_iter(text.trim_end_matches("UTC").split_whitespace()).join("T");
    let span = |first: &str, last: &str| {
        Time::parse_bound(&format!("{bare}{first}Z"))
            .ok()
            .zip(Time::parse_bound(&format!("{bare}{last}Z")).ok())
    };
    // The `+` of an offset may have arrived as a space.
    let exact = crate::api::common::paging::parse_time(&text).ok().map(|time| (time, time));
    let found = Time::parse_day(&bare)
        .ok()
        .or_else(|| span("", ".999999999"))
        .or_else(|| span(":00", ":59.999999999"));
    let found = found.or(exact).or_else(|| span("", ""));
    found.ok_or_else(|| {
        ApiError::invalid(name, "give a day or a time, such as 2026-08-01 or 2026-08-01 12:00:00 UTC")
    })
}

/// The start and the end of a CCID whose middle has been cut out, also with a name beside it.
pub(super) fn shortened_ccid(text: &str) -> Option<(String, String)> {
    let text = text.to_lowercase().replace("...", "…");
    let (start, end) = text.split_whitespace().find(|word| word.starts_with("con1"))?.split_once('…')?;
    [start, end]
        .iter()
        .all(|part| part.bytes().all(|byte| byte.is_ascii_alphanumeric()))
        .then(|| (start.into(), end.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shown_time_covers_all_that_is_shown_so() {
        let span = |text| time_span("since", text).map(|(first, last)| format!("{first} {last}")).ok();
        let second = "2026-08-01T12:00:05Z 2026-08-01T12:00:05.999999999Z";
        for text in ["2026-08-01 12:00:05 UTC", " 2026-08-01  12:00:05 utc ", "2026-08-01t12:00:05"] {
            assert_eq!(span(text).as_deref(), Some(second), "{text}");
        }
        assert!(span("2026-08-01 12:00").unwrap().ends_with("12:00:59.999999999Z"));
        assert!(span("2026-08-01T21:00:05+09:00").unwrap().ends_with(" 2026-08-01T12:00:05Z"));
        assert_eq!([span("yesterday"), span("01/08/2026")], [None, None]);
    }
}
