//! When a task fires by itself.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    pub cron: String,
    pub timezone: String,
}

impl Schedule {
    pub fn pattern(&self) -> Result<Cron, String> {
        // As in Vixie cron: a list of fixed hours also runs once, neither more nor less, when the clocks change.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
        parser.parse(&self.cron).map_err(|error| format!("must be like \"30 2 * * *\", for 02:30 each day ({error})"))
    }

    pub fn zone(&self) -> Result<TimeZone, &'static str> {
        TimeZone::get(&self.timezone).map_err(|_| "must be an IANA name such as Europe/Berlin, or UTC")
    }

    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let start =
            jiff::ZonedDateTime::new(jiff::Timestamp::from_second(time.0.div_euclid(1000)).ok()?, self.zone().ok()?);
        let next = self.pattern().ok()?.find_next_occurrence(&start, false).ok()?;
        Some(Timestamp(next.timestamp().as_millisecond()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firings(cron: &str, from: &str, count: usize) -> Vec<String> {
        let schedule = Schedule { cron: cron.into(), timezone: "europe/berlin".into() };
        let times = std::iter::successors(from.parse().ok(), |time| schedule.next_after(*time));
        times.skip(1).take(count).map(|time| time.to_string()[5..16].to_owned()).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_fires_as_they_land() {
        assert_eq!(firings("30 2 * * *", "2027-03-27", 3), ["03-27T01:30", "03-28T01:00", "03-29T00:30"]);
        assert_eq!(firings("30 2,14 * * *", "2027-03-28", 2), ["03-28T01:00", "03-28T12:30"]);
    }

    #[test]
    fn a_time_that_comes_twice_fires_once_and_an_interval_keeps_its_beat() {
        assert_eq!(firings("30 2 * * *", "2027-10-30", 3), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
        assert_eq!(firings("30 2 * * *", "2027-10-31T01:10:00Z", 1), ["11-01T01:30"]);
        assert_eq!(firings("0 * * * *", "2027-10-30T23:30:00Z", 3), ["10-31T00:00", "10-31T01:00", "10-31T02:00"]);
    }

    #[test]
    fn a_day_that_never_comes_has_no_firing() {
        assert_eq!(firings("0 0 30 2 *", "2027-01-01", 1), [""; 0]);
    }
}
