//! Joins the cameras' inspectors to the worker, the store and whoever waits for their results.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::PictureFault;
use linewatch_core::config::Config;
use linewatch_core::event::NewEvent;
use linewatch_core::inspection::{Cause, Finding, InspectionHealth, Readiness, Trigger};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::{Flaw, FrameId, Heartbeat, Request};

use super::Vision;
use super::pending_passes::PendingPasses;
use super::pictures::Recipient;
use crate::camera::{Camera, Staleness};
use crate::control::context::Context;
use crate::control::effect::Effect;
use crate::inspector::{AnalysedFrame, Conditions, Decision, Inspector, InspectorOutput};
use crate::state::snapshots;

/// Three of the worker's heartbeats.
const SILENT_AFTER: Duration = Duration::from_millis(1500);
/// Readiness is published at once. The alarm is for a person, so it leaves out a camera that is back within this time.
const ALARM_AFTER: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub struct Inspections {
    /// One for each camera that has an inspection, in the order of the configuration.
    inspectors: Vec<Inspector>,
    /// The inspections whose trigger's input cannot be read, each after its camera.
    pub unreadable_triggers: Vec<(String, String)>,
    pending_passes: PendingPasses,
    readiness: Arc<Vec<Readiness>>,
    not_ready_since: Option<Duration>,
    is_finished: bool,
    /// What the worker has said of the frame whose result comes next.
    flaw: Option<(FrameId, Flaw)>,
    stale: Option<FrameId>,
    /// The serving worker's last heartbeat: when it was heard, and its `trigger_latency`.
    heartbeat: Option<(Duration, BTreeMap<String, Duration>)>,
}

impl Inspections {
    /// When the next part must be given up.
    pub fn poll_timeout(&self) -> Option<Duration> {
        self.inspectors.iter().filter_map(Inspector::poll_timeout).chain(self.pending_passes.poll_timeout()).min()
    }

    pub fn health(&self) -> Vec<InspectionHealth> {
        self.readiness.iter().map(InspectionHealth::from).collect()
    }

    pub fn handle_flaw(&mut self, id: FrameId, flaw: Flaw) {
        self.flaw = Some((id, flaw));
    }

    pub fn handle_stale(&mut self, id: FrameId) {
        self.stale = Some(id);
    }

    pub(super) fn handle_heartbeat(&mut self, now: Duration, heartbeat: &Heartbeat) {
        self.heartbeat = Some((now, heartbeat.trigger_latency.clone()));
    }

    fn position(&self, camera: &str) -> Option<usize> {
        self.inspectors.iter().position(|inspector| inspector.camera().name == camera)
    }
}

impl Vision {
    pub fn handle_trigger(&mut self, cx: &mut Context, trigger: Trigger) {
        let Some(index) = self.inspections.position(&trigger.camera) else {
            return self.publish_decision(cx, Decision::unknown(cx.now.at, trigger));
        };
        let outage = self.conditions(cx, index).and_then(|conditions| conditions.outage());
        self.inspections.inspectors[index].handle_trigger(cx.now.at, trigger, outage);
        self.drain_inspector(cx, index);
    }

    /// Gives up the parts whose time has run out, and records the passes that need wait no longer.
    pub fn expire_inspections(&mut self, cx: &mut Context) {
        self.inspections.pending_passes.settle(cx);
        for index in 0..self.inspections.inspectors.len() {
            if self.inspections.inspectors[index].poll_timeout().is_some_and(|due| due <= cx.now.at) {
                let hindrance = self.conditions(cx, index).and_then(|conditions| conditions.hindrance());
                self.inspections.inspectors[index].handle_timeout(cx.now.at, hindrance.as_ref());
                self.drain_inspector(cx, index);
            }
        }
    }

