//! Every decision of the agent, as a state machine that is handed the time and does no I/O.
//!
//! The caller gives it each [`Input`] with [`Control::handle`], and calls [`Control::handle_timeout`] at the time that
//! [`Control::poll_timeout`] names. After either, it carries out what [`Control::poll_effect`] gives, in that order,
//! and then asks [`Control::poll_stop`].

mod cameras;
mod configuration;
mod context;
mod effect;
mod input;
mod periods;
mod status;
#[cfg(test)]
mod tests;
mod vision;

use std::collections::BTreeMap;
use std::time::Duration;

use linewatch_core::alarm::{Alarm, RaisedAlarm};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_worker::protocol::Message;

use self::configuration::Configuration;
use self::context::Context;
pub use self::context::Stop;
pub use self::effect::{CameraCounts, Effect, LoadJob, LogLine, ModelLabels, Progress, StartFault, TrackedFrame};
pub use self::input::{
    Activity, ChangeRequest, ControlRequest, Input, ModelSwap, Prepared, Readings, Responder, ShadowTerms,
};
use self::periods::PeriodTicker;
use self::status::Status;
pub use self::vision::HangDetector;
use self::vision::Vision;
use crate::clock::Now;
use crate::command::{CommandError, Outcome};
use crate::error::{Error, WorkerFault};
use crate::setup::Setup;
use crate::state::coverage_record::CoverageRecord;
use crate::state::views::Views;

const TICK: Duration = Duration::from_millis(250);
/// How long a stop waits for a change that is being saved, so that its reply can be true.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Control {
    cx: Context,
    vision: Vision,
    configuration: Configuration,
    status: Status,
    period_ticker: PeriodTicker,
    last_tick: Duration,
}

impl Control {
    /// The caller has started a worker for `setup`. If that is the last good one, `file_error` says why.
    pub fn new(
        now: Now,
        setup: Setup,
        file_error: Option<&Error>,
        earlier_coverage: CoverageRecord,
        views: Views,
    ) -> Self {
        let mut cx = Context::new(now);
        let mut vision = Vision::new(earlier_coverage, views);
        vision.arrange_cameras(&mut cx, &setup);
        vision.send_cameras(&mut cx);
        let mut period_ticker = PeriodTicker::default();
        period_ticker.tick(&mut cx, &setup.config, &vision.cameras, false);
        vision.review_inspections(&mut cx);
        let mut configuration = Configuration::new(setup);
        if let Some(error) = file_error {
            configuration.raise_last_good_alarm(&mut cx, error);
        }
        Self { cx, vision, configuration, status: Status::new(now), period_ticker, last_tick: now.at }
    }

    /// Takes the process alarms that an earlier run left raised. It must be called before any input.
    pub fn restore_alarms(&mut self, alarms: &BTreeMap<String, RaisedAlarm>) {
        self.vision.cameras.restore_alarms(&mut self.cx, alarms);
    }

    pub fn handle(&mut self, now: Now, input: Input) {
        self.cx.now = now;
        let Self { cx, vision, configuration, status, .. } = self;
        // A stream of inputs can keep the timer from its turn.
        vision.expire_inspections(cx);
        let is_frequent = matches!(input, Input::Worker(Message::Detections { .. }) | Input::Trigger(_));
        match input {
            Input::Worker(message) => self.handle_message(message),
            Input::WorkerEnded(fault) => vision.replace_worker(cx, fault),
            Input::Request(request, responder) => self.handle_request(request, responder),
            Input::Trigger(trigger) => vision.handle_trigger(cx, trigger),
            Input::UnreadableTriggers(inspections) => vision.inspections.unreadable_triggers = inspections,
            Input::Event(event) => {
                cx.record(event);
                cx.hasten_health();
            }
            Input::Alarm(alarm, message) => cx.set_alarm(alarm, message),
            Input::Power(board, power) => {
                vision.set_load_budget(cx, power.load_budget_fps);
                status.board = *board;
                status.power = *power;
            }
            Input::Link(link) => status.set_link(cx, link.map(|link| *link)),
            Input::Totals(totals, periods) => {
                status.periods = periods;
                vision.totals = totals.clone();
                status.totals = Some(totals);
                status.publish_counts(cx, &vision.cameras);
            }
            Input::SnapshotSaved(result) => vision.pictures.handle_saved(cx, result),
            Input::SnapshotDropped => vision.pictures.count_dropped_snapshot(),
            Input::SampleSaved(result) => vision.collector.handle_saved(cx, result),
            Input::SampleDropped => vision.pictures.count_dropped_sample(),
            Input::Loaded(result) => configuration.handle_loaded(cx, vision, result),
            Input::ModelFetched(result) => configuration.handle_fetched(cx, vision, result),
            Input::Saved(result) => configuration.handle_saved(cx, vision, result),
            Input::ModelsPruned => configuration.handle_pruned(cx),
            Input::FallbackFound { cause, last_good } => configuration.handle_fallback(cx, vision, cause, last_good),
            Input::Stop => cx.stop(Ok(Stop::Asked)),
        }
        self.configuration.advance(&mut self.cx, &mut self.vision);
        if !is_frequent {
            self.vision.review_inspections(&mut self.cx);
        }
        if self.cx.stop.is_some() {
            self.vision.clips.finish(&mut self.cx);
        }
    }

