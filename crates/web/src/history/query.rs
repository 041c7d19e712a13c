//! What follows the `?` of the history's routes.

use std::collections::BTreeMap;
use std::ops::Range;

use linewatch_core::history::{Filter, MAX_PERIODS};
use linewatch_core::period::Period;
use linewatch_core::schedule::Schedule;
use linewatch_core::time::Timestamp;
use serde::Deserialize;

use super::bad_request;
use crate::error_response::ErrorResponse;

pub const ALL_TIME: Range<Timestamp> = Timestamp::EARLIEST..Timestamp::LATEST;
const MINUTE_MS: i64 = 60_000;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Step {
    Minute,
    Hour,
    Shift,
    Day,
}

/// A form sends a field that was left empty too, so empty text is no filter.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct HistoryQuery {
    from: String,
    to: String,
    by: Option<Step>,
    camera: String,
    rule: String,
    label: String,
    verdict: String,
    /// Separated by commas.
    kind: String,
    snapshot: bool,
    pub limit: Option<usize>,
    pub before: Option<i64>,
    pub after: Option<i64>,
    #[serde(flatten)]
    unknown: BTreeMap<String, String>,
}

impl HistoryQuery {
    pub fn filter(&self) -> Filter {
        let unless_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Filter {
            camera: unless_empty(&self.camera),
            rule: unless_empty(&self.rule),
            label: unless_empty(&self.label),
            verdict: unless_empty(&self.verdict),
            kinds: self.kind.split(',').map(str::trim).filter_map(unless_empty).collect(),
            with_snapshot: self.snapshot,
        }
    }

    /// A misspelt filter would give totals of everything. Some HTTP clients add `_` to get past caches.
    pub fn refuse_unknown(&self) -> Result<(), ErrorResponse> {
        let unknown = self.unknown.keys().find(|name| *name != "_");
        unknown.map_or(Ok(()), |name| Err(bad_request(format!("there is no parameter {name:?}"))))
    }

    /// Whether it names neither a period nor a page.
    pub fn is_for_the_latest(&self) -> bool {
        self.from.is_empty() && self.to.is_empty() && self.before.is_none() && self.after.is_none()
    }

    /// An end that is not given is that of `usual`.
    pub fn period(&self, schedule: &Schedule, usual: Range<Timestamp>) -> Result<Range<Timestamp>, ErrorResponse> {
        let read = |name: &str, text: &str| {
            let hint = "write 2027-01-12T06:00:00Z, or 2027-01-12T06:00 or 2027-01-12 for the plant's clock";
            let mistake = || bad_request(format!("{name} is no time: {hint}"));
            (!text.is_empty()).then(|| parse_time(schedule, text).ok_or_else(mistake)).transpose()
        };
        match (read("from", &self.from)?, read("to", &self.to)?) {
            (Some(from), Some(to)) if to < from => Err(bad_request("from is later than to")),
            (Some(from), to) => Ok(from..to.unwrap_or(usual.end.max(from))),
            (None, Some(to)) => Ok(usual.start.min(to)..to),
            (None, None) => Ok(usual),
        }
    }

    /// Where the periods of the totals begin, and where the last ends. By default they span the running shift, or today.
    pub fn bounds(&self, schedule: &Schedule) -> Result<Vec<Timestamp>, ErrorResponse> {
        let now = Timestamp::now();
        let end = self.period(schedule, ALL_TIME.start..now)?.end;
        let last_moment = Timestamp::from_unix_ms(end.unix_ms() - 1);
        let usual_start = schedule.start_of(Period::Shift, last_moment).or_else(|| schedule.start_of_day(last_moment));
        let period = self.period(schedule, usual_start.unwrap_or(end)..end)?;
        let mut bounds = vec![period.start];
        let mut time = period.start;
        while time < period.end {
            if bounds.len() > MAX_PERIODS {
                return Err(bad_request(format!(
                    "that is over {MAX_PERIODS} periods: ask for less time, or longer ones"
                )));
            }
            let next = match self.by {
                None => None,
                Some(Step::Minute) => Some(Timestamp::from_unix_ms((time.unix_ms() / MINUTE_MS + 1) * MINUTE_MS)),
                Some(Step::Hour) => schedule.end_of(Period::Hour, time),
                Some(Step::Day) => schedule.end_of_day(time),
                Some(Step::Shift) => Some(
                    schedule
                        .end_of(Period::Shift, time)
                        .ok_or_else(|| bad_request("there are no shifts: list their starts in [shifts]"))?,
                ),
            };
            time = next.unwrap_or(period.end).min(period.end);
            bounds.push(time);
        }
        Ok(bounds)
    }
}

/// A `+` that was not escaped arrives as a space.
fn parse_time(schedule: &Schedule, text: &str) -> Option<Timestamp> {
    let text = text.trim();
    let with_plus = || text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
    schedule.parse_time(text).or_else(|| schedule.parse_time(&with_plus()?))
}

#[cfg(test)]
mod tests {
    use axum::extract::Query;
    use linewatch_core::config::shifts::ShiftsConfig;

    use super::*;

    fn bounds(query: &str) -> Result<Vec<String>, String> {
        let shifts = ShiftsConfig { timezone: "Europe/Berlin".into(), starts: vec!["06:00".into(), "22:00".into()] };
        let Query(query) = Query::<HistoryQuery>::try_from_uri(&format!("/?{query}").parse().unwrap()).unwrap();
        let bounds = query.bounds(&Schedule::new(Some(&shifts))).map_err(|(_, reason)| reason)?;
        Ok(bounds.iter().map(|bound| bound.to_string()[8..16].to_owned()).collect())
    }

    #[test]
    fn periods_follow_the_plants_clock_through_a_change_to_summer_time() {
        assert_eq!(bounds("from=2027-03-27&to=2027-03-29&by=day").unwrap(), ["26T23:00", "27T23:00", "28T22:00"]);
        let shifts = bounds("from=2027-03-27+20:00&to=2027-03-28T07:00:00+02:00&by=shift");
        assert_eq!(shifts.unwrap(), ["27T19:00", "27T21:00", "28T04:00", "28T05:00"]);
        assert_eq!(bounds("from=&to=2027-03-28T04:00:00Z").unwrap(), ["27T21:00", "28T04:00"]);
        assert_eq!(bounds("from=2027-01-01&to=2027-01-02&by=minute").unwrap().len(), 1441);
    }

    #[test]
    fn a_period_that_cannot_be_answered_is_refused_with_the_reason() {
        for (query, words) in [
            ("from=yesterday", "from is no time"),
            ("to=2027-02-30", "to is no time"),
            ("from=2027-01-02&to=2027-01-01", "later than"),
            ("from=1970-01-01&to=9998-01-01&by=minute", "over 1500 periods"),
        ] {
            assert!(bounds(query).unwrap_err().contains(words), "{query}");
        }
    }
}
