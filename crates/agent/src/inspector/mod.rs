//! One camera's inspections: which frame answers which trigger. `run` and `replay` both use it.
//!
//! A trigger leaves its queue only by becoming a [`Decision`], so each gets exactly one.

mod decision;
mod owed;
mod readiness;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::inspection::{InspectionConfig, TriggerConfig};
use linewatch_core::detection::Detection;
use linewatch_core::event::NewEvent;
use linewatch_core::inspection::{Cause, Finding, Origin, Trigger};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::Window;

pub use self::decision::{AnalysedFrame, Decision};
use self::owed::OwedFrames;
pub(crate) use self::readiness::Conditions;
use self::readiness::Misses;

/// The most parts that may wait for one inspection.
const MAX_WAITING: usize = 256;
/// A trigger can reach the agent after the result of its frame, as when its edge was debounced.
const RECENT_FRAMES: usize = 8;
/// A timer fires late, so a part is given up this share of its deadline early, within these bounds.
const MARGIN_DIVISOR: u32 = 20;
const LEAST_MARGIN: Duration = Duration::from_millis(2);
const MOST_MARGIN: Duration = Duration::from_millis(10);

/// What an [`Inspector`] wants done.
#[derive(Debug)]
pub enum InspectorOutput {
    /// The camera's first frame in this window is to be analysed.
    Analyse(Window),
    /// A trigger has its result.
    Decided(Decision),
}

/// The parts that wait for one camera. It is handed the monotonic time and does no I/O.
#[derive(Debug)]
pub struct Inspector {
    camera: CameraConfig,
    /// One for each of the camera's inspections.
    queues: Vec<Queue>,
    /// The oldest first.
    recent: VecDeque<Arc<AnalysedFrame>>,
    outputs: VecDeque<InspectorOutput>,
}

#[derive(Debug, Default)]
struct Queue {
    parts: Vec<Part>,
    /// When the frame was captured that the last part had.
    used_until: Option<Duration>,
    owed: OwedFrames,
    misses: Misses,
}

#[derive(Debug)]
struct Part {
    trigger: Trigger,
    window: Window,
    /// The track that met the rule, if a rule was the trigger.
    track: Option<u64>,
}

impl Part {
    fn is_served_by(&self, frame: &AnalysedFrame) -> bool {
        // A tracked object is the same part in a frame of any age.
        self.window.from <= frame.captured_at && (!frame.is_stale || self.track.is_some())
    }
}

impl Inspector {
    /// No part waits yet.
    pub fn new(camera: &CameraConfig) -> Self {
        let queues = camera.inspections.iter().map(|_| Queue::default()).collect();
        Self { camera: camera.clone(), queues, recent: VecDeque::new(), outputs: VecDeque::new() }
    }

    /// The table that it was made from.
    pub(crate) fn camera(&self) -> &CameraConfig {
        &self.camera
    }

    /// Takes a trigger from outside. With an `obstacle`, it gets no result at once.
    pub(crate) fn handle_trigger(&mut self, now: Duration, trigger: Trigger, obstacle: Option<Finding>) {
        let takes_it = |it: &InspectionConfig| it.name == trigger.inspection && it.trigger.origin() == trigger.origin;
        let Some(index) = self.camera.inspections.iter().position(takes_it) else {
            return self.outputs.push_back(InspectorOutput::Decided(Decision::unknown(now, trigger)));
        };
        if let Some(obstacle) = obstacle {
            return self.give_up(now, trigger, obstacle);
        }
        let Some(window) = self.admit(now, index, trigger, None) else { return };
        let used_until = self.queues[index].used_until;
        let serves = |frame: &&Arc<AnalysedFrame>| {
            !frame.is_stale && frame.captured_at >= window.from && Some(frame.captured_at) > used_until
        };
        match self.recent.iter().find(serves).cloned() {
            Some(frame) => self.answer(now, index, &frame, false),
            None => self.outputs.push_back(InspectorOutput::Analyse(window)),
        }
    }

