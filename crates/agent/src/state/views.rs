//! Each camera's learnt view, so that a turn is noticed also if the node was off when it was made.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use linewatch_core::camera::LearntView;
use linewatch_core::config::camera::CaptureSpec;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::records;

const FILE: &str = "views.json";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Views {
    cameras: BTreeMap<String, KeptView>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct KeptView {
    /// From [`source_digest`].
    source: String,
    #[serde(flatten)]
    view: LearntView,
}

impl Views {
    pub fn read(state_dir: &Path) -> Self {
        records::read(&state_dir.join(FILE)).unwrap_or_default()
    }

    pub fn write(&self, state_dir: &Path) -> io::Result<()> {
        records::write(&state_dir.join(FILE), self)
    }

    pub fn by_camera(&self) -> BTreeMap<String, LearntView> {
        self.cameras.iter().map(|(name, kept)| (name.clone(), kept.view.clone())).collect()
    }

    /// Says whether it was kept.
    pub fn keep(&mut self, camera: String, capture: &CaptureSpec, view: LearntView) -> bool {
        let Some(source) = source_digest(capture) else { return false };
        self.cameras.insert(camera, KeptView { source, view });
        true
    }

    /// Forgets the views of all but these cameras with these sources, and says whether there were any.
    pub fn retain(&mut self, cameras: &BTreeMap<&str, &CaptureSpec>) -> bool {
        let before = self.cameras.len();
        self.cameras.retain(|name, kept| {
            cameras.get(name.as_str()).and_then(|capture| source_digest(capture)).is_some_and(|it| it == kept.source)
        });
        self.cameras.len() < before
    }
}

/// Tells one picture from another without its address, which may hold a secret. A recording has none, since another
/// file under the same name is no turned camera.
fn source_digest(capture: &CaptureSpec) -> Option<String> {
    let picture = serde_json::json!([capture.source, capture.rotate, capture.resolution]);
    (capture.moved_alarm.is_some() && !capture.source.is_recording())
        .then(|| format!("{:.16x}", Sha256::digest(picture.to_string())))
}

#[cfg(test)]
mod tests {
    use linewatch_core::config::Config;

    use super::*;

    const CAMERA: &str = "source = 'rtsp://user:hunter2@cam/1'";

    fn capture(settings: &str) -> CaptureSpec {
        let text = format!("[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'bay'\n{settings}");
        Config::parse(&text, "/".as_ref()).unwrap().cameras[0].spec().unwrap().capture
    }

    fn view() -> LearntView {
        LearntView { size: [2, 1], edges: "+.-.".into() }
    }

    #[test]
    fn a_view_lasts_as_long_as_its_camera_gives_the_same_picture() {
        let dir = tempfile::tempdir().unwrap();
        let mut views = Views::default();
        assert!(views.keep("bay".into(), &capture(CAMERA), view()));
        views.write(dir.path()).unwrap();
        assert!(!std::fs::read_to_string(dir.path().join(FILE)).unwrap().contains("hunter2"));

        let is_kept = |name: &str, settings: &str| {
            let mut views = Views::read(dir.path());
            let has_forgotten = views.retain(&[(name, &capture(settings))].into());
            assert_eq!(views.by_camera().remove("bay"), (!has_forgotten).then(view));
            !has_forgotten
        };
        assert!(is_kept("bay", CAMERA) && is_kept("bay", &format!("{CAMERA}\ntimeout_s = 9")));
        assert!(!is_kept("dock", CAMERA) && !is_kept("bay", &CAMERA.replace("/1", "/2")));
        for setting in ["rotate = 90", "moved_alarm_s = 0"] {
            assert!(!is_kept("bay", &format!("{CAMERA}\n{setting}")), "{setting}");
        }
    }

    #[test]
    fn a_recording_keeps_no_view() {
        assert!(!Views::default().keep("bay".into(), &capture("source = 'a.mp4'"), view()));
    }
}
