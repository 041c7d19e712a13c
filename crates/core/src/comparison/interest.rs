//! Which of a model's results matter to a camera.

use crate::config::camera::CameraConfig;
use crate::config::rules::is_same_label;
use crate::detection::{Detection, FrameDetections};

/// The classes and verdicts that a camera's rules and inspections depend on.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub struct Interest {
    classes: Vec<String>,
    verdicts: Vec<String>,
    /// Every rule names its classes, so the others change no count.
    is_narrow: bool,
}

impl Interest {
    /// That of this camera. One without rules publishes every class.
    pub fn of(camera: &CameraConfig) -> Self {
        let zones = camera.zones.iter().map(|zone| (zone.labels.clone(), &zone.verdicts));
        let lines = camera.lines.iter().map(|line| (line.labels.clone(), &line.verdicts));
        let checks = camera.inspections.iter().flat_map(|inspection| inspection.checks()).map(|check| {
            let named = check.expect.keys().chain(check.measure.keys()).chain(&check.inside);
            let classes = match (&check.verdicts[..], &camera.classify[..]) {
                ([], _) => named.cloned().collect(),
                (_, []) => Vec::new(),
                (_, judged) => named.chain(judged).cloned().collect(),
            };
            (classes, &check.verdicts)
        });
        let rules: Vec<(Vec<String>, &Vec<String>)> = zones.chain(lines).chain(checks).collect();
        Self {
            classes: rules.iter().flat_map(|(classes, _)| classes.iter()).cloned().collect(),
            verdicts: rules.iter().flat_map(|(_, verdicts)| verdicts.iter()).cloned().collect(),
            is_narrow: !rules.is_empty() && rules.iter().all(|(classes, _)| !classes.is_empty()),
        }
    }

    /// Whether objects of this class matter.
    pub fn includes(&self, class: &str) -> bool {
        !self.is_narrow || self.names_class(class)
    }

    /// The objects that matter, without their shapes. A picture that an anomaly model has judged is one object.
    pub fn objects_in(&self, frame: &FrameDetections) -> Vec<Detection> {
        let whole = [0.0, 0.0, frame.width as f32, frame.height as f32].into();
        let judged = frame.anomaly.map(|anomaly| anomaly.verdict()).map(|it| Detection::new(it.label, it.score, whole));
        let plain = |it: &Detection| Detection {
            verdict: it.verdict.clone(),
            ..Detection::new(it.label.clone(), it.score, it.bounds)
        };
        frame.detections.iter().filter(|object| self.includes(&object.label)).map(plain).chain(judged).collect()
    }

    pub(super) fn names_class(&self, class: &str) -> bool {
        self.classes.iter().any(|named| is_same_label(named, class))
    }

    pub(super) fn names_verdict(&self, verdict: &str) -> bool {
        self.verdicts.iter().any(|named| is_same_label(named, verdict))
    }
}