    /// Takes the next frame, with the events of the camera's zones and lines in it.
    pub fn handle_frame(&mut self, now: Duration, frame: AnalysedFrame, events: &[NewEvent]) {
        let frame = Arc::new(frame);
        // The frames that were not analysed count too.
        let last_number = self.recent.back().map(|last| last.scene.detections.frame);
        let frames = last_number.map_or(1, |last| frame.scene.detections.frame.saturating_sub(last).max(1));
        for index in 0..self.queues.len() {
            for track in tracks_that_trigger(&self.camera.inspections[index], events) {
                let trigger = Trigger {
                    camera: self.camera.name.clone(),
                    inspection: self.camera.inspections[index].name.clone(),
                    part: track.to_string(),
                    origin: Origin::Rule,
                    token: track,
                    at: frame.captured_at,
                    context: None,
                };
                let later = self.admit(now, index, trigger, Some(track)).filter(|it| it.from > frame.captured_at);
                self.outputs.extend(later.map(InspectorOutput::Analyse));
            }
            self.expire(now, index, None);
            let is_owed = self.queues[index].owed.settle(now, frames);
            self.answer(now, index, &frame, is_owed);
        }
        if self.recent.len() == RECENT_FRAMES {
            self.recent.pop_front();
        }
        self.recent.push_back(frame);
    }

    /// When [`Self::handle_timeout`] is next due.
    pub(crate) fn poll_timeout(&self) -> Option<Duration> {
        self.queues.iter().flat_map(|queue| &queue.parts).map(|part| part.window.until).min()
    }

    /// Gives up the parts whose time has run out. `obstacle` is the likely cause, if one is known.
    pub(crate) fn handle_timeout(&mut self, now: Duration, obstacle: Option<&Finding>) {
        for index in 0..self.queues.len() {
            self.expire(now, index, obstacle);
        }
    }

    /// Gives up every part, and forgets the frames so far.
    pub fn cancel(&mut self, now: Duration, finding: &Finding) {
        self.recent.clear();
        self.queues.iter_mut().for_each(|queue| queue.owed = OwedFrames::default());
        let parts: Vec<_> = self.queues.iter_mut().flat_map(|queue| queue.parts.drain(..)).collect();
        parts.into_iter().for_each(|part| self.give_up(now, part.trigger, finding.clone()));
    }

    /// The next thing to do. Call it until it gives nothing, after every other call.
    pub fn poll_output(&mut self) -> Option<InspectorOutput> {
        self.outputs.pop_front()
    }

    /// Queues a part, and gives the frames that can serve it. Without them, it has had its result.
    fn admit(&mut self, now: Duration, index: usize, trigger: Trigger, track: Option<u64>) -> Option<Window> {
        let inspection = &self.camera.inspections[index];
        // A time in the future must not stretch the deadline.
        let at = trigger.at.min(now);
        let window = Window { from: inspection.earliest_frame(at), until: at + time_allowed(inspection) };
        if self.queues[index].parts.len() == MAX_WAITING {
            self.owe_frame(now, index, &trigger);
            self.give_up(
                now,
                trigger,
                Finding::new(Cause::Overrun, format!("{MAX_WAITING} parts were already waiting")),
            );
            return None;
        }
        self.queues[index].parts.push(Part { trigger, window, track });
        self.expire(now, index, None);
        (now < window.until).then_some(window)
    }

    fn expire(&mut self, now: Duration, index: usize, obstacle: Option<&Finding>) {
        let late: Vec<_> = self.queues[index].parts.extract_if(.., |part| now >= part.window.until).collect();
        for part in late {
            self.queues[index].misses.count(now);
            let deadline_ms = self.camera.inspections[index].deadline_ms;
            let finding = match obstacle {
                Some(obstacle) => obstacle.clone(),
                None if self.recent.back().is_some_and(|frame| frame.is_stale) => {
                    Finding::new(Cause::Blind, "the picture is frozen, or was held up by a stall")
                }
                None => Finding::new(Cause::Deadline, format!("no frame was analysed within {deadline_ms} ms")),
            };
            if finding.cause != Cause::CameraDown {
                self.owe_frame(now, index, &part.trigger);
            }
            self.give_up(now, part.trigger, finding);
        }
    }

