//! Judges one frame by an inspection's checks. Only that frame counts: no track lends it an earlier part's verdict.

#[cfg(test)]
mod tests;

use std::fmt::Display;

use linewatch_core::anomaly::Anomaly;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::inspection::{Amount, CheckConfig, InspectionConfig};
use linewatch_core::config::limits::OutOfLimits;
use linewatch_core::config::rules::{admits, is_same_label};
use linewatch_core::detection::{BoundingBox, Detection, FrameDetections};
use linewatch_core::inspection::{Cause, Finding, Grade};

use crate::figure::{Figure, FrameScale};
use crate::region::Region;
use crate::vector::Vector;
use crate::{fractions_of, geometry};

/// Why the part in this frame does not pass, or `None` if it does. A failure that is certain outranks any doubt.
///
/// `subject` is the object that triggered the inspection, if one did.
pub fn judge(
    camera: &CameraConfig,
    inspection: &InspectionConfig,
    frame: &FrameDetections,
    subject: Option<&Detection>,
) -> Option<Finding> {
    let limit = camera.max_objects((frame.width, frame.height));
    if frame.detections.len() >= limit {
        return Some(Finding::new(Cause::Unsure, format!("the model reports only {limit} objects of a frame")));
    }
    let scale = FrameScale::of(frame, Region(camera.region), camera.scale);
    let mut judge = Judge { camera, frame, scale, subject, sure_score: inspection.sure_score, findings: Vec::new() };
    inspection.anomaly_limit.into_iter().for_each(|limit| judge.check_anomaly(limit));
    inspection.checks().filter(|check| !check.is_empty()).for_each(|check| judge.apply(check));
    judge.findings.into_iter().min_by_key(|finding| finding.cause.grade() != Grade::Fail)
}

struct Judge<'a> {
    camera: &'a CameraConfig,
    frame: &'a FrameDetections,
    scale: FrameScale,
    subject: Option<&'a Detection>,
    sure_score: f32,
    findings: Vec<Finding>,
}

impl<'a> Judge<'a> {
    fn apply(&mut self, check: &CheckConfig) {
        let objects = self.objects_in(check.zone.as_deref());
        let place = check.zone.as_ref().map(|zone| format!(" in {zone}")).unwrap_or_default();
        if let Some(label) = &check.inside {
            return self.apply_inside(check, label, &objects, &place);
        }
        self.count(check, &objects, &place);
        // The neighbours of an object that met a rule get results of their own.
        let judged = self.subject.filter(|_| check.zone.is_none()).map_or(objects, |subject| vec![subject]);
        self.examine(check, &judged, &place);
    }

    fn check_anomaly(&mut self, limit: f32) {
        let Some(Anomaly { score, .. }) = self.frame.anomaly else {
            return self.add(Cause::Unsure, "the frame has no anomaly score".into());
        };
        // As for the verdict on a crop, the confidence is 0.5 at the limit and grows with the distance from it.
        if 0.5 + (score - limit).abs() < self.sure_score {
            self.add(Cause::Unsure, format!("the anomaly score is {score}, which is near the limit of {limit}"));
        } else if score >= limit {
            self.add(Cause::Anomaly, format!("the anomaly score is {score}, and the limit is {limit}"));
        }
    }

    fn apply_inside(&mut self, check: &CheckConfig, label: &str, objects: &[&'a Detection], place: &str) {
        let is_container = |object: &&Detection| is_same_label(label, &object.label);
        let containers: Vec<_> = objects.iter().copied().filter(is_container).collect();
        let judged = self.subject.filter(is_container).map_or(containers.clone(), |subject| vec![subject]);
        if judged.is_empty() {
            self.add(Cause::Count, format!("found no {label}{place}"));
        }
        for container in judged {
            if container.score < self.sure_score {
                self.add(Cause::Unsure, format!("the model is unsure of a {label}{place}"));
                continue;
            }
            let is_held = |object: &&Detection| !is_container(object) && holder(object, &containers) == Some(container);
            let mut contents: Vec<_> = objects.iter().copied().filter(is_held).collect();
            let place = format!(" in a {label}{place}");
            self.count(check, &contents, &place);
            contents.push(container);
            self.examine(check, &contents, &place);
        }
    }

    /// A zone gives its outline and its anchor. Its own labels and verdicts say only what it counts.
    fn objects_in(&self, zone: Option<&str>) -> Vec<&'a Detection> {
        let in_fractions = fractions_of(self.frame);
        let picture = Vector::from([self.frame.width as f32, self.frame.height as f32]);
        let zone = self.camera.zones.iter().find(|known| Some(known.name.as_str()) == zone);
        let is_inside = |object: &&Detection| {
            zone.is_none_or(|zone| {
                // An object whose key point is hidden is still somewhere.
                let keypoint = zone.keypoint.and_then(|index| object.shape.as_ref()?.keypoint(index));
                let keypoint = keypoint.map(|pixel| Vector::from(pixel).in_units(picture));
                let anchor = keypoint.unwrap_or_else(|| geometry::anchor(in_fractions(object.bounds), zone.anchor));
                geometry::contains(&zone.points, anchor)
            })
        };
        self.frame.detections.iter().filter(is_inside).collect()
    }

