//! A camera's `alarm` tables.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::camera::CameraConfig;
use super::{Problems, Table};

/// The most alarms on one camera.
pub const MAX_ALARMS: usize = 32;
/// Longer than a detector's flicker.
const DEFAULT_FOR_S: f64 = 2.0;
/// An alarm that does not say otherwise clears as slowly as it is raised, within these bounds.
const LEAST_CLEAR_AFTER_S: f64 = 2.0;
const MOST_CLEAR_AFTER_S: f64 = 5.0;

/// What an alarm watches for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    /// Nothing crosses the line or enters the zone.
    Idle,
    /// Fewer than `limit` parts a minute cross the line or enter the zone.
    Slow,
    /// More than `limit` objects are in the zone.
    Above,
    /// Fewer than `limit` objects are in the zone.
    Below,
    /// One object stays in the zone.
    Dwell,
}

impl Condition {
    /// Whether it is about parts that pass, and so means nothing during a planned stop.
    pub fn is_about_flow(self) -> bool {
        matches!(self, Self::Idle | Self::Slow)
    }

    fn has_limit(self) -> bool {
        matches!(self, Self::Slow | Self::Above | Self::Below)
    }
}

/// An alarm about the process. It is not a safety device.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlarmConfig {
    /// Its name, which follows the camera's in `health.alarms` and in events.
    pub name: String,
    /// The zone or line of this camera that it watches.
    pub rule: String,
    /// What it watches for.
    pub when: Condition,
    /// Objects for `above` and `below`, and parts a minute for `slow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100_000))]
    pub limit: Option<f64>,
    /// Seconds for which that must last. By default 2, but `idle` and `dwell` need it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 604_800))]
    pub for_s: Option<f64>,
    /// Seconds for which it must be over before the alarm clears. By default `for_s`, but from 2 to 5.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 604_800))]
    pub clear_after_s: Option<f64>,
    /// Whether a picture is saved each time that it is raised.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub snapshot: bool,
    /// Whether a video is saved each time that it is raised.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub clip: bool,
}

impl AlarmConfig {
    /// How long its condition must last.
    pub fn raise_after(&self) -> Duration {
        seconds(self.for_s.unwrap_or(DEFAULT_FOR_S))
    }

    /// How long its condition must be over.
    pub fn clear_after(&self) -> Duration {
        let usual_s = self.for_s.unwrap_or(DEFAULT_FOR_S).clamp(LEAST_CLEAR_AFTER_S, MOST_CLEAR_AFTER_S);
        seconds(self.clear_after_s.unwrap_or(usual_s))
    }
}

fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

impl Table for AlarmConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        let subject = format!("alarm {:?}", self.name);
        match (self.when, self.limit) {
            (Condition::Slow, None) => problems.add("when", format!("{subject} needs a limit, in parts a minute")),
            (Condition::Above | Condition::Below, None) => {
                problems.add("when", format!("{subject} needs a limit, as a number of objects"));
            }
            (Condition::Idle | Condition::Dwell, Some(_)) => {
                problems.add("limit", format!("{subject} takes no limit: give its time in seconds as for_s"));
            }
            (Condition::Slow | Condition::Below, Some(limit)) if limit <= 0.0 => {
                problems.add("limit", format!("{subject} could never be raised: nothing is under a limit of 0"));
            }
            (Condition::Above | Condition::Below, Some(limit)) if limit.fract() != 0.0 => {
                problems.add("limit", format!("the limit of {subject} is a whole number of objects, not {limit}"));
            }
            _ => {}
        }
        if !self.when.has_limit() && self.limit.is_none() && self.for_s.is_none_or(|seconds| seconds <= 0.0) {
            let key = if self.for_s.is_some() { "for_s" } else { "when" };
            problems.add(key, format!("{subject} needs for_s, a time in seconds above 0"));
        }
        if self.when == Condition::Idle && self.clear_after_s.is_some() {
            problems.add("clear_after_s", format!("{subject} takes no clear_after_s: the next part clears it"));
        }
    }
}