    fn owe_frame(&mut self, now: Duration, index: usize, trigger: &Trigger) {
        if self.camera.frame_per_part {
            self.queues[index].owed.add(now, trigger.at, self.camera.inspections[index].deadline());
        }
    }

    /// Gives a result to each part for which this is the first frame. One that `is_owed` may show an earlier part.
    fn answer(&mut self, now: Duration, index: usize, frame: &Arc<AnalysedFrame>, is_owed: bool) {
        let queue = &mut self.queues[index];
        let mut parts: Vec<_> = queue.parts.extract_if(.., |part| part.is_served_by(frame)).collect();
        if is_owed || !parts.is_empty() {
            queue.used_until = Some(frame.captured_at);
        }
        let Some(last) = parts.len().checked_sub(1) else { return };
        queue.misses = Misses::default();
        parts.sort_by_key(|part| part.window.from);
        // A stream shows the part that came last. A camera that has sent one frame for two parts may show either.
        let is_ambiguous = self.camera.frame_per_part && (is_owed || last > 0);
        for (position, Part { trigger, track, .. }) in parts.into_iter().enumerate() {
            if track.is_some() || position == last && !is_ambiguous {
                let inspection = &self.camera.inspections[index];
                let finding = frame.flaw.clone().or_else(|| judge(&self.camera, inspection, &frame.scene, track));
                let decision = Decision::judged(now, trigger, finding, frame.clone(), inspection.snapshot);
                self.outputs.push_back(InspectorOutput::Decided(decision));
                continue;
            }
            if is_owed || position > 0 {
                self.owe_frame(now, index, &trigger);
            }
            let reason =
                if is_owed { "the frame may be an earlier part's" } else { "triggers came faster than frames" };
            self.give_up(now, trigger, Finding::new(Cause::Overrun, reason));
        }
    }

    fn give_up(&mut self, now: Duration, trigger: Trigger, finding: Finding) {
        self.outputs.push_back(InspectorOutput::Decided(Decision::without_frame(now, trigger, finding)));
    }
}

/// How long after its trigger a part can still be judged.
fn time_allowed(inspection: &InspectionConfig) -> Duration {
    let deadline = inspection.deadline();
    deadline.saturating_sub((deadline / MARGIN_DIVISOR).clamp(LEAST_MARGIN, MOST_MARGIN))
}

fn tracks_that_trigger(inspection: &InspectionConfig, events: &[NewEvent]) -> Vec<u64> {
    let TriggerConfig::Rule(trigger) = &inspection.trigger else { return Vec::new() };
    let of_its_rule = events.iter().filter(|event| event.rule.as_ref() == Some(&trigger.rule));
    of_its_rule.filter_map(|event| Some(event.kind.part()?.track)).collect()
}

fn judge(
    camera: &CameraConfig,
    inspection: &InspectionConfig,
    frame: &SceneFrame,
    track: Option<u64>,
) -> Option<Finding> {
    let subject = track.and_then(|track| detection_of(track, frame));
    if track.is_some() && subject.is_none() {
        return Some(Finding::new(Cause::Unsure, "the object is not seen clearly in the frame"));
    }
    linewatch_scene::judge(camera, inspection, &frame.detections, subject)
}

fn detection_of(track: u64, frame: &SceneFrame) -> Option<&Detection> {
    let track = frame.tracks.iter().find(|known| known.id == track)?;
    frame.detections.detections.iter().find(|found| found.bounds == track.bounds && found.score == track.score)
}
