//! The configuration in use, and every way in which it is replaced.
//!
//! A new one is loaded beside the running one, which goes on untouched until every check has passed (`load`). One that
//! came by command or from the page is then tried, and saved or undone (`change`). If the running one turns out not
//! to work, the last good one takes its place (below).

mod change;
mod judging;
mod load;
mod rule_names;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::event::EventKind;
use tracing::Level;

use self::change::{Change, Phase};
use self::load::{Load, Purpose};
use super::context::Context;
use super::effect::{Effect, StartFault};
use super::input::{ChangeRequest, Responder};
use super::vision::Vision;
use crate::command::CommandError;
use crate::error::{Error, WorkerFault};
use crate::setup::{ConfigSource, Origin, Setup};

/// What made the service fall back may pass by itself, as when a driver or a disk comes late.
const RETRY_INTERVAL: Duration = Duration::from_secs(300);

pub struct Configuration {
    /// A power budget set by command. It lasts until the service restarts or the configured budget changes.
    pub budget_override: Option<f64>,
    setup: Setup,
    load: Option<Load>,
    change: Option<Change>,
    /// Changes that wait for the load or the change before them.
    waiting: VecDeque<(ChangeRequest, Responder)>,
    /// The file is to be read once the present change has been saved or undone.
    is_reload_waiting: bool,
    retry_due: Duration,
}

impl Configuration {
    pub fn new(setup: Setup) -> Self {
        Self {
            budget_override: None,
            setup,
            load: None,
            change: None,
            waiting: VecDeque::new(),
            is_reload_waiting: false,
            retry_due: Duration::ZERO,
        }
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    pub fn budget_w(&self) -> Option<f64> {
        self.budget_override.or(self.setup.config.power.budget_w)
    }

    /// Reads the file again. That comes before a change that is still being loaded.
    pub fn handle_reload(&mut self, cx: &mut Context, vision: &mut Vision) {
        match self.phase() {
            // The load would read the records as they were, and then undo what is being saved.
            Some(Phase::Saving(_) | Phase::Undoing(_)) => {
                self.is_reload_waiting = true;
                return;
            }
            Some(Phase::Loading) => self.end_change(cx, Err(CommandError::Superseded)),
            _ => {}
        }
        self.begin_load(cx, vision, Purpose::Reload, ConfigSource::File);
    }

    /// Starts whatever has been waiting for something that has now ended.
    pub fn advance(&mut self, cx: &mut Context, vision: &mut Vision) {
        self.check_staging(cx, vision);
        if cx.stop.is_some() {
            return;
        }
        if std::mem::take(&mut self.is_reload_waiting) {
            self.handle_reload(cx, vision);
        }
        for (request, responder) in std::mem::take(&mut self.waiting) {
            self.handle_change(cx, vision, request, responder);
        }
    }

    pub fn tick(&mut self, cx: &mut Context, vision: &mut Vision, is_connected: bool) {
        // The load may yet replace what is on trial, and the reply must say what runs in the end.
        if self.load.is_some() {
            return;
        }
        self.observe_trial(cx, vision, is_connected);
        if self.setup.is_last_good() && self.change.is_none() && cx.now.at >= self.retry_due {
            self.begin_load(cx, vision, Purpose::Retry, ConfigSource::File);
        }
    }

    /// Makes the configuration in use a revision and the one to fall back on, if a restart would use it too.
    pub fn save_as_last_good(&mut self, cx: &mut Context, vision: &Vision) {
        if self.setup.is_lasting() {
            self.commit_revisions(cx);
        }
        if let Some(models) = vision.serving_models().filter(|_| self.setup.origin == Origin::Saved) {
            cx.emit(Effect::SaveLastGood(Box::new(self.setup.clone()), models.clone()));
        }
    }

    /// The worker cannot run the configuration in use.
    pub fn fall_back(&mut self, cx: &mut Context, vision: &mut Vision, fault: StartFault) {
        vision.hold_worker(cx);
        cx.emit(Effect::FindFallback { fault, running: Box::new(self.setup.clone()) });
    }

    pub fn handle_fallback(
        &mut self,
        cx: &mut Context,
        vision: &mut Vision,
        cause: Error,
        last_good: Option<Box<Setup>>,
    ) {
        // A load that ended meanwhile has given the worker another configuration.
        if !vision.supervisor.is_held() {
            return;
        }
        // Only a service that has never worked gives up.
        let has_worked = vision.has_served() && !matches!(cause, Error::UnplayableRecordings(_));
        match last_good {
            Some(mut last_good) => {
                // The store and the topics are open already.
                Arc::make_mut(&mut last_good.config).node = self.setup.config.node.clone();
                self.cancel_load(cx, vision);
                self.adopt(cx, vision, *last_good);
                self.raise_last_good_alarm(cx, &cause);
                self.interrupt_change(cx);
                vision.start_worker(cx, &self.setup);
            }
            None if has_worked || self.setup.is_last_good() => {
                vision.replace_worker(cx, WorkerFault::StartFailed(cause.brief()));
            }
            None => cx.stop(Err(cause)),
        }
    }

    pub fn raise_last_good_alarm(&mut self, cx: &mut Context, cause: &Error) {
        self.retry_due = cx.now.at + RETRY_INTERVAL;
        cx.log(Level::ERROR, format!("using the last good configuration and model, because of this: {cause}"));
        cx.set_alarm(Alarm::Configuration, Some(format!("the last good configuration is in use: {}", cause.brief())));
    }

    fn commit_revisions(&mut self, cx: &mut Context) {
        // The first is no change.
        for revision in self.setup.revisions.commit().into_iter().filter(|new| new.revision > 1) {
            cx.record_kind(EventKind::ConfigChanged(revision));
            cx.hasten_health();
        }
        cx.emit(Effect::PublishSetup(Box::new(self.setup.clone())));
        cx.emit(Effect::SaveRecords(Box::new(self.setup.clone())));
    }

    /// Puts a configuration in use, and gives the one before. The caller tells the worker.
    fn adopt(&mut self, cx: &mut Context, vision: &mut Vision, setup: Setup) -> Setup {
        if setup.config.power.budget_w != self.setup.config.power.budget_w {
            self.budget_override = None;
        }
        cx.emit(Effect::PublishConfig(setup.config.clone()));
        cx.emit(Effect::PublishSetup(Box::new(setup.clone())));
        rule_names::prepare(cx, vision, &self.setup, &setup);
        vision.arrange_cameras(cx, &setup);
        cx.hasten_health();
        std::mem::replace(&mut self.setup, setup)
    }
}