/// Validates one camera's alarms, each by itself and against the camera's rules.
pub(super) fn validate(camera: &CameraConfig, problems: &mut Problems) {
    let count = camera.alarms.len();
    if count > MAX_ALARMS {
        let message = format!("a camera has at most {MAX_ALARMS} alarms, not {count}");
        return problems.add(&format!("alarm.{MAX_ALARMS}"), message);
    }
    problems.each("alarm", &camera.alarms);
    let mut names = BTreeSet::new();
    for (index, alarm) in camera.alarms.iter().enumerate() {
        if !names.insert(&alarm.name) {
            problems.add(&format!("alarm.{index}.name"), format!("this camera has two alarms named {:?}", alarm.name));
        }
        if let Some(mistake) = mistake_in_rule(alarm, camera) {
            problems.add(&format!("alarm.{index}.rule"), mistake);
        }
    }
}

fn mistake_in_rule(AlarmConfig { name, rule, when, .. }: &AlarmConfig, camera: &CameraConfig) -> Option<String> {
    let zones = || camera.zones.iter().map(|zone| zone.name.as_str());
    let lines = || camera.lines.iter().map(|line| line.name.as_str());
    if zones().any(|zone| zone == rule) {
        return None;
    }
    if lines().any(|line| line == rule) {
        return (!when.is_about_flow()).then(|| format!("alarm {name:?} needs a zone, and {rule:?} is a line"));
    }
    let advice = super::nearest(rule, zones().chain(lines())).map(|near| format!(": did you mean {near:?}?"));
    let camera = &camera.name;
    Some(format!(
        "alarm {name:?} watches {rule:?}, but camera {camera:?} has no such zone or line{}",
        advice.unwrap_or_default()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mistakes(alarms: &str) -> Vec<(String, String)> {
        let text = format!(
            "name = 'belt'\nsource = 'a.mp4'\nline = [{{ name = 'gate', points = [[0, 0], [1, 1]] }}]\n\
             zone = [{{ name = 'bin', points = [[0, 0], [1, 1], [0, 1]] }}]\nalarm = [{alarms}]"
        );
        Problems::of(&toml::from_str::<CameraConfig>(&text).unwrap())
    }

    #[test]
    fn an_alarm_that_cannot_work_is_refused_by_name() {
        for (settings, key, words) in [
            ("rule = 'gaet', when = 'idle', for_s = 5", "rule", "no such zone or line: did you mean \"gate\"?"),
            ("rule = 'gate', when = 'above', limit = 2", "rule", "needs a zone"),
            ("rule = 'gate', when = 'dwell', for_s = 2", "rule", "needs a zone"),
            ("rule = 'gate', when = 'slow'", "when", "parts a minute"),
            ("rule = 'bin', when = 'below'", "when", "needs a limit"),
            ("rule = 'bin', when = 'below', limit = 0", "limit", "never be raised"),
            ("rule = 'bin', when = 'above', limit = 1.5", "limit", "whole number"),
            ("rule = 'bin', when = 'dwell', limit = 60", "limit", "as for_s"),
            ("rule = 'bin', when = 'idle'", "when", "needs for_s"),
            ("rule = 'bin', when = 'dwell', for_s = 0", "for_s", "above 0"),
            ("rule = 'bin', when = 'idle', for_s = 5, clear_after_s = 1", "clear_after_s", "the next part"),
        ] {
            let found = mistakes(&format!("{{ name = 'x', {settings} }}"));
            let [(found_key, message)] = &found[..] else { panic!("{settings}: {found:?}") };
            assert_eq!(*found_key, format!("alarm.0.{key}"));
            assert!(message.contains(words) && message.contains("alarm \"x\""), "{message}");
        }
    }

    #[test]
    fn names_are_unique_few_and_fit_a_key() {
        let alarm = |name: &str| format!("{{ name = '{name}', rule = 'bin', when = 'above', limit = 0 }},");
        assert_eq!(mistakes(&(alarm("a") + &alarm("b"))), []);
        assert!(mistakes(&alarm("a").repeat(2))[0].1.contains("two alarms named"));
        assert!(mistakes(&alarm("a/b"))[0].1.contains("'/'"));
        assert!(mistakes(&alarm("a").repeat(MAX_ALARMS + 1))[0].1.contains("at most 32"));
    }
}