    /// Gives up the parts that can no longer be judged, and publishes any change of readiness.
    pub fn review_inspections(&mut self, cx: &mut Context) {
        if self.inspections.is_finished {
            return;
        }
        let mut readiness = Vec::new();
        for index in 0..self.inspections.inspectors.len() {
            let Some(conditions) = self.conditions(cx, index) else { continue };
            let inspector = &mut self.inspections.inspectors[index];
            if let Some(outage) = conditions.outage() {
                inspector.cancel(cx.now.at, &outage);
            }
            readiness.extend(inspector.readiness(cx.now.at, &conditions));
            self.drain_inspector(cx, index);
        }
        for Readiness { camera, inspection, obstacle } in &mut readiness {
            if self.inspections.unreadable_triggers.iter().any(|it| it.0 == *camera && it.1 == *inspection) {
                *obstacle = Some(Finding::unreadable_trigger());
            }
        }
        self.publish_readiness(cx, readiness);
    }

    /// Gives up every part, and leaves every inspection not ready for good.
    pub fn finish_inspections(&mut self, cx: &mut Context) {
        self.cancel_inspections(cx, "the service is stopping");
        self.inspections.pending_passes.finish(cx);
        self.inspections.is_finished = true;
    }

    /// Gives up every part, because its worker is ending.
    pub(super) fn cancel_inspections(&mut self, cx: &mut Context, why: &str) {
        let finding = Finding::new(Cause::WorkerDown, why);
        self.inspections.flaw = None;
        self.inspections.stale = None;
        self.inspections.heartbeat = None;
        for index in 0..self.inspections.inspectors.len() {
            self.inspections.inspectors[index].cancel(cx.now.at, &finding);
            self.drain_inspector(cx, index);
        }
        let not_ready = |it: &Readiness| Readiness { obstacle: Some(finding.clone()), ..it.clone() };
        let readiness = self.inspections.readiness.iter().map(not_ready).collect();
        self.publish_readiness(cx, readiness);
    }

    /// Follows the configuration. A part is not judged by other settings than it was triggered under.
    pub(super) fn arrange_inspections(&mut self, cx: &mut Context, config: &Config) {
        let changed = Finding::new(Cause::Configuration, "the camera's settings were changed");
        for index in 0..self.inspections.inspectors.len() {
            let inspector = &mut self.inspections.inspectors[index];
            if !config.cameras.contains(inspector.camera()) {
                inspector.cancel(cx.now.at, &changed);
                self.drain_inspector(cx, index);
            }
        }
        self.inspections.pending_passes.configure(config);
        let mut old = std::mem::take(&mut self.inspections.inspectors);
        for camera in config.cameras.iter().filter(|camera| !camera.inspections.is_empty()) {
            let same = old.iter().position(|inspector| inspector.camera() == camera);
            let inspector = same.map_or_else(|| Inspector::new(camera), |index| old.swap_remove(index));
            self.inspections.inspectors.push(inspector);
        }
    }

    /// Takes a frame that its camera has just tracked, before the worker is told to release it.
    pub(super) fn inspect_frame(
        &mut self,
        cx: &mut Context,
        id: FrameId,
        arrived_at: Duration,
        captured_at: Duration,
        scene: &Arc<SceneFrame>,
        events: &[NewEvent],
    ) {
        let Some(index) = self.inspections.position(&scene.camera) else { return };
        let of_the_worker = self.inspections.flaw.take().filter(|(flawed, _)| *flawed == id).map(|(_, flaw)| flaw);
        let flaw = match of_the_worker {
            Some(Flaw::Blind(fault)) => Some(Finding::blind(fault)),
            Some(Flaw::NotFinite) => Some(Finding::new(Cause::Unsure, "the model gave numbers that are not finite")),
            None => self.cameras.get(&scene.camera).ok().and_then(|camera| flaw_of(camera, cx)),
        };
        let is_stale = self.inspections.stale.take() == Some(id);
        let frame = AnalysedFrame { id, captured_at, arrived_at, is_stale, flaw, scene: scene.clone() };
        self.inspections.inspectors[index].handle_frame(cx.now.at, frame, events);
        self.drain_inspector(cx, index);
    }