    /// The monotonic time at which [`Self::handle_timeout`] is next due.
    pub fn poll_timeout(&self) -> Duration {
        let deadline = self.vision.inspections.poll_timeout().unwrap_or(Duration::MAX);
        self.cx.health_due.min(self.last_tick + TICK).min(deadline)
    }

    pub fn handle_timeout(&mut self, now: Now, readings: Readings) {
        self.cx.now = now;
        let Self { cx, vision, configuration, status, period_ticker, last_tick } = self;
        vision.expire_inspections(cx);
        cx.set_alarm(Alarm::Outbox, readings.outbox.problem.clone());
        cx.set_alarm(Alarm::History, readings.history_problem.clone());
        if now.at >= *last_tick + TICK {
            vision.tick(cx, configuration.setup(), now.at - *last_tick, readings.worker);
            configuration.tick(cx, vision, status.is_connected());
            configuration.advance(cx, vision);
            if !configuration.is_provisional() {
                vision.save_coverage_if_due(cx);
            }
            period_ticker.tick(cx, &configuration.setup().config, &vision.cameras, readings.clock_synchronised);
            status.tick(cx, vision, configuration.budget_w());
            *last_tick = now.at;
        }
        vision.review_inspections(cx);
        if now.at >= cx.health_due {
            status.publish_health(cx, configuration.setup(), vision, readings);
        }
    }

    pub fn is_serving(&self) -> bool {
        self.vision.is_serving()
    }

    pub fn poll_effect(&mut self) -> Option<Effect> {
        self.cx.poll_effect()
    }

    /// Why the service is to stop now, if it is.
    pub fn poll_stop(&mut self) -> Option<Result<Stop, Error>> {
        let now = self.cx.now.at;
        let is_saving = self.configuration.is_saving();
        self.cx.stop.take_if(|(since, _)| !is_saving || now >= *since + SAVE_TIMEOUT).map(|(_, stop)| stop)
    }

    /// Gives up the parts that wait, because the service is stopping. No trigger may follow.
    pub fn finish_inspections(&mut self, now: Now) {
        self.cx.now = now;
        self.vision.finish_inspections(&mut self.cx);
    }

    /// Closes the cameras' visits and gaps. A start that came to nothing leaves its gap to the next one.
    pub fn finish_cameras(&mut self, now: Now) {
        self.cx.now = now;
        self.vision.end_shadow(&mut self.cx, "the service stopped");
        if self.vision.has_served() {
            self.vision.cameras.finish(&mut self.cx);
        }
    }

    /// Saves coverage so that a restart can report the gap.
    pub fn save_final_coverage(&mut self, now: Now) {
        self.cx.now = now;
        if self.vision.has_served() && !self.configuration.is_provisional() {
            self.vision.cameras.save_coverage(&mut self.cx, None);
        }
    }

