//! Holds back the event of a pass until the machine has taken it.
//!
//! A machine rejects a part whose pass comes after the deadline. The event and the totals must then say `no_result` too.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::Config;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::inspection::{Cause, Grade, InspectionResult};

use crate::control::context::Context;

#[derive(Debug, Default)]
pub struct PendingPasses {
    /// The deadlines of the inspections whose results go to a machine, by the camera's name and their own.
    deadlines: BTreeMap<(String, String), Duration>,
    passes: Vec<Pass>,
}

#[derive(Debug)]
struct Pass {
    result: Arc<InspectionResult>,
    event: NewEvent,
    due: Duration,
}

impl PendingPasses {
    pub fn configure(&mut self, config: &Config) {
        let wired = config.inspections().filter(|(camera, it)| config.gives_results_to_a_machine(camera, it));
        self.deadlines = wired.map(|(camera, it)| ((camera.name.clone(), it.name.clone()), it.deadline())).collect();
    }

    /// Records the event of a result that has been published. That of a pass may have to wait.
    pub fn record(&mut self, cx: &mut Context, result: Arc<InspectionResult>, event: NewEvent) {
        let trigger = &result.trigger;
        match self.deadlines.get(&(trigger.camera.clone(), trigger.inspection.clone())) {
            Some(&deadline) if result.grade() == Grade::Pass => {
                let due = trigger.at.min(cx.now.at) + deadline;
                self.passes.push(Pass { result, event, due });
            }
            _ => cx.record(event),
        }
    }

    pub fn poll_timeout(&self) -> Option<Duration> {
        self.passes.iter().map(|pass| pass.due).min()
    }

    /// Records those that the machine has taken, and those whose time has run out.
    pub fn settle(&mut self, cx: &mut Context) {
        let now = cx.now.at;
        let is_settled = |pass: &mut Pass| now >= pass.due || pass.result.is_in_time.get().is_some();
        self.passes.extract_if(.., is_settled).for_each(|pass| cx.record(pass.into_event()));
    }

    /// Records them all, because the service is stopping.
    pub fn finish(&mut self, cx: &mut Context) {
        self.passes.drain(..).for_each(|pass| cx.record(pass.into_event()));
    }
}

impl Pass {
    /// From here on, a pass that the machine has not taken is late for it too.
    fn into_event(mut self) -> NewEvent {
        let is_in_time = *self.result.is_in_time.get_or_init(|| false);
        if !is_in_time && let EventKind::Inspection(report) = &mut self.event.kind {
            report.result = Grade::NoResult;
            report.cause = Some(Cause::Deadline);
            report.reason = "the part passed, but that did not reach the machine in time".into();
        }
        self.event
    }
}
