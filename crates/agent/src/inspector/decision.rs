//! A trigger's result, and its event.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::inspection::{Cause, Finding, InspectionReport, InspectionResult, Trigger};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::FrameId;

use crate::clock::Now;

/// A frame as an inspection sees it. Its times are monotonic.
#[derive(Debug)]
pub struct AnalysedFrame {
    /// Tells it from the other frames of the same worker.
    pub id: FrameId,
    /// When it was taken.
    pub captured_at: Duration,
    /// When it left the decoder.
    pub arrived_at: Duration,
    /// It may show an earlier moment, so a trigger from outside waits for the next.
    pub is_stale: bool,
    /// Why no part can be judged by it.
    pub flaw: Option<Finding>,
    /// Its detections and tracks.
    pub scene: Arc<SceneFrame>,
}

impl AnalysedFrame {
    /// A frame of a recording, at this time in it.
    pub fn recorded(at: Duration, scene: Arc<SceneFrame>) -> Self {
        let id = FrameId(scene.detections.frame);
        Self { id, captured_at: at, arrived_at: at, is_stale: false, flaw: None, scene }
    }
}

/// The one result of a trigger.
#[derive(Debug)]
pub struct Decision {
    pub(crate) result: InspectionResult,
    /// Whether there is such an inspection. A result for none is not stored.
    pub(crate) is_counted: bool,
    frame: Option<Arc<AnalysedFrame>>,
    takes_snapshots: bool,
}

impl Decision {
    pub(super) fn judged(
        now: Duration,
        trigger: Trigger,
        finding: Option<Finding>,
        frame: Arc<AnalysedFrame>,
        takes_snapshots: bool,
    ) -> Self {
        let result = InspectionResult::new(trigger, finding, Some(frame.arrived_at), now);
        Self { result, is_counted: true, frame: Some(frame), takes_snapshots }
    }

    pub(crate) fn without_frame(now: Duration, trigger: Trigger, finding: Finding) -> Self {
        let result = InspectionResult::new(trigger, Some(finding), None, now);
        Self { result, is_counted: true, frame: None, takes_snapshots: false }
    }

    /// For a trigger that no inspection takes, as when a reload has just removed it.
    pub(crate) fn unknown(now: Duration, trigger: Trigger) -> Self {
        let finding = Finding::new(Cause::Configuration, "no inspection of this name takes such a trigger");
        Self { is_counted: false, ..Self::without_frame(now, trigger, finding) }
    }

    /// The frame whose picture is to be saved.
    pub(crate) fn frame_to_save(&self) -> Option<&AnalysedFrame> {
        self.frame.as_deref().filter(|_| self.takes_snapshots && self.result.finding.is_some())
    }

    /// Its event, which names this picture.
    pub fn event(&self, now: Now, snapshot: Option<String>) -> NewEvent {
        let InspectionResult { trigger, finding, decided_at, .. } = &self.result;
        let ms_after_trigger = |at: Duration| (at.as_micros() as f64 - trigger.at.as_micros() as f64) / 1000.0;
        let report = InspectionReport {
            part: trigger.part.clone(),
            result: self.result.grade(),
            reason: finding.as_ref().map(|finding| finding.reason.clone()).unwrap_or_default(),
            cause: finding.as_ref().map(|finding| finding.cause),
            latency_ms: ms_after_trigger(*decided_at).max(0.0),
            frame_after_ms: self.frame.as_ref().map(|frame| ms_after_trigger(frame.captured_at)),
            anomaly_score: self.frame.as_ref().and_then(|frame| Some(frame.scene.detections.anomaly?.score)),
            snapshot,
            context: trigger.context.clone(),
        };
        NewEvent {
            time: now.time_of(trigger.at),
            camera: Some(trigger.camera.clone()),
            rule: Some(trigger.inspection.clone()),
            kind: EventKind::Inspection(report),
        }
    }
}
