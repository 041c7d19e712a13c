//! A camera's zones and lines, as the configuration has them.

use std::time::Duration;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_scene::Scene;

use super::Camera;
use crate::clock::Now;

/// The most removed rules whose absence is remembered.
const MAX_ABSENT_RULES: usize = 256;
/// A rule that has counted fewer of the last objects may be one that few objects meet.
const LEAST_COUNTED: usize = 5;

impl Camera {
    pub(crate) fn has_rule(&self, name: &str) -> bool {
        rule_names(&self.config).any(|rule| rule == name) || self.config.inspections.iter().any(|it| it.name == name)
    }

    pub(crate) fn takes_snapshots(&self) -> bool {
        self.config.zones.iter().any(|zone| zone.snapshot)
            || self.config.lines.iter().any(|line| line.snapshot)
            || self.config.inspections.iter().any(|inspection| inspection.snapshot)
            || self.config.alarms.iter().any(|alarm| alarm.snapshot)
    }

    /// A zone or line that counts the last objects and would count none of them under `next`, with their number.
    pub(crate) fn rule_blinded_by(&self, next: &CameraConfig) -> Option<(String, usize)> {
        let old = &self.config;
        let has_the_same_rules = old.zones == next.zones && old.lines == next.lines;
        let has_the_same_view = old.masks == next.masks && old.region == next.region;
        let has_another_picture = old.source != next.source || old.rotate != next.rotate;
        if (has_the_same_rules && has_the_same_view) || has_another_picture {
            return None;
        }
        let counts = self.paths.counts_under(next);
        let counts_none = |rule: &str| rule_names(next).any(|name| name == rule) && !counts.contains_key(rule);
        self.paths.counts_under(old).into_iter().find(|(rule, count)| *count >= LEAST_COUNTED && counts_none(rule))
    }

    /// Comes before the configuration that has the new name.
    pub(crate) fn rename_rule(&mut self, from: &str, to: &str) {
        self.scene.rename_rule(from, to);
        self.throughput.rename_rule(from, to);
    }

    /// Says that a rule which is no longer configured will not come back under this name, so that it leaves no gap.
    pub(crate) fn forget_absence_of(&mut self, rule: &str) {
        self.absent_rules.remove(rule);
    }

    /// Gives a gap for each rule that comes back, as it does when a trial that left it out is undone.
    pub(super) fn follow_rules(&mut self, now: Now, config: &CameraConfig) -> Vec<NewEvent> {
        for gone in rule_names(&self.config).filter(|old| rule_names(config).all(|name| name != *old)) {
            self.absent_rules.insert(gone.into(), now.at);
        }
        let returned = rule_names(config).filter_map(|name| self.absent_rules.remove_entry(name));
        let gap = |(rule, since)| {
            let reason = "the rule was not in the configuration".into();
            let kind = EventKind::CoverageGap { from: now.time_of(since), to: now.time, reason, ongoing: false };
            NewEvent { rule: Some(rule), ..now.event(kind) }.on_camera(&config.name)
        };
        let gaps = returned.map(gap).collect();
        if self.absent_rules.len() > MAX_ABSENT_RULES {
            self.absent_rules.retain(|_, since| *since == now.at);
        }
        gaps
    }
}

/// Returns the exits from zones that are gone.
pub(super) fn configure(scene: &mut Scene, config: &CameraConfig, score: f32) -> Vec<NewEvent> {
    scene.set_class_scores(&config.scores);
    scene.set_scale(config.scale);
    scene.set_lost_after(config.lost_after_s.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
    let mut exits = scene.set_region(config.region);
    exits.extend(scene.configure(score, &config.zones, &config.lines, &config.masks));
    exits
}

fn rule_names(config: &CameraConfig) -> impl Iterator<Item = &str> {
    let zones = config.zones.iter().map(|zone| zone.name.as_str());
    zones.chain(config.lines.iter().map(|line| line.name.as_str()))
}
