//! The thread that runs staged models beside those that serve, and keeps frames for that.
//!
//! It has the staged engines to itself, so a slow new model holds up no camera. It borrows a serving engine only for a
//! kept frame, and for a step of a camera's plan whose model stays.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use linewatch_core::detection::FrameDetections;
use linewatch_core::detector::DetectError;
use linewatch_core::frame::Frame;
use linewatch_core::time::Timestamp;
use linewatch_engine::{ModelSet, Plan};

use crate::kept::{FrameCopy, KeptFrames};
use crate::protocol::{Compared, FrameId, Message, ResultPair, ShadowOrder, monotonic_now};
use crate::scheduler::Scheduler;
use crate::slot::RecentFrame;
use crate::threads::lock;

/// Jobs that may wait for a pass to end. The frames among them are bounded by their cameras' rings.
pub(crate) const MAX_WAITING: usize = 256;
/// The passes a second that kept frames ask for. Someone is waiting for their result.
const KEPT_FPS: f64 = 20.0;
/// The passes a second that live frames ask for, however slow their cameras.
const LEAST_FPS: f64 = 1.0;
/// How often it looks whether a pass is due.
const POLL: Duration = Duration::from_millis(25);

pub(crate) enum ShadowJob {
    Keep(String, Arc<RecentFrame>),
    Forget(String),
    Begin(ShadowOrder),
}

pub(crate) fn serve(jobs: &Receiver<ShadowJob>, serving: &Mutex<ModelSet>, scheduler: &Scheduler) {
    let mut copies = KeptFrames::default();
    let mut run: Option<Run<'_>> = None;
    loop {
        match jobs.recv_timeout(if run.is_some() { POLL } else { Duration::MAX }) {
            Ok(ShadowJob::Keep(camera, frame)) => {
                let copy = scheduler.tiling_of(&camera).and_then(|tiling| FrameCopy::of(&frame.picture, tiling).ok());
                scheduler.return_frame(frame);
                if let Some(copy) = copy {
                    copies.add(camera, copy);
                }
            }
            Ok(ShadowJob::Forget(camera)) => copies.forget(&camera),
            Ok(ShadowJob::Begin(order)) => run = Some(Run::new(order, &copies, serving, scheduler)),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if run.as_mut().is_some_and(|run| !run.step()) {
            run = None;
        }
    }
}

/// One order, for as long as its models are staged.
struct Run<'a> {
    order: ShadowOrder,
    serving: &'a Mutex<ModelSet>,
    scheduler: &'a Scheduler,
    /// The kept frames that are still to come, or `None` once the agent knows that there are no more.
    copies: Option<Vec<(String, Arc<FrameCopy>)>>,
    /// For each camera of the order, the last frame that was compared.
    compared: Vec<Option<FrameId>>,
    /// The last live frame, which stays lent so that the agent can still ask for its picture.
    shown: Option<Arc<RecentFrame>>,
    last: Pass,
}

#[derive(Default)]
struct Pass {
    began: Duration,
    took: Duration,
    cost: usize,
}

impl Pass {
    /// The budget counts passes, and the new model's may be far longer ones. So it also rests as long as it has run.
    fn allows_next(&self, now: Duration, granted_fps: f64) -> bool {
        let since = now.saturating_sub(self.began);
        granted_fps > 0.0 && since >= 2 * self.took && since.as_secs_f64() * granted_fps >= self.cost as f64
    }
}

impl<'a> Run<'a> {
    fn new(order: ShadowOrder, copies: &KeptFrames, serving: &'a Mutex<ModelSet>, scheduler: &'a Scheduler) -> Self {
        let mut kept = Vec::new();
        for camera in &order.cameras {
            kept.extend(copies.of(camera).iter().enumerate().map(|(age, it)| (age, camera.clone(), it.clone())));
        }
        // The cameras take turns, in case there is no time for all.
        kept.sort_by_key(|(age, ..)| std::cmp::Reverse(*age));
        Self {
            copies: Some(kept.into_iter().map(|(_, camera, copy)| (camera, copy)).collect()),
            compared: vec![None; order.cameras.len()],
            shown: None,
            last: Pass::default(),
            order,
            serving,
            scheduler,
        }
    }

