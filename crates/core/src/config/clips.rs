//! The `clips` table, and which of a camera's tables ask for clips.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Problems;
use super::camera::{CameraConfig, DeviceFormat, Source};

/// The videos saved with events.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClipConfig {
    /// The seconds that a clip shows before its event. It begins at the key frame before that.
    #[schemars(range(min = 0, max = 30))]
    pub before_s: f64,
    /// The seconds that it shows after its event.
    #[schemars(range(min = 1, max = 30))]
    pub after_s: f64,
    /// The size of `<state_dir>/clips`, past which the oldest clips are deleted.
    #[schemars(range(min = 0.1, max = 1_000_000))]
    pub max_mb: f64,
}

impl Default for ClipConfig {
    fn default() -> Self {
        Self { before_s: 5.0, after_s: 5.0, max_mb: 1000.0 }
    }
}

impl CameraConfig {
    /// Whether any of its tables has `clip = true`.
    pub fn keeps_clips(&self) -> bool {
        self.clip_keys().next().is_some()
    }

    /// Refuses clips of a source that is known to give raw frames. What others give is known only once they are open.
    pub(super) fn validate_clips(&self, source: &Source, problems: &mut Problems) {
        let is_raw = matches!(source, Source::Csi(_) | Source::Gige(_) | Source::Conveyor)
            || self.format == Some(DeviceFormat::Raw);
        for key in self.clip_keys().filter(|_| is_raw) {
            let camera = &self.name;
            let cause = "clips are cut from H.264, H.265 or MJPEG without encoding: use snapshots";
            problems.add(&key, format!("camera {camera:?} gives raw frames, and {cause}"));
        }
    }

    fn clip_keys(&self) -> impl Iterator<Item = String> {
        let zones = self.zones.iter().map(|zone| ("zone", zone.clip)).enumerate();
        let lines = self.lines.iter().map(|line| ("line", line.clip)).enumerate();
        let alarms = self.alarms.iter().map(|alarm| ("alarm", alarm.clip)).enumerate();
        let asking = zones.chain(lines).chain(alarms).filter(|(_, (_, clip))| *clip);
        asking.map(|(index, (list, _))| format!("{list}.{index}.clip"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clip_of_a_raw_source_is_refused_under_its_key() {
        let mistakes = |source: &str| {
            let text =
                format!("name = 'a'\n{source}\nline = [{{ name = 'b', points = [[0, 0], [1, 1]], clip = true }}]");
            Problems::of(&toml::from_str::<CameraConfig>(&text).unwrap())
        };
        for raw in ["source = 'csi://0'", "source = 'gige://'", "source = '/dev/video0'\nformat = 'raw'"] {
            let [(key, message)] = &mistakes(raw)[..] else { panic!("{raw}") };
            assert!(key == "line.0.clip" && message.contains("raw frames"), "{key}: {message}");
        }
        for coded in ["source = 'rtsp://cam'", "source = '/dev/video0'", "source = 'a.mp4'"] {
            assert_eq!(mistakes(coded), []);
        }
    }
}