    fn handle_message(&mut self, message: Message) {
        let Self { cx, vision, configuration, .. } = self;
        match message {
            Message::Ready(models) if configuration.setup().has_labels(&models) => {
                vision.handle_ready(cx, configuration.setup(), models);
                // A recording has yet to show that it can be played.
                if !vision.cameras.are_all_recordings() {
                    configuration.save_as_last_good(cx, vision);
                }
            }
            Message::Ready(models) => configuration.fall_back(cx, vision, StartFault::MissingLabels(models)),
            Message::Staged { id, outcome } => configuration.handle_staged(cx, vision, id, outcome),
            Message::Compared { id, what } => configuration.handle_compared(cx, vision, id, what),
            Message::StartFailed { bad_input: true, message } => {
                configuration.fall_back(cx, vision, StartFault::Error(Error::Model(message)));
            }
            Message::StartFailed { message, .. } => vision.replace_worker(cx, WorkerFault::StartFailed(message)),
            Message::Detections { camera, id, at, captured_at, position, doubt, frame } => {
                if let Ok(camera) = vision.cameras.get_mut(&camera) {
                    camera.set_doubt(doubt);
                    camera.set_position(position);
                }
                vision.handle_frame(cx, &camera, id, at, captured_at, frame);
                if vision.frames() == 1 && vision.cameras.are_all_recordings() {
                    configuration.save_as_last_good(cx, vision);
                }
            }
            Message::Camera { at, health } => {
                vision.handle_camera_health(cx, at, health);
                cx.hasten_health();
                if vision.frames() == 0
                    && !configuration.setup().is_last_good()
                    && let Some(error) = vision.cameras.unplayable_recordings(cx.now)
                {
                    configuration.fall_back(cx, vision, StartFault::Error(error));
                }
            }
            Message::View { camera, view } => vision.handle_view(cx, camera, view),
            Message::Flawed { id, flaw } => vision.inspections.handle_flaw(id, flaw),
            Message::Stale(id) => vision.inspections.handle_stale(id),
            Message::Heartbeat(heartbeat) => vision.handle_heartbeat(cx, heartbeat),
            Message::Picture { id, picture } => vision.pictures.handle_picture(cx, &vision.cameras, id, picture),
            Message::Clip { camera, outcome } => vision.clips.handle_saved(cx, camera, outcome),
            Message::EngineFailed { message } => vision.replace_worker(cx, WorkerFault::EngineFailed(message)),
            Message::Crashed { thread } => vision.replace_worker(cx, WorkerFault::Crashed(thread)),
        }
    }

    fn handle_request(&mut self, request: ControlRequest, responder: Responder) {
        let Self { cx, vision, configuration, .. } = self;
        let result = match request {
            ControlRequest::Change(change) => return configuration.handle_change(cx, vision, change, responder),
            ControlRequest::Preview { camera, max_side } => return vision.preview(cx, camera, max_side, responder),
            ControlRequest::MarkWrong { camera, snapshot } => {
                return vision.mark_wrong(cx, &camera, snapshot, responder);
            }
            ControlRequest::StopShadow => vision.stop_shadow(cx),
            ControlRequest::SetRate { camera, fps } => {
                let result = vision.cameras.get_mut(&camera).and_then(|camera| camera.set_rate(fps));
                vision.send_cameras(cx);
                result.map(|()| Outcome::done("the rate is set"))
            }
            ControlRequest::SetPaused { camera, paused } => {
                let result = vision.cameras.set_paused(camera.as_deref(), paused);
                vision.send_cameras(cx);
                result.map(|()| Outcome::done(if paused { "paused" } else { "resumed" }))
            }
            ControlRequest::SetLineRunning { camera, running } => {
                let result = vision.cameras.set_line_running(cx, camera.as_deref(), running);
                result.map(|()| Outcome::done(if running { "the line is meant to run" } else { "the stop is planned" }))
            }
            ControlRequest::ResetCounter { camera, rule } => match self.reset_event(camera, rule) {
                Ok(event) => {
                    let outcome = Outcome::done("the totals are zero");
                    return self.cx.emit(Effect::RecordAndReply { event, responder, outcome });
                }
                Err(error) => Err(error),
            },
            ControlRequest::SetBudget(budget_w) => {
                configuration.budget_override = budget_w;
                let budget = configuration.budget_w().map_or("lifted".into(), |watts| format!("{watts} W"));
                Ok(Outcome::Done(format!("the budget is {budget}, unless the watchdog's own is lower")))
            }
            ControlRequest::Reload => {
                configuration.handle_reload(cx, vision);
                Ok(Outcome::done("the file is being read"))
            }
            ControlRequest::Restart => {
                cx.stop(Ok(Stop::Restart("a command asked for it".into())));
                Ok(Outcome::done("restarting"))
            }
        };
        self.cx.reply(responder, result);
    }

    fn reset_event(&self, camera: String, rule: Option<String>) -> Result<NewEvent, CommandError> {
        let found = self.vision.cameras.get(&camera)?;
        if let Some(unknown) = rule.as_ref().filter(|rule| !found.has_rule(rule)) {
            return Err(CommandError::NoSuchRule(unknown.clone()));
        }
        Ok(NewEvent { camera: Some(camera), rule, ..self.cx.now.event(EventKind::CounterReset) })
    }
}
