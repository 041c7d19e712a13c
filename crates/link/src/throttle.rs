//! Decides which of a camera's frames are worth a message. Pure.

use std::time::{Duration, Instant};

use linewatch_core::config::mqtt::{DetectionsConfig, DetectionsMode};
use linewatch_core::detection::Detection;

/// A box that overlaps its last published place by less than this has moved.
const SAME_PLACE_IOU: f32 = 0.7;

#[derive(Default)]
pub struct Throttle {
    next_due: Option<Instant>,
    published: Option<Vec<Detection>>,
    published_as_ok: Option<bool>,
}

impl Throttle {
    /// `is_ok` is an anomaly model's judgement of the whole picture.
    pub fn allows(
        &mut self,
        config: DetectionsConfig,
        detections: &[Detection],
        is_ok: Option<bool>,
        now: Instant,
    ) -> bool {
        let is_due = self.next_due.is_none_or(|due| now >= due);
        let allows = is_due
            && match config.mode {
                DetectionsMode::All => true,
                DetectionsMode::Off => false,
                DetectionsMode::OnChange => {
                    is_ok != self.published_as_ok || self.published.as_ref().is_none_or(|old| differ(old, detections))
                }
            };
        if allows {
            let period = Duration::from_secs_f64(config.max_per_s.map_or(0.0, f64::recip));
            // Counting from the time that was due keeps the mean at the cap although frames come at their own pace.
            self.next_due = Some(self.next_due.filter(|due| now < *due + period).unwrap_or(now) + period);
            self.published = (config.mode == DetectionsMode::OnChange).then(|| detections.to_vec());
            self.published_as_ok = is_ok;
        }
        allows
    }
}

fn differ(old: &[Detection], new: &[Detection]) -> bool {
    let names = |one: &Detection| (one.label.clone(), one.verdict.as_ref().map(|verdict| verdict.label.clone()));
    let is_in = |one: &Detection, others: &[Detection]| {
        others.iter().any(|other| names(other) == names(one) && other.bounds.iou(&one.bounds) >= SAME_PLACE_IOU)
    };
    old.len() != new.len() || !new.iter().all(|one| is_in(one, old))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cap_is_met_on_average_whatever_the_frame_rate() {
        let config = DetectionsConfig { mode: DetectionsMode::All, max_per_s: Some(4.0) };
        let start = Instant::now();
        for fps in [5, 15, 30] {
            let mut throttle = Throttle::default();
            let times = (0..10 * fps).map(|frame| start + Duration::from_secs(frame) / fps as u32);
            assert_eq!(times.filter(|now| throttle.allows(config, &[], None, *now)).count(), 40);
        }
    }

    #[test]
    fn on_change_ignores_jitter_but_not_coming_going_or_creeping() {
        let config = DetectionsConfig { mode: DetectionsMode::OnChange, max_per_s: None };
        let mut throttle = Throttle::default();
        let admitted = [None, None, Some(0.0), Some(10.0), Some(20.0), Some(21.0), None].map(|x| {
            let found = x.map(|x| Detection::new("nut", 0.9, [x, 0.0, x + 100.0, 9.0].into()));
            throttle.allows(config, found.as_slice(), None, Instant::now())
        });
        assert_eq!(admitted, [true, false, true, false, true, false, true]);
    }

    #[test]
    fn on_change_tells_when_a_picture_turns_defective_or_good() {
        let config = DetectionsConfig { mode: DetectionsMode::OnChange, max_per_s: None };
        let mut throttle = Throttle::default();
        let admitted =
            [true, true, false, false, true].map(|ok| throttle.allows(config, &[], Some(ok), Instant::now()));
        assert_eq!(admitted, [true, false, true, false, true]);
    }
}
