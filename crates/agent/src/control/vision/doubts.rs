//! The signs in a tracked frame that its model may be wrong.

use linewatch_core::anomaly::LIMIT;
use linewatch_core::collection::Reason;
use linewatch_core::comparison::Interest;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::tiling::WHOLE_PICTURE;
use linewatch_core::track::{SceneFrame, Track};

/// A box this near the edge, as a share of the picture, may be cut by it. Any model is unsure of half a part.
const EDGE: f32 = 0.01;
/// An anomaly score this near its limit could have been on either side.
const NEAR_THE_LIMIT: f32 = 0.05;
/// A track's box is that of its detection.
const SAME_BOX_IOU: f32 = 0.9;

/// The first reason that `is_due` and holds. `earlier` has the two frames before this one, the older first.
pub fn doubt_about(
    frame: &SceneFrame,
    earlier: Option<(&SceneFrame, &SceneFrame)>,
    camera: &CameraConfig,
    sure_score: f32,
    is_due: impl Fn(Reason) -> bool,
) -> Option<Reason> {
    let is_seen = |reason: &Reason| {
        let view = View::of(frame, camera);
        match reason {
            Reason::Flicker => view.has_changed_class(frame) || earlier.is_some_and(|it| view.has_lost_one(frame, it)),
            _ => view.is_unsure(frame, sure_score),
        }
    };
    [Reason::Flicker, Reason::Unsure].into_iter().filter(|reason| is_due(*reason)).find(is_seen)
}

/// The objects that count: those that matter to the rules, and lie wholly in what is analysed.
struct View {
    interest: Interest,
    inner: BoundingBox,
}

impl View {
    fn of(frame: &SceneFrame, camera: &CameraConfig) -> Self {
        let [left, top, right, bottom] = camera.region.unwrap_or(WHOLE_PICTURE);
        let [width, height] = [frame.detections.width, frame.detections.height].map(|side| side as f32);
        let inner = [(left + EDGE) * width, (top + EDGE) * height, (right - EDGE) * width, (bottom - EDGE) * height];
        Self { interest: Interest::of(camera), inner: inner.into() }
    }

    fn holds(&self, class: &str, bounds: BoundingBox) -> bool {
        let BoundingBox { x1, y1, x2, y2 } = self.inner;
        bounds.x1 > x1 && bounds.y1 > y1 && bounds.x2 < x2 && bounds.y2 < y2 && self.interest.includes(class)
    }

    /// A track goes on with a box that is too weak to be published.
    fn is_unsure(&self, frame: &SceneFrame, sure_score: f32) -> bool {
        let is_weak = |object: &Detection| {
            let score = object.verdict.as_ref().map_or(object.score, |verdict| verdict.score.min(object.score));
            score < sure_score && self.holds(&object.label, object.bounds)
        };
        frame.detections.detections.iter().any(is_weak)
            || frame.tracks.iter().any(|track| track.score < sure_score && self.holds(&track.label, track.bounds))
            || frame.detections.anomaly.is_some_and(|anomaly| (anomaly.score - LIMIT).abs() < NEAR_THE_LIMIT)
    }

    fn has_changed_class(&self, frame: &SceneFrame) -> bool {
        let disagrees = |track: &Track| {
            let mut own = frame.detections.detections.iter().filter(|it| it.bounds.iou(&track.bounds) > SAME_BOX_IOU);
            own.any(|object| object.label != track.label)
        };
        frame.tracks.iter().any(|track| self.holds(&track.label, track.bounds) && disagrees(track))
    }

    /// Whether an object of both earlier frames is missing from where its movement would have taken it.
    fn has_lost_one(&self, frame: &SceneFrame, (before, last): (&SceneFrame, &SceneFrame)) -> bool {
        let should_be_here = |track: &Track| {
            let Some(older) = before.tracks.iter().find(|it| it.id == track.id) else { return false };
            let [from, to] = [older, track].map(|it| <[f32; 4]>::from(it.bounds));
            self.holds(&track.label, [0, 1, 2, 3].map(|edge| 2.0 * to[edge] - from[edge]).into())
        };
        last.tracks.iter().any(|track| frame.tracks.iter().all(|it| it.id != track.id) && should_be_here(track))
    }
}
