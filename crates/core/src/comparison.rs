//! What two models find in the same frames, and whether the new one differs too much to take over. Pure.

mod interest;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::interest::Interest;
use crate::detection::{Detection, FrameDetections};
use crate::time::Timestamp;

/// Two boxes are the same object from this overlap. It is low, since models are taught to draw boxes differently.
const SAME_OBJECT_IOU: f32 = 0.3;
/// A model finds far less or far more beyond this factor.
const FAR: u64 = 2;
/// A smaller difference on one camera, or in one class, may be an object whose score lies at the threshold.
const LEAST_DIFFERENCE: u64 = 5;
/// A class that no rule names is judged by itself if it makes up one part in this many of its camera's objects.
const MAIN_CLASS_PARTS: u64 = 3;

/// The objects that two models found, summed over frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Agreement {
    /// By the model that serves.
    pub old: u64,
    /// By the model that runs beside it.
    pub new: u64,
    /// By both, in the same place.
    pub both: u64,
}

impl Agreement {
    /// Boxes in the wrong places count nothing either, so it is those found by both that matter.
    fn is_far_less(self) -> bool {
        FAR * self.both < self.old
    }

    fn deviation(self) -> Option<&'static str> {
        if self.is_far_less() && self.old >= self.both + LEAST_DIFFERENCE {
            return Some("far less");
        }
        (self.new > FAR * self.old && self.new >= self.old + LEAST_DIFFERENCE).then_some("far more")
    }

    fn add(&mut self, other: Self) {
        self.old += other.old;
        self.new += other.new;
        self.both += other.both;
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "old {}, new {}, both {}", self.old, self.new, self.both)
    }
}

/// Two models on one camera.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct CameraComparison {
    /// The frames that were compared as they came.
    pub live_frames: u64,
    /// Those that had been kept from earlier.
    pub kept_frames: u64,
    /// The objects of every class that the camera's rules apply to. Here, `both` need not agree on the class.
    pub objects: Agreement,
    /// The same by class.
    pub classes: BTreeMap<String, Agreement>,
    /// The same by the verdict of a classifier or an anomaly model.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, Agreement>,
}

impl CameraComparison {
    /// Adds both models' results for a frame, and says whether they agree on it.
    pub fn add(&mut self, interest: &Interest, old: &FrameDetections, new: &FrameDetections, is_live: bool) -> bool {
        self.live_frames += u64::from(is_live);
        self.kept_frames += u64::from(!is_live);
        let mut agrees = true;
        for (old, new) in pair_up(interest.objects_in(old), interest.objects_in(new)) {
            let old = old.as_ref();
            let new = new.as_ref();
            self.objects.add(Agreement {
                old: old.is_some().into(),
                new: new.is_some().into(),
                both: old.and(new).is_some().into(),
            });
            agrees &= count(&mut self.classes, [old, new].map(|object| object.map(|it| &*it.label)));
            agrees &= count(&mut self.verdicts, [old, new].map(verdict_of));
        }
        agrees
    }

    fn fault(&self, camera: &str, interest: &Interest) -> Option<String> {
        if let Some(deviation) = self.objects.deviation() {
            return Some(format!("finds {deviation} on camera {camera:?} ({})", self.objects));
        }
        let is_main = |part: &Agreement| MAIN_CLASS_PARTS * part.old >= self.objects.old.max(1);
        let classes = self.classes.iter().filter(|(name, part)| is_main(part) || interest.names_class(name));
        let verdicts = self.verdicts.iter().filter(|(name, part)| is_main(part) || interest.names_verdict(name));
        classes.chain(verdicts).find_map(|(name, part)| {
            Some(format!("finds {} of {name:?} on camera {camera:?} ({part})", part.deviation()?))
        })
    }
}

fn verdict_of(object: Option<&Detection>) -> Option<&str> {
    Some(&*object?.verdict.as_ref()?.label)
}

/// Counts the names that two models give one object, and says whether they are the same.
fn count(by_name: &mut BTreeMap<String, Agreement>, [old, new]: [Option<&str>; 2]) -> bool {
    if let Some(name) = old {
        by_name.entry(name.into()).or_default().add(Agreement { old: 1, new: 0, both: (old == new).into() });
    }
    if let Some(name) = new {
        by_name.entry(name.into()).or_default().new += 1;
    }
    old == new
}

/// Each object of either list, with the other list's object in its place if there is one.
fn pair_up(old: Vec<Detection>, mut new: Vec<Detection>) -> Vec<(Option<Detection>, Option<Detection>)> {
    let mut pairs = Vec::new();
    for object in old {
        let overlaps = new.iter().map(|other| (other.label == object.label, other.bounds.iou(&object.bounds)));
        let near = overlaps.enumerate().filter(|(_, (_, iou))| *iou >= SAME_OBJECT_IOU);
        let best = near.max_by(|(_, a), (_, b)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(index, _)| index);
        pairs.push((Some(object), best.map(|index| new.remove(index))));
    }
    pairs.extend(new.into_iter().map(|object| (None, Some(object))));
    pairs
}

/// Two models on the same frames.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Comparison {
    /// The SHA-256 of each new model, by the name of its table.
    pub models: BTreeMap<String, String>,
    /// The cameras that use one of them, by name.
    pub cameras: BTreeMap<String, CameraComparison>,
}

impl Comparison {
    /// The objects of all cameras.
    pub fn objects(&self) -> Agreement {
        let mut sum = Agreement::default();
        self.cameras.values().for_each(|camera| sum.add(camera.objects));
        sum
    }

    /// How the new model differs too much, in words that go on from "it". `interest_of` tells by the camera's name.
    pub fn fault(&self, interest_of: impl Fn(&str) -> Interest) -> Option<String> {
        let of_a_camera = self.cameras.iter().find_map(|(name, camera)| camera.fault(name, &interest_of(name)));
        // However few objects there were, missing most of them is no ground for taking over.
        of_a_camera.or_else(|| self.objects().is_far_less().then(|| "finds far less".into()))
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let live: u64 = self.cameras.values().map(|camera| camera.live_frames).sum();
        let kept: u64 = self.cameras.values().map(|camera| camera.kept_frames).sum();
        let Agreement { old, new, both } = self.objects();
        write!(formatter, "in {live} live and {kept} kept frames, the old model found {old} objects ")?;
        write!(formatter, "and the new one {new}, of which {both} were the same")
    }
}

/// A model that runs beside the one that serves, and whose results count nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ShadowHealth {
    /// When it stops by itself.
    pub until: Timestamp,
    /// What the two have found so far.
    #[serde(flatten)]
    pub comparison: Comparison,
    /// Why a trial would refuse it, if one would.
    pub fault: Option<String>,
}