    fn conditions(&self, cx: &Context, index: usize) -> Option<Conditions> {
        let camera = self.cameras.get(&self.inspections.inspectors[index].camera().name).ok()?;
        let heartbeat = self.inspections.heartbeat.as_ref();
        Some(Conditions {
            health: camera.health(cx.now),
            is_paused: camera.paused,
            is_serving: self.is_serving(),
            is_silent: heartbeat.is_some_and(|(heard_at, _)| cx.now.at > *heard_at + SILENT_AFTER),
            is_stopped: self.load_budget_fps.is_some_and(|budget| budget <= 0.0),
            latency: heartbeat.and_then(|(_, latency)| latency.get(camera.name()).copied()).unwrap_or_default(),
        })
    }

    fn drain_inspector(&mut self, cx: &mut Context, index: usize) {
        while let Some(output) = self.inspections.inspectors[index].poll_output() {
            match output {
                InspectorOutput::Decided(decision) => self.publish_decision(cx, decision),
                InspectorOutput::Analyse(window) => {
                    let camera = self.inspections.inspectors[index].camera().name.clone();
                    self.supervisor.send(cx, Request::Trigger { camera, window });
                }
            }
        }
    }

    fn publish_decision(&mut self, cx: &mut Context, decision: Decision) {
        let result = Arc::new(decision.result.clone());
        cx.emit(Effect::PublishInspection(result.clone()));
        let snapshot = decision.frame_to_save().map(|frame| {
            let name = snapshots::name(frame.scene.detections.time);
            let recipient = Recipient::Snapshot { name: name.clone(), frame: frame.id };
            let camera = self.cameras.get(&frame.scene.camera);
            let marks = camera.map(|it| it.marks_of_inspection(&frame.scene.detections, &decision.result));
            let camera = frame.scene.camera.to_string();
            self.pictures.request_with(cx, camera, self.snapshot_max_side, recipient, marks.unwrap_or_default());
            name
        });
        if decision.is_counted {
            let event = decision.event(cx.now, snapshot);
            self.inspections.pending_passes.record(cx, result, event);
        }
    }

    fn publish_readiness(&mut self, cx: &mut Context, readiness: Vec<Readiness>) {
        let describe =
            |it: &Readiness| Some(format!("{}/{}: {}", it.camera, it.inspection, it.obstacle.as_ref()?.reason));
        let faults: Vec<_> = readiness.iter().filter_map(describe).collect();
        // The first model may take minutes to load, and the worker has an alarm of its own.
        let is_faulty = !faults.is_empty() && self.has_served();
        let inspections = &mut self.inspections;
        inspections.not_ready_since = inspections.not_ready_since.or(Some(cx.now.at)).filter(|_| is_faulty);
        if readiness != *inspections.readiness {
            inspections.readiness = Arc::new(readiness);
            cx.emit(Effect::PublishReadiness(inspections.readiness.clone()));
            cx.hasten_health();
        }
        let has_lasted = inspections.not_ready_since.is_some_and(|since| cx.now.at >= since + ALARM_AFTER);
        cx.set_alarm(Alarm::InspectionNotReady, has_lasted.then(|| faults.join("; ")));
    }
}

/// What the agent itself has against the camera's latest frame.
fn flaw_of(camera: &Camera, cx: &Context) -> Option<Finding> {
    match camera.staleness {
        Some(Staleness::Repeated) => Some(Finding::blind(PictureFault::Frozen)),
        Some(Staleness::Delayed) => Some(Finding::new(Cause::Blind, "the frame was held up by a stall")),
        None if camera.looks_blurred() => Some(Finding::blind(PictureFault::Blurred)),
        None => camera.health(cx.now).picture.map(Finding::blind),
    }
}
