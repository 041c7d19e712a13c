//! Notices a frozen picture from its first repeated frame, whatever its codec.
//!
//! A codec repeats a still scene exactly, so a repeat alone proves nothing. But an object that was moving cannot stop
//! so suddenly that the next frame gives the very same boxes and scores.

use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::track::SceneFrame;

/// An object has moved if it went this share of its size from one frame to the next.
const MOVED: f32 = 0.05;
/// One step can be a key frame, which redraws a still scene.
const STEPS: u8 = 2;

#[derive(Debug, Default)]
pub struct FreezeDetector {
    detections: Vec<Detection>,
    tracks: Vec<Motion>,
}

#[derive(Debug)]
struct Motion {
    track: u64,
    bounds: BoundingBox,
    /// In how many frames in a row it has moved.
    steps: u8,
}

impl FreezeDetector {
    /// Whether this frame repeats one in which something was moving.
    pub fn is_frozen(&mut self, frame: &SceneFrame) -> bool {
        let detections = &frame.detections.detections;
        let was_moving = self.tracks.iter().any(|motion| motion.steps >= STEPS);
        if was_moving && !detections.is_empty() && *detections == self.detections {
            return true;
        }
        self.detections.clone_from(detections);
        let motions = frame.tracks.iter().map(|track| {
            let before = self.tracks.iter().find(|motion| motion.track == track.id);
            let moved = before.filter(|before| has_moved(before.bounds, track.bounds));
            Motion { track: track.id, bounds: track.bounds, steps: moved.map_or(0, |it| it.steps.saturating_add(1)) }
        });
        self.tracks = motions.collect();
        false
    }
}

fn has_moved(from: BoundingBox, to: BoundingBox) -> bool {
    let across = (to.x1 + to.x2 - from.x1 - from.x2).abs() / 2.0;
    let down = (to.y1 + to.y2 - from.y1 - from.y2).abs() / 2.0;
    across > MOVED * (to.x2 - to.x1) || down > MOVED * (to.y2 - to.y1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn frozen_frames(positions: &[f32]) -> Vec<usize> {
        let mut detector = FreezeDetector::default();
        let mut is_frozen = |x: f32| {
            let part = json!({"id": 1, "label": "gear", "class": 0, "score": 0.9, "box": [x, 0, x + 40.0, 40]});
            let frame = json!({"camera": "a", "time": "2027-01-01T00:00:00Z", "frame": 0, "width": 640, "height": 360,
                "detections": [part], "tracks": [part], "occupancy": {}});
            detector.is_frozen(&serde_json::from_value(frame).unwrap())
        };
        (0..positions.len()).filter(|&index| is_frozen(positions[index])).collect()
    }

    #[test]
    fn a_moving_part_that_stops_dead_is_a_freeze_until_anything_changes() {
        assert_eq!(frozen_frames(&[0.0, 10.0, 20.0, 20.0, 20.0, 300.0]), [3, 4]);
    }

    #[test]
    fn a_part_that_comes_to_rest_and_a_key_frame_are_no_freeze() {
        assert!(frozen_frames(&[0.0, 10.0, 20.0, 20.3, 20.3, 20.3, 24.0, 24.0, 24.0]).is_empty());
    }
}
