use std::{
    fmt,
    ops::{Add, Sub},
    str::FromStr,
    time::{Duration, SystemTime},
};

use chrono::{DateTime, Datelike, SecondsFormat, Utc};

use crate::{
    Error,
    error::{quote, require},
};

/// An instant, to the nanosecond.
///
/// It parses from any RFC 3339 time in the years 1970 to 2261, and prints in UTC with every digit it has.
/// Arithmetic saturates.
///
/// ```
/// let time: precast_protocol::Time = "2026-07-26T20:59:58.000001+09:00".parse()?;
/// assert_eq!(time.to_string(), "2026-07-26T11:59:58.000001Z");
/// # Ok::<(), precast_protocol::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i64);

impl Time {
    /// Before every document.
    pub const MIN: Self = Self(i64::MIN);
    /// After every document.
    pub const MAX: Self = Self(i64::MAX);

    /// The instant that many nanoseconds after 1970 began.
    pub const fn from_unix_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since 1970 began.
    pub const fn unix_nanos(self) -> i64 {
        self.0
    }

    /// Whole milliseconds since 1970 began.
    pub const fn unix_millis(self) -> i64 {
        self.0.div_euclid(1_000_000)
    }

    /// Whole seconds since 1970 began.
    pub const fn unix_seconds(self) -> i64 {
        self.0.div_euclid(1_000_000_000)
    }

    /// Reads the `since` or `until` of a listing. Any year is valid, and those out of range clamp.
    pub fn parse_bound(text: &str) -> Result<Self, Error> {
        let time = parse_rfc3339(text)?;
        let beyond = if time.year() < 1970 { Self::MIN } else { Self::MAX };
        Ok(time.timestamp_nanos_opt().map_or(beyond, Self))
    }

    /// Reads a date such as `2026-08-01` as the first and last instant of that day in UTC.
    pub fn parse_day(text: &str) -> Result<(Self, Self), Error> {
        let at = |clock: &str| Self::parse_bound(&format!("{text}T{clock}Z")).ok();
        let day = at("00:00:00").zip(at("23:59:59.999999999"));
        day.ok_or_else(|| Error::new(format!("{} is not a date such as 2026-07-26", quote(text))))
    }

    /// The only form that CIP-1 §5.6 lets a signer write: UTC, cut to milliseconds.
    pub fn to_created_at(self) -> String {
        DateTime::from_timestamp_nanos(self.0).to_rfc3339_opts(SecondsFormat::Millis, true)
    }
}

fn parse_rfc3339(text: &str) -> Result<DateTime<Utc>, Error> {
    DateTime::parse_from_rfc3339(text).map(|time| time.to_utc()).map_err(|_| {
        Error::new(format!("{} is not an RFC 3339 time such as 2026-07-26T12:00:00Z", quote(text)))
    })
}

impl FromStr for Time {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let time = parse_rfc3339(text)?;
        require!((1970..=2261).contains(&time.year()), "{} is not in the years 1970 to 2261", quote(text));
        Ok(Self(time.timestamp_nanos_opt().expect("64 bits of nanoseconds reach into 2262")))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&DateTime::from_timestamp_nanos(self.0).to_rfc3339_opts(SecondsFormat::AutoSi, true))
    }
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self(0) + after,
            Err(before) => Self(0) - before.duration(),
        }
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add_unsigned(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub_unsigned(duration.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}
