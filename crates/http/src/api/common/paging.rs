//! The parameters and the `Link` header that all listings share (CIP-5 §3.1 and §3.3).

use std::{fmt::Display, num::IntErrorKind};

use axum::{
    http::{HeaderValue, header::LINK},
    response::Response,
};
use precast_node::{Page, Window};
use precast_protocol::{Order, Time};

use crate::base::{
    body,
    error::{ApiError, ApiResult},
    parameters::{Parameters, query_string},
};

/// The reference values of §3.1.
pub(crate) const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: i64 = 100;

pub(crate) fn window<Bound, E: Display>(
    parameters: Parameters<'_>,
    parse_bound: impl Fn(&str) -> Result<Bound, E>,
) -> ApiResult<Window<Bound>> {
    window_in(Order::Desc, parameters, parse_bound)
}

pub(crate) fn window_in<Bound, E: Display>(
    default_order: Order,
    parameters: Parameters<'_>,
    parse_bound: impl Fn(&str) -> Result<Bound, E>,
) -> ApiResult<Window<Bound>> {
    let window = Window {
        since: parameters.parse_with("since", &parse_bound)?,
        until: parameters.parse_with("until", &parse_bound)?,
        limit: parameters.parse_with("limit", parse_limit)?.unwrap_or(DEFAULT_LIMIT),
        order: parameters.parse("order")?.unwrap_or(default_order),
        cursor: parameters.parse("cursor")?,
    };
    let (leading, _) = bound_names(window.order);
    if window.cursor.is_some() && parameters.text(leading)?.is_none() {
        return Err(ApiError::invalid(
            "cursor",
            format!("needs the {leading} that came with it in the Link header"),
        ));
    }
    Ok(window)
}

pub(crate) fn parse_time(text: &str) -> Result<Time, precast_protocol::Error> {
    // The `+` of an offset arrives as a space unless the client escaped it.
    match text.rsplit_once(' ') {
        Some((time, offset)) if offset.len() == "09:00".len() => {
            Time::parse_bound(&format!("{time}+{offset}"))
        }
        _ => Time::parse_bound(text),
    }
}

/// Any integer is valid, and clamps.
pub(crate) fn parse_limit(text: &str) -> Result<usize, &'static str> {
    parse_clamped(text, 1, MAX_LIMIT)
}

pub(crate) fn parse_clamped(text: &str, min: i64, max: i64) -> Result<usize, &'static str> {
    // An unescaped `+` arrives as a space here too.
    let text = text.trim();
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let limit = match text.parse::<i64>().map_err(|error| *error.kind()) {
        _ if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) => {
            return Err("must be an integer");
        }
        Ok(limit) => limit,
        Err(IntErrorKind::NegOverflow) => min,
        Err(_) => max,
    };
    Ok(limit.clamp(min, max) as usize)
}

/// The bound that moves from page to page, and the one that stays.
fn bound_names(order: Order) -> (&'static str, &'static str) {
    if order == Order::Asc { ("since", "until") } else { ("until", "since") }
}

/// Sends a page, with a link to the next that repeats the route's own parameters in `selectors`.
pub(crate) fn respond(
    page: Page,
    path: &str,
    parameters: Parameters<'_>,
    selectors: &[&str],
    order: Order,
) -> ApiResult {
    let mut response: Response = body::json(page.json);
    let Some(next) = page.next else { return Ok(response) };
    let (leading, trailing) = bound_names(order);
    let mut pairs = Vec::new();
    for &name in selectors.iter().chain(&["order", "limit", trailing]) {
        pairs.extend(parameters.text(name)?.map(|value| (name, value)));
    }
    pairs.push((leading, next.bound));
    pairs.extend(next.cursor.map(|cursor| ("cursor", cursor.to_string())));
    // An empty `variant` selects something, and has to be repeated.
    let empty = if parameters.is_empty("variant") { "variant=&" } else { "" };
    let link = ["<", path, "?", empty, &query_string(pairs), ">; rel=\"next\""].concat();
    response.headers_mut().insert(LINK, HeaderValue::try_from(link).expect("every value is percent-encoded"));
    Ok(response)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_integer_is_a_limit_and_is_clamped() {
        let huge = "9".repeat(30);
        for (text, limit) in
            [("7", 7), (" 7", 7), ("0", 1), ("101", 100), (&huge, 100), (&format!("-{huge}"), 1)]
        {
            assert_eq!(parse_limit(text), Ok(limit), "{text}");
        }
        for text in ["", "-", "1.5", &format!("{huge}x")] {
            assert!(parse_limit(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_plus_of_an_offset_may_arrive_as_a_space() {
        assert_eq!(
            parse_time("2026-08-01T09:00:00 09:00").unwrap(),
            parse_time("2026-08-01T00:00:00Z").unwrap()
        );
    }

    #[test]
    fn a_window_is_ten_rows_newest_first_by_default() {
        let window = window(Parameters::new(""), parse_time).unwrap();
        assert_eq!((window.limit, window.order), (10, Order::Desc));
    }
}
