//! Where hours and shifts begin and end on the plant's clock.

use jiff::ToSpan;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;

use crate::config::shifts::ShiftsConfig;
use crate::period::Period;
use crate::time::Timestamp;

const HOUR_MS: i64 = 3_600_000;

/// A time zone and the starts of its shifts.
#[derive(Debug, Clone)]
pub struct Schedule {
    zone: TimeZone,
    starts: Vec<Time>,
}

impl Schedule {
    /// Without a table there are only the hours of UTC. It may read the system's file of the time zone.
    pub fn new(config: Option<&ShiftsConfig>) -> Self {
        Self {
            zone: config.and_then(ShiftsConfig::zone).unwrap_or(TimeZone::UTC),
            starts: config.and_then(ShiftsConfig::start_times).unwrap_or_default(),
        }
    }

    /// When the period that holds `time` began. It is `None` for a shift if there are none.
    pub fn start_of(&self, period: Period, time: Timestamp) -> Option<Timestamp> {
        self.starts_near(period, time).into_iter().filter(|start| *start <= time).max()
    }

    /// When the period that holds `time` ends, which is when the next one begins.
    pub fn end_of(&self, period: Period, time: Timestamp) -> Option<Timestamp> {
        self.starts_near(period, time).into_iter().filter(|start| *start > time).min()
    }

    /// The midnight before `time`.
    pub fn start_of_day(&self, time: Timestamp) -> Option<Timestamp> {
        self.time_of(self.zone.to_datetime(moment(time.unix_ms())).date().into())
    }

    /// The midnight after it.
    pub fn end_of_day(&self, time: Timestamp) -> Option<Timestamp> {
        self.time_of(self.zone.to_datetime(moment(time.unix_ms())).date().tomorrow().ok()?.into())
    }

    /// Reads a time with an offset, or else a date or a time on the plant's clock.
    pub fn parse_time(&self, text: &str) -> Option<Timestamp> {
        let with_offset = text.parse::<jiff::Timestamp>().map(|time| Timestamp::from_unix_ms(time.as_millisecond()));
        with_offset.ok().or_else(|| self.time_of(text.parse().ok()?))
    }

    /// What the plant's clock shows, in a form that a spreadsheet takes for a time.
    pub fn local_text(&self, time: Timestamp) -> String {
        self.zone.to_datetime(moment(time.unix_ms())).strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    fn time_of(&self, local: DateTime) -> Option<Timestamp> {
        Some(Timestamp::from_unix_ms(self.zone.to_timestamp(local).ok()?.as_millisecond()))
    }

    fn starts_near(&self, period: Period, time: Timestamp) -> Vec<Timestamp> {
        match period {
            Period::Hour => self.hours_near(time.unix_ms()).into_iter().map(Timestamp::from_unix_ms).collect(),
            Period::Shift => self.shifts_near(time.unix_ms()),
        }
    }

    /// Each moment at which the clock shows a full hour. A few zones change their clock by half an hour, so the
    /// offsets on both sides of a change are tried.
    fn hours_near(&self, time_ms: i64) -> Vec<i64> {
        let past_the_hour =
            |ms: i64| (ms + i64::from(self.zone.to_offset(moment(ms)).seconds()) * 1000).rem_euclid(HOUR_MS);
        let nearby = (-2..=2).map(|hours| time_ms + hours * HOUR_MS);
        nearby.map(|ms| ms - past_the_hour(ms)).filter(|ms| past_the_hour(*ms) == 0).collect()
    }

    /// A start that daylight saving skips comes that much later, and one that it repeats counts the first time.
    fn shifts_near(&self, time_ms: i64) -> Vec<Timestamp> {
        let today = self.zone.to_datetime(moment(time_ms)).date();
        let days = (-2..=2).filter_map(|days: i32| today.checked_add(days.days()).ok());
        let starts = days.flat_map(|day| self.starts.iter().map(move |start| day.to_datetime(*start)));
        starts.filter_map(|start| self.time_of(start)).collect()
    }
}

fn moment(unix_ms: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(unix_ms).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(timezone: &str, starts: &[&str]) -> Schedule {
        let starts = starts.iter().map(ToString::to_string).collect();
        Schedule::new(Some(&ShiftsConfig { timezone: timezone.into(), starts }))
    }

    fn time(text: &str) -> Timestamp {
        serde_json::from_value(text.into()).unwrap()
    }

    fn bounds(schedule: &Schedule, period: Period, text: &str) -> [Timestamp; 2] {
        [schedule.start_of(period, time(text)), schedule.end_of(period, time(text))].map(Option::unwrap)
    }

    #[test]
    fn the_night_shift_has_seven_hours_in_spring_and_nine_in_autumn() {
        let berlin = schedule("Europe/Berlin", &["06:00", "14:00", "22:00"]);
        let spring = ["2027-03-27T21:00:00Z", "2027-03-28T04:00:00Z"];
        assert_eq!(bounds(&berlin, Period::Shift, "2027-03-28T03:59:59Z"), spring.map(time));
        let autumn = ["2027-10-30T20:00:00Z", "2027-10-31T05:00:00Z"];
        assert_eq!(bounds(&berlin, Period::Shift, "2027-10-30T20:00:00Z"), autumn.map(time));
    }

    #[test]
    fn a_start_that_is_skipped_or_repeated_happens_once() {
        let berlin = schedule("Europe/Berlin", &["02:30"]);
        let spring = ["2027-03-28T03:30:00+02:00", "2027-03-29T02:30:00+02:00"];
        assert_eq!(bounds(&berlin, Period::Shift, "2027-03-28T12:00:00Z"), spring.map(time));
        let autumn = ["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"];
        assert_eq!(bounds(&berlin, Period::Shift, "2027-10-31T02:15:00+01:00"), autumn.map(time));
    }

    #[test]
    fn hours_follow_the_local_clock() {
        let india = schedule("Asia/Kolkata", &[]);
        let hour = ["2027-01-12T09:00:00+05:30", "2027-01-12T10:00:00+05:30"];
        assert_eq!(bounds(&india, Period::Hour, "2027-01-12T09:10:00+05:30"), hour.map(time));
        assert_eq!(india.end_of(Period::Shift, time(hour[0])), None);
    }

    #[test]
    fn every_moment_lies_in_one_period_whose_end_begins_the_next() {
        let mut random = fastrand::Rng::with_seed(1);
        for zone in ["Europe/Berlin", "Australia/Lord_Howe", "Asia/Kathmandu", "America/Santiago"] {
            let schedule = schedule(zone, &["00:00", "02:15", "03:00"]);
            let changes = schedule.zone.following(moment(1_800_000_000_000)).map(|it| it.timestamp().as_millisecond());
            for change_ms in changes.take(2).chain([1_800_000_000_000]) {
                for period in [Period::Hour, Period::Shift].repeat(60) {
                    let time = Timestamp::from_unix_ms(change_ms + random.i64(-3 * HOUR_MS..3 * HOUR_MS));
                    let start = schedule.start_of(period, time).unwrap();
                    let end = schedule.end_of(period, time).unwrap();
                    assert_eq!(schedule.end_of(period, start), Some(end), "{zone} {time}");
                    assert_eq!(schedule.start_of(period, end), Some(end), "{zone} {time}");
                }
            }
        }
    }
}
