use std::time::SystemTime;

use anyhow::{Result, bail};
use precast_protocol::Time;

/// The first and last instant of what somebody typed: a time, a day in UTC, or an age.
pub(super) fn parse(typed: &str) -> Result<(Time, Time)> {
    let text = typed.trim();
    if let Ok(instant) = Time::parse_bound(text) {
        return Ok((instant, instant));
    }
    if let Ok(day) = Time::parse_day(text) {
        return Ok(day);
    }
    // As `timeline` and the explorer print it.
    if let Some(bare) = text.to_uppercase().strip_suffix("UTC").map(str::trim_end) {
        let at = |rest: &str| Time::parse_bound(&format!("{bare}{rest}Z")).ok();
        if let Some(span) = at("").zip(at(".999999999")).or(at(":00").zip(at(":59.999999999"))) {
            return Ok(span);
        }
    }
    let age = if text.eq_ignore_ascii_case("now") { "0s" } else { text.trim_end_matches("ago").trim() };
    // `M` is months and `m` minutes, so case is given up only where it means nothing.
    if let Ok(age) =
        humantime::parse_duration(age).or_else(|_| humantime::parse_duration(&age.to_lowercase()))
    {
        let instant = Time::from(SystemTime::now()) - age;
        return Ok((instant, instant));
    }
    if ["Z", ":00Z"].iter().any(|ending| Time::parse_bound(&format!("{text}{ending}")).is_ok()) {
        bail!(
            "{typed:?} does not say its time zone; write seconds and then Z or an offset, as in 2026-08-01T21:00:00+09:00"
        );
    }
    bail!("{typed:?} is not a time (2026-08-01T12:00:00Z), a date (2026-08-01) or an age (2h)")
}
