//! Which frames are collected for labelling.

use std::time::Duration;

use linewatch_core::collection::Reason;
use linewatch_worker::protocol::{FrameId, Message, Request, Snapshot};

use super::judging::gears;
use super::rig::*;
use crate::control::{ControlRequest, Effect};
use crate::setup::Origin;

fn serving(table: &str) -> Rig {
    let text = format!("{}[collect]\n{table}", text("a").replace("snapshot = true", ""));
    let mut rig = Rig::starting(setup_of(&text, Origin::Saved), None);
    rig.hear(Message::Ready(models("old")));
    rig.wait(1.0);
    rig
}

/// A gear moves from `left` on with these scores, of which 0 is unseen. Gives the frames that are saved, and why.
fn collected(table: &str, left: f32, scores: &[f32]) -> Vec<(u64, Reason)> {
    let mut rig = serving(table);
    let mut saved = Vec::new();
    for (number, score) in (0..).zip(scores) {
        rig.at += Duration::from_millis(100);
        let frame = gears(&rig, left + 2.0 * number as f32, &[*score][..usize::from(*score > 0.0)]);
        let (id, at) = (FrameId(number), rig.at);
        rig.to_worker.clear();
        rig.hear_frame(id, at, frame.clone());
        if let [Request::Picture { id: request, frame: Some(asked), .. }, Request::Release(_)] = rig.to_worker[..] {
            let picture = Snapshot { jpeg: vec![1], marked_jpeg: Vec::new(), thumbnail: Default::default(), id, frame };
            rig.hear(Message::Picture { id: request, picture: Some(picture) });
            saved.extend(rig.effects.drain(..).filter_map(|effect| match effect {
                Effect::SaveSample { sample, .. } => Some((asked.0, sample.reason)),
                _ => None,
            }));
        }
    }
    saved
}

#[test]
fn unsure_and_flickering_objects_are_collected_once_an_interval_and_only_if_that_is_turned_on() {
    let scores = [0.9, 0.9, 0.9, 0.9, 0.4, 0.4, 0.9, 0.9, 0.0, 0.9, 0.9, 0.9, 0.0, 0.4];
    assert_eq!(collected("enabled = true", 10.0, &scores), [(4, Reason::Unsure), (8, Reason::Flicker)]);
    assert_eq!(collected("enabled = true\ninterval_s = 0.25", 10.0, &scores).len(), 4);
    assert_eq!(collected("", 10.0, &scores), []);
}

#[test]
fn an_object_that_leaves_the_picture_is_neither() {
    assert_eq!(collected("enabled = true", 80.0, &[0.9, 0.9, 0.9, 0.9, 0.9, 0.3, 0.0]), []);
}

#[test]
fn a_mark_is_refused_unless_its_cameras_frames_are_collected_and_its_snapshot_is_known() {
    for (table, camera, expected) in [
        ("", "a", "are not collected"),
        ("enabled = true", "b", "no camera named"),
        ("enabled = true", "a", "not one of this camera's recent snapshots"),
    ] {
        let request = ControlRequest::MarkWrong { camera: camera.into(), snapshot: Some(("1.jpg".into(), vec![1])) };
        assert!(serving(table).ask(request).get().unwrap().contains(expected), "{expected}");
    }
}
