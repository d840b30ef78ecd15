//! Wall-clock instants, to the millisecond.

use std::fmt;
use std::ops::Add;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Milliseconds since the Unix epoch. It reads as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(inline, description = "", extend("format" = "date-time"))]
pub struct Timestamp(pub i64);

impl Timestamp {
    pub const NEVER: Self = Self(i64::MAX);

    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_millisecond())
    }

    /// How long it is from now until then; zero once it has passed.
    pub fn from_now(self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(Self::now().0).try_into().unwrap_or(0))
    }

    /// The next midnight in UTC.
    pub fn next_day(self) -> Self {
        const DAY: i64 = 86_400_000;
        Self((self.0 / DAY + 1) * DAY)
    }

    /// The day in UTC, as `2027-01-31`.
    pub fn date(self) -> String {
        self.instant().strftime("%F").to_string()
    }

    fn instant(self) -> jiff::Timestamp {
        jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX)
    }
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.instant())
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    /// A bare date means the start of that day in UTC.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        text.parse::<jiff::Timestamp>()
            .or_else(|_| format!("{text}T00:00:00Z").parse())
            .map(|instant| Self(instant.as_millisecond()))
            .map_err(|_| "must be a date such as 2027-01-31 or a time such as 2027-01-31T09:30:00Z")
    }
}

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        time.to_string()
    }
}

impl TryFrom<String> for Timestamp {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
