//! Makes totals follow a rule that is renamed on the page, and start from 0 for one that is drawn there.
//!
//! The file and the broker's commands go by names alone, so that a rule which is left out by mistake loses nothing.

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::rules::Point;
use linewatch_core::event::{EventKind, NewEvent};

use crate::control::context::Context;
use crate::control::vision::Vision;
use crate::setup::Setup;

/// A rule's name that the configuration before did not have.
struct NewName<'a> {
    camera: &'a str,
    name: &'a str,
    /// That of the same rule before, unless the rule is new.
    earlier: Option<&'a str>,
}

/// Comes before `new` is put in use.
pub fn prepare(cx: &mut Context, vision: &mut Vision, old: &Setup, new: &Setup) {
    for NewName { camera, name, earlier } in new_names(old, new) {
        let now = cx.now;
        let event = |kind| NewEvent { rule: Some(name.into()), ..now.event(kind) }.on_camera(camera);
        let has_counted = vision.totals.keys().any(|key| key.camera == camera && key.rule_name() == name);
        if has_counted {
            cx.record(event(EventKind::CounterReset));
        }
        if has_counted || earlier.is_none() {
            cx.record(event(EventKind::RuleAdded));
        }
        let Ok(found) = vision.cameras.get_mut(camera) else { continue };
        found.forget_absence_of(name);
        if let Some(earlier) = earlier {
            found.rename_rule(earlier, name);
        }
    }
}

/// Comes once `new` has been saved, so that a change which is undone moves no total.
pub fn move_totals(cx: &mut Context, vision: &mut Vision, old: &Setup, new: &Setup) {
    for NewName { camera, name, earlier } in new_names(old, new) {
        let (Some(earlier), Ok(found)) = (earlier, vision.cameras.get_mut(camera)) else { continue };
        found.forget_absence_of(earlier);
        let renamed = cx.now.event(EventKind::RuleRenamed { earlier_name: earlier.into() });
        cx.record(NewEvent { rule: Some(name.into()), ..renamed }.on_camera(camera));
    }
}

/// An edit keeps a rule's place in its list, so a new name where one has gone from a list of the same length is a
/// rename. A rollback can span a deletion and an addition, so there the points must be the same too, and a rule that
/// comes back keeps its total.
fn new_names<'a>(old: &'a Setup, new: &'a Setup) -> Vec<NewName<'a>> {
    let mut found = Vec::new();
    if !new.is_edited_on_the_page() {
        return found;
    }
    let command = new.revisions.latest().and_then(|latest| latest.summary.author.command.as_deref());
    let is_rollback = command == Some("rollback_config");
    for camera in &new.config.cameras {
        let before = old.config.cameras.iter().find(|before| before.name == camera.name);
        for (old_rules, new_rules) in before.map(lists_of).unwrap_or_default().into_iter().zip(lists_of(camera)) {
            for (index, &(name, points)) in new_rules.iter().enumerate() {
                if has(&old_rules, name) {
                    continue;
                }
                let same = old_rules.get(index).filter(|(old_name, old_points)| {
                    let is_replaced = old_rules.len() == new_rules.len() && !has(&new_rules, old_name);
                    is_replaced && (!is_rollback || *old_points == points)
                });
                if same.is_some() || !is_rollback {
                    found.push(NewName { camera: &camera.name, name, earlier: same.map(|rule| rule.0) });
                }
            }
        }
    }
    found
}

/// A rule's name and points.
type Listed<'a> = (&'a str, &'a [Point]);

fn has(rules: &[Listed<'_>], name: &str) -> bool {
    rules.iter().any(|rule| rule.0 == name)
}

fn lists_of(camera: &CameraConfig) -> [Vec<Listed<'_>>; 3] {
    let no_points: &[Point] = &[];
    [
        camera.zones.iter().map(|zone| (zone.name.as_str(), zone.points.as_slice())).collect(),
        camera.lines.iter().map(|line| (line.name.as_str(), line.points.as_slice())).collect(),
        camera.inspections.iter().map(|inspection| (inspection.name.as_str(), no_points)).collect(),
    ]
}