    fn count(&mut self, check: &CheckConfig, objects: &[&Detection], place: &str) {
        for (label, amount) in &check.expect {
            let found = objects.iter().filter(|object| is_same_label(label, &object.label));
            let most = found.clone().count();
            let least = found.filter(|object| object.score >= self.sure_score).count();
            let range = amount.range();
            if range.contains(&least) && range.contains(&most) {
                continue;
            }
            let is_certain = most < *range.start() || least > *range.end();
            let found =
                if least == most { Amount::Exactly(most as u32) } else { Amount::Between([least as u32, most as u32]) };
            let cause = if is_certain { Cause::Count } else { Cause::Unsure };
            self.add(cause, format!("expected {amount} {label}{place}, found {found}"));
        }
    }

    /// Makes the checks that apply to each object by itself.
    fn examine(&mut self, check: &CheckConfig, objects: &[&Detection], place: &str) {
        self.check_verdicts(check, objects, place);
        self.measure(check, objects, place);
    }

    fn measure(&mut self, check: &CheckConfig, objects: &[&Detection], place: &str) {
        let mut has_measured = check.measure.is_empty();
        for (label, limits) in &check.measure {
            for object in objects.iter().filter(|object| is_same_label(label, &object.label)) {
                has_measured = true;
                let mut add = |cause, what: &dyn Display| {
                    self.findings.push(Finding::new(cause, format!("a {label}{place}: {what}")))
                };
                match limits.check(object.bounds, object.shape.as_ref(), self.scale.mm_per_pixel) {
                    _ if object.score < self.sure_score => add(Cause::Unsure, &"the model is unsure of it"),
                    _ if !Figure::new(object, self.scale).is_whole() => {
                        add(Cause::Unsure, &"the picture's edge cuts it off")
                    }
                    Err(fault @ OutOfLimits::Unmeasured(_)) => add(Cause::Unsure, &fault),
                    Err(fault) => add(Cause::Measurement, &fault),
                    Ok(()) => {}
                }
            }
        }
        if !has_measured {
            self.add(Cause::Count, format!("found nothing to measure{place}"));
        }
    }

    fn check_verdicts(&mut self, check: &CheckConfig, objects: &[&Detection], place: &str) {
        if check.verdicts.is_empty() {
            return;
        }
        let classified: Vec<_> = objects.iter().filter(|object| admits(&self.camera.classify, &object.label)).collect();
        if classified.is_empty() {
            self.add(Cause::Count, format!("found nothing to classify{place}"));
        }
        for Detection { label, verdict, .. } in classified.into_iter().copied() {
            match verdict {
                None => self.add(Cause::Unsure, format!("a {label}{place} has no verdict")),
                Some(verdict) if verdict.is_unsure() || verdict.score < self.sure_score => {
                    self.add(Cause::Unsure, format!("the classifier is unsure of a {label}{place}"));
                }
                Some(verdict) if admits(&check.verdicts, &verdict.label) => {}
                Some(verdict) => self.add(Cause::Verdict, format!("a {label}{place} is {}", verdict.label)),
            }
        }
    }

    fn add(&mut self, cause: Cause, reason: String) {
        self.findings.push(Finding { cause, reason });
    }
}

/// The container that an object's centre is in. Of several that overlap there, it is the one whose centre is nearest.
fn holder<'a>(object: &Detection, containers: &[&'a Detection]) -> Option<&'a Detection> {
    let [x, y] = object.bounds.centre();
    let encloses = |BoundingBox { x1, y1, x2, y2 }| (x1..=x2).contains(&x) && (y1..=y2).contains(&y);
    let distance = |container: &Detection| {
        let [its_x, its_y] = container.bounds.centre();
        (its_x - x).hypot(its_y - y)
    };
    let around = containers.iter().copied().filter(|container| encloses(container.bounds));
    around.min_by(|one, other| distance(one).total_cmp(&distance(other)))
}
