//! What a class or a verdict means to someone who watches the picture.

use std::collections::BTreeMap;

use linewatch_core::track::SceneFrame;
use serde::Serialize;

/// A model's file has no way to mark a class as a defect, so the class's name does, with one of these words.
const DEFECT_WORDS: [&str; 2] = ["defect", "reject"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum LabelKind {
    Ordinary,
    Defect,
}

impl LabelKind {
    fn of(label: &str) -> Self {
        let label = label.to_ascii_lowercase();
        if DEFECT_WORDS.iter().any(|word| label.contains(word)) { Self::Defect } else { Self::Ordinary }
    }
}

/// The kind of each class and verdict that the page draws for a frame.
pub fn kinds(frame: &SceneFrame) -> BTreeMap<&str, LabelKind> {
    let detected = frame.detections.detections.iter().map(|detection| &detection.label);
    let tracked = frame.tracks.iter().map(|track| &track.label);
    let verdicts = frame.tracks.iter().filter_map(|track| track.verdict.as_ref());
    detected.chain(tracked).chain(verdicts).map(|label| (&**label, LabelKind::of(label))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn detections_tracks_and_verdicts_each_get_a_kind() {
        let frame = json!({
            "camera": "belt", "time": "2026-03-02T09:15:04.200Z", "frame": 1, "width": 9, "height": 9, "occupancy": {},
            "detections": [{"label": "Defective", "score": 0.9, "box": [0, 0, 1, 1]}],
            "tracks": [{"id": 1, "label": "nut", "score": 0.9, "box": [2, 2, 3, 3], "verdict": "rejected"}],
        });
        let frame: SceneFrame = serde_json::from_value(frame).unwrap();
        assert_eq!(json!(kinds(&frame)), json!({"Defective": "defect", "nut": "ordinary", "rejected": "defect"}));
    }
}
