//! The `shifts` table.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problems, Table, nearest};
use crate::redact;

const MAX_SHIFTS: usize = 24;

/// The plant's time zone and its shifts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShiftsConfig {
    /// A name from the IANA database, such as `Europe/Berlin`. Hours and shifts follow its clock.
    pub timezone: String,
    /// When each of up to 24 shifts starts, in order, such as `"06:00"`. A shift lasts until the next one starts, and
    /// every day has the same ones.
    #[serde(default)]
    pub starts: Vec<String>,
}

impl ShiftsConfig {
    pub(crate) fn zone(&self) -> Option<TimeZone> {
        TimeZone::get(self.timezone.trim()).ok().filter(|zone| !zone.is_unknown())
    }

    pub(crate) fn start_times(&self) -> Option<Vec<Time>> {
        self.starts.iter().map(|start| time_of_day(start)).collect()
    }

    fn check_zone(&self, problems: &mut Problems) {
        if self.zone().is_some() {
            return;
        }
        let names: Vec<String> = jiff::tz::db().available().map(|name| name.to_string()).collect();
        let names = || names.iter().map(String::as_str);
        let written = self.timezone.trim().replace(' ', "_");
        let of_that_city =
            names().find(|name| name.rsplit('/').next().is_some_and(|it| it.eq_ignore_ascii_case(&written)));
        let hint = match of_that_city.or_else(|| nearest(&written, names())) {
            Some(name) => format!("did you mean {name:?}?"),
            None => "write a name such as \"Europe/Berlin\"".into(),
        };
        problems.add("timezone", format!("there is no time zone named {:?}: {hint}", redact::value(&self.timezone)));
    }

    fn check_starts(&self, problems: &mut Problems) {
        if self.starts.len() > MAX_SHIFTS {
            return problems.add("starts", format!("a day has at most {MAX_SHIFTS} shifts, not {}", self.starts.len()));
        }
        for start in self.starts.iter().filter(|start| time_of_day(start).is_none()) {
            let start = redact::value(start);
            problems.add("starts", format!("{start:?} is no time of day: write one from \"00:00\" to \"23:59\""));
        }
        let Some(times) = self.start_times() else { return };
        // The list may begin with any shift, so times are compared by how long after the first they come.
        let place = |index: usize| (times[index] < times[0], times[index]);
        let Some(index) = (1..times.len()).find(|&index| place(index) <= place(index - 1)) else { return };
        let start = &self.starts[index];
        let message = if times[..index].contains(&times[index]) {
            format!("two shifts start at {start}, so they overlap")
        } else {
            let before = &self.starts[index - 1];
            format!(
                "the shift from {before} to {start} overlaps the one from {}: list the starts in order",
                self.starts[0]
            )
        };
        problems.add("starts", message);
    }
}

impl Table for ShiftsConfig {
    fn validate(&self, problems: &mut Problems) {
        self.check_zone(problems);
        self.check_starts(problems);
    }
}

fn time_of_day(text: &str) -> Option<Time> {
    let time = ["%H:%M", "%H:%M:%S"].iter().find_map(|format| Time::strptime(format, text.trim()).ok())?;
    (time.second() == 0).then_some(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(timezone: &str, starts: &[&str]) -> String {
        let starts = starts.iter().map(ToString::to_string).collect();
        let found = Problems::of(&ShiftsConfig { timezone: timezone.into(), starts });
        found.into_iter().map(|(key, message)| format!("{key}: {message}")).collect()
    }

    #[test]
    fn the_list_may_begin_with_any_shift() {
        for starts in [&["06:00", "14:00", "22:00"][..], &["22:00", "6:00", " 14:00:00"], &["00:00"], &[]] {
            assert_eq!(mistakes("europe/berlin", starts), "");
        }
    }

    #[test]
    fn an_unknown_zone_is_refused_by_name() {
        for written in ["Europe/Berln", "Berlin"] {
            let expected =
                format!("timezone: there is no time zone named {written:?}: did you mean \"Europe/Berlin\"?");
            assert_eq!(mistakes(written, &[]), expected);
        }
        for written in ["", "Etc/Unknown", "../../etc/hostname"] {
            assert!(mistakes(written, &[]).contains("there is no time zone named"), "{written}");
        }
    }

    #[test]
    fn shifts_that_overlap_and_times_that_do_not_exist_are_refused_by_name() {
        assert_eq!(mistakes("UTC", &["06:00", "14:00", "6:00"]), "starts: two shifts start at 6:00, so they overlap");
        assert!(
            mistakes("UTC", &["06:00", "22:00", "14:00"]).contains("from 22:00 to 14:00 overlaps the one from 06:00")
        );
        for start in ["25:00", "06:60", "6", "06:00:30", "06:00-14:00", "2:00 pm"] {
            assert!(mistakes("UTC", &[start]).contains(&format!("{start:?} is no time of day")), "{start}");
        }
    }
}