    /// Compares a frame if one is due, and says whether the run goes on.
    fn step(&mut self) -> bool {
        let Some(staged) = self.scheduler.staged_models(self.order.id) else { return false };
        if self.copies.take_if(|copies| copies.is_empty()).is_some() {
            self.report(Compared::KeptFramesDone);
        }
        let live_fps = LEAST_FPS.max(self.order.share * self.scheduler.passes_per_s(&self.order.cameras));
        let wanted_fps = if self.copies.is_some() { live_fps.max(KEPT_FPS) } else { live_fps };
        if !self.last.allows_next(monotonic_now(), self.scheduler.ask_for_shadow(wanted_fps)) {
            return true;
        }
        let pair = match self.copies.as_mut().and_then(Vec::pop) {
            Some((camera, copy)) => self.compare_kept(&staged, camera, &copy),
            None => self.compare_live(&staged),
        };
        match pair {
            Ok(Some(pair)) => self.report(Compared::Frame(Box::new(pair))),
            Ok(None) | Err(DetectError::Frame(_)) => {}
            Err(DetectError::Engine(message)) => {
                self.report(Compared::Failed(message));
                return false;
            }
        }
        true
    }

    /// The serving models run again too, since the copy is not quite what they saw.
    fn compare_kept(
        &mut self,
        staged: &Mutex<ModelSet>,
        camera: String,
        copy: &FrameCopy,
    ) -> Result<Option<ResultPair>, DetectError> {
        let Some(plan) = self.scheduler.plan_of(&camera) else { return Ok(None) };
        let frame = copy.frame();
        let empty = FrameDetections::new(Timestamp::default(), 0, frame.upright_size(), Vec::new());
        let old = ModelSet::default().analyse_beside(self.serving, frame, &plan)?.into_result(empty);
        let new = self.analyse(staged, &camera, frame, &plan, &old)?;
        self.last.cost *= 2;
        Ok(Some(ResultPair { camera, live: None, old, new }))
    }

    /// Takes the newest frame of the camera that has waited longest.
    fn compare_live(&mut self, staged: &Mutex<ModelSet>) -> Result<Option<ResultPair>, DetectError> {
        self.return_frame();
        let mut turns: Vec<_> = (0..self.compared.len()).collect();
        turns.sort_by_key(|index| self.compared[*index]);
        let lend = |index: usize| {
            let camera = &self.order.cameras[index];
            Some((index, self.scheduler.plan_of(camera)?, self.scheduler.lend_analysed(camera, self.compared[index])?))
        };
        let Some((index, plan, frame)) = turns.into_iter().find_map(lend) else { return Ok(None) };
        self.compared[index] = Some(frame.id);
        self.shown = Some(Arc::clone(&frame));
        let camera = self.order.cameras[index].clone();
        let new = self.analyse(staged, &camera, frame.picture.frame(), &plan, &frame.result)?;
        Ok(Some(ResultPair { camera, live: Some(frame.id), old: frame.result.clone(), new }))
    }

    fn analyse(
        &mut self,
        staged: &Mutex<ModelSet>,
        camera: &str,
        frame: Frame<'_>,
        plan: &Plan,
        old: &FrameDetections,
    ) -> Result<FrameDetections, DetectError> {
        let next_plan = self.order.stages.get(camera).map(Plan::new);
        let plan = next_plan.as_ref().unwrap_or(plan);
        let began = monotonic_now();
        let analysis = lock(staged).analyse_beside(self.serving, frame, plan);
        self.last = Pass { began, took: monotonic_now() - began, cost: plan.passes(&frame) };
        Ok(analysis?.into_result(FrameDetections::new(old.time, old.frame, (old.width, old.height), Vec::new())))
    }

    fn report(&self, what: Compared) {
        self.scheduler.pipe().send(Message::Compared { id: self.order.id, what });
    }

    fn return_frame(&mut self) {
        if let Some(frame) = self.shown.take() {
            self.scheduler.return_frame(frame);
        }
    }
}

impl Drop for Run<'_> {
    fn drop(&mut self) {
        self.return_frame();
        self.scheduler.ask_for_shadow(0.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pass_waits_for_its_share_of_the_budget_and_a_slow_model_rests_as_long_as_it_ran() {
        let ms = Duration::from_millis;
        let due_ms = |took, cost, fps| {
            let last = Pass { began: ms(0), took: ms(took), cost };
            (0..5000).step_by(10).find(|now| last.allows_next(ms(*now + 1), fps))
        };
        assert_eq!([due_ms(5, 1, 10.0), due_ms(5, 7, 10.0), due_ms(400, 1, 10.0)], [100, 700, 800].map(Some));
        assert_eq!(due_ms(0, 0, 0.0), None);
    }
}
