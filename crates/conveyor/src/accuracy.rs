//! Compares a detector's results with the ground truth.

use linewatch_core::detection::Detection;

use crate::Part;

const MIN_IOU: f32 = 0.5;

/// How a detector has done over some frames.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Accuracy {
    /// Whole parts that got a box and the right label.
    pub found: u64,
    /// Whole parts that did not.
    pub missed: u64,
    /// Boxes with no part, a wrong label, or a part that has one already.
    pub wrong: u64,
}

impl Accuracy {
    /// Adds one frame. A part that the frame's edge cuts need not be reported, but must not be reported wrongly.
    pub fn add(&mut self, parts: &[Part], detections: &[Detection]) {
        let mut unclaimed = parts.to_vec();
        for detection in detections {
            let is_match =
                |part: &Part| part.label == &*detection.label && part.bounds.iou(&detection.bounds) >= MIN_IOU;
            match unclaimed.iter().position(is_match) {
                Some(index) => self.found += u64::from(unclaimed.swap_remove(index).visible == 1.0),
                None => self.wrong += 1,
            }
        }
        self.missed += unclaimed.iter().filter(|part| part.visible == 1.0).count() as u64;
    }

    /// The share of boxes that are right, or 0 if there are none.
    pub fn precision(&self) -> f64 {
        self.found as f64 / (self.found + self.wrong).max(1) as f64
    }

    /// The share of whole parts that were found, or 0 if there are none.
    pub fn recall(&self) -> f64 {
        self.found as f64 / (self.found + self.missed).max(1) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_and_wrong_labels_count_against_the_detector() {
        let bounds = |x: f32| [x, 0.0, x + 10.0, 10.0].into();
        let part = |x, visible| Part { id: 0, label: "nut", bounds: bounds(x), visible };
        let detection = |x, label: &str| Detection::new(label, 1.0, bounds(x));
        let mut accuracy = Accuracy::default();
        accuracy.add(
            &[part(0.0, 1.0), part(20.0, 1.0), part(40.0, 0.5), part(60.0, 0.9)],
            &[detection(0.0, "nut"), detection(1.0, "nut"), detection(20.0, "bolt"), detection(60.0, "nut")],
        );
        assert_eq!(accuracy, Accuracy { found: 1, missed: 1, wrong: 2 });
    }
}
