//! Loads a configuration beside the running one, and puts it in use if every check passes. There is one at a time.

use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::event::EventKind;
use linewatch_worker::protocol::{Compared, LoadedModels, Staging};
use tracing::Level;

use super::judging::{Judging, without_evidence};
use super::{Configuration, RETRY_INTERVAL};
use crate::control::context::{Context, Stop};
use crate::control::effect::{Effect, LoadJob};
use crate::control::input::{ModelSwap, Prepared, ShadowTerms};
use crate::control::vision::{Comparer, Vision};
use crate::error::{ComparisonError, Error, StagingError};
use crate::setup::{ConfigSource, Setup};

const NOTHING_TO_COMPARE: &str = "it serves already, or no camera uses its table";
const NEEDS_NEW_WORKER: &str = "no vision worker that serves can run it beside the old one";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Somebody asked for the file to be read.
    Reload,
    /// The last good configuration is in use, and the file may work by now.
    Retry,
    /// The present change, or its undoing.
    Change,
}

/// What is done with new models once they have been loaded.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scrutiny {
    None,
    /// They take over if their results are like those of the old ones.
    Judge,
    /// They only run beside the old ones.
    Shadow(ShadowTerms),
}

pub struct Load {
    pub purpose: Purpose,
    /// Present once the checks have passed, while the serving worker loads the new models.
    staged: Option<Staged>,
}

struct Staged {
    id: u64,
    setup: Setup,
    /// What the subprocess loaded. The serving worker must come to the very same.
    validated: LoadedModels,
    began: Duration,
    timeout: Duration,
    /// Present once the serving worker has them, while it runs them beside its own.
    judging: Option<Judging>,
}

/// How the new configuration's models take over.
enum Takeover {
    Unchanged,
    Swap(LoadedModels),
    NewWorker(LoadedModels),
}

impl Configuration {
    /// Whether a configuration that somebody asked for is being loaded.
    pub(super) fn is_loading(&self) -> bool {
        self.load.as_ref().is_some_and(|load| load.purpose != Purpose::Retry)
    }

    pub(super) fn begin_load(&mut self, cx: &mut Context, vision: &mut Vision, purpose: Purpose, source: ConfigSource) {
        self.cancel_load(cx, vision);
        self.retry_due = cx.now.at + RETRY_INTERVAL;
        self.load = Some(Load { purpose, staged: None });
        let job = LoadJob { source, running: self.setup.clone(), serving: vision.serving_models().cloned() };
        cx.emit(Effect::Load(Box::new(job)));
    }

    pub(super) fn cancel_load(&mut self, cx: &mut Context, vision: &mut Vision) {
        match self.load.take() {
            // This frees the memory of the models that were staged in vain.
            Some(Load { staged: Some(_), .. }) => drop(vision.supervisor.stage(cx, Staging::default())),
            Some(_) => cx.emit(Effect::CancelLoad),
            None => {}
        }
    }

    pub fn handle_loaded(&mut self, cx: &mut Context, vision: &mut Vision, result: Result<Box<Prepared>, Error>) {
        let Prepared { setup, swap } = match result {
            Ok(prepared) => *prepared,
            Err(error) => return self.fail_load(cx, vision, error),
        };
        // Only the file gets this far with such a change.
        if setup.config.node != self.setup.config.node {
            self.load = None;
            cx.record_kind(EventKind::ConfigApplied);
            return cx.stop(Ok(Stop::Restart("the [node] table changed".into())));
        }
        let Some(Load { purpose, .. }) = self.load else { return };
        if let Err(error) = self.check_without_staging(cx, vision, purpose, &setup, &swap) {
            return self.fail_load(cx, vision, error.into());
        }
        match swap {
            ModelSwap::Unchanged => self.finish_load(cx, vision, setup, Takeover::Unchanged),
            ModelSwap::NewWorker(models) => self.finish_load(cx, vision, setup, Takeover::NewWorker(models)),
            ModelSwap::Validated { models, staging, timeout } => {
                match vision.supervisor.stage(cx, staging).zip(self.load.as_mut()) {
                    Some((id, load)) => {
                        load.staged =
                            Some(Staged { id, setup, validated: models, began: cx.now.at, timeout, judging: None });
                    }
                    None => self.fail_load(cx, vision, StagingError::WorkerEnded.into()),
                }
            }
        }
    }

    /// Tries the scores and rules, and deals with models that should run beside the old ones and will not.
    fn check_without_staging(
        &mut self,
        cx: &Context,
        vision: &Vision,
        purpose: Purpose,
        setup: &Setup,
        swap: &ModelSwap,
    ) -> Result<(), ComparisonError> {
        if self.scrutiny(purpose) == Scrutiny::Judge {
            let models = match swap {
                ModelSwap::Unchanged => None,
                ModelSwap::NewWorker(models) | ModelSwap::Validated { models, .. } => Some(models),
            };
            vision.check_scores(&self.setup.config, &setup.config, models)?;
            vision.check_rules(setup, models)?.into_iter().for_each(|warning| self.add_note(warning));
        }
        match (self.scrutiny(purpose), swap) {
            (Scrutiny::Shadow(_), ModelSwap::Unchanged) => Err(ComparisonError::NoShadow(NOTHING_TO_COMPARE)),
            (Scrutiny::Shadow(_), ModelSwap::NewWorker(_)) => Err(ComparisonError::NoShadow(NEEDS_NEW_WORKER)),
            (Scrutiny::Judge, ModelSwap::NewWorker(models)) => {
                if let Some(comparer) = Comparer::new(cx, vision, &self.setup, setup, models) {
                    self.add_note(without_evidence(vision, &comparer.comparison, NEEDS_NEW_WORKER)?);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    pub fn handle_staged(
        &mut self,
        cx: &mut Context,
        vision: &mut Vision,
        id: u64,
        outcome: Result<LoadedModels, String>,
    ) {
        let Some(Load { purpose, staged: Some(staged) }) = &self.load else { return };
        if staged.id != id || staged.judging.is_some() {
            return;
        }
        let checked = outcome.map_err(StagingError::Refused).and_then(|loaded| {
            match loaded.into_iter().find(|(name, model)| staged.validated.get(name) != Some(model)) {
                Some((_, other)) => Err(other.fallback.map_or(StagingError::FileChanged, StagingError::Refused)),
                None => Ok(()),
            }
        });
        if let Err(error) = checked {
            return self.fail_load(cx, vision, error.into());
        }
        match (self.scrutiny(*purpose), Comparer::new(cx, vision, &self.setup, &staged.setup, &staged.validated)) {
            (Scrutiny::Judge, Some(comparer)) => {
                if let Some(staged) = self.staged_mut() {
                    staged.judging = Some(Judging::begin(cx, vision, comparer, id));
                }
            }
            (Scrutiny::Shadow(terms), Some(comparer)) => {
                self.load = None;
                let outcome = vision.begin_shadow(cx, comparer, id, terms);
                self.end_change(cx, Ok(outcome));
            }
            (Scrutiny::Shadow(_), None) => {
                self.fail_load(cx, vision, ComparisonError::NoShadow(NOTHING_TO_COMPARE).into());
            }
            _ => self.swap(cx, vision),
        }
    }

    pub fn handle_compared(&mut self, cx: &mut Context, vision: &mut Vision, id: u64, what: Compared) {
        match self.staged_mut().filter(|staged| staged.id == id).and_then(|staged| staged.judging.as_mut()) {
            Some(judging) => judging.handle(cx, vision, what),
            None => vision.handle_shadow_result(cx, id, what),
        }
    }

    fn staged_mut(&mut self) -> Option<&mut Staged> {
        self.load.as_mut()?.staged.as_mut()
    }

    fn swap(&mut self, cx: &mut Context, vision: &mut Vision) {
        if let Some(Staged { setup, validated, .. }) = self.load.as_mut().and_then(|load| load.staged.take()) {
            self.finish_load(cx, vision, setup, Takeover::Swap(validated));
        }
    }

    /// Gives up a load whose models the serving worker will not deliver, and ends one whose models are judged.
    pub(super) fn check_staging(&mut self, cx: &mut Context, vision: &mut Vision) {
        let Some(staged) = self.staged_mut() else { return };
        let timeout = staged.timeout;
        if !vision.supervisor.is_staging(staged.id) {
            self.fail_load(cx, vision, StagingError::WorkerEnded.into());
        } else if let Some(judging) = staged.judging.take_if(|judging| judging.is_over(cx.now.at, vision)) {
            match judging.finish(cx, vision) {
                Ok(comparison) => {
                    self.add_note(comparison);
                    self.swap(cx, vision);
                }
                Err(error) => self.fail_load(cx, vision, error.into()),
            }
        } else if staged.judging.is_none() && cx.now.at > staged.began + timeout {
            self.fail_load(cx, vision, StagingError::TimedOut(timeout).into());
        }
    }

    fn finish_load(&mut self, cx: &mut Context, vision: &mut Vision, setup: Setup, takeover: Takeover) {
        let Some(Load { purpose, .. }) = self.load.take() else { return };
        let cameras_before = vision.cameras.health(cx.now);
        let previous = self.adopt(cx, vision, setup);
        match takeover {
            Takeover::Unchanged if vision.supervisor.is_held() => vision.start_worker(cx, &self.setup),
            Takeover::Unchanged => vision.send_cameras(cx),
            Takeover::Swap(models) => vision.swap_models(cx, &self.setup, models),
            Takeover::NewWorker(models) => vision.promote_worker(cx, &self.setup, models),
        }
        self.save_as_last_good(cx, vision);
        cx.log(Level::INFO, "the new configuration is in force");
        if purpose == Purpose::Change {
            return self.handle_change_in_use(cx, previous, &cameras_before);
        }
        cx.set_alarm(Alarm::Configuration, None);
        cx.record_kind(EventKind::ConfigApplied);
        self.interrupt_change(cx);
    }

    fn fail_load(&mut self, cx: &mut Context, vision: &mut Vision, error: Error) {
        let Some(Load { purpose, .. }) = self.load else { return };
        self.cancel_load(cx, vision);
        // The alarm already says why the file cannot be used.
        if purpose == Purpose::Retry {
            return;
        }
        if !error.is_invalid_request() {
            cx.log(Level::ERROR, format!("the new configuration is refused, and nothing has changed: {error}"));
            cx.record_kind(EventKind::ConfigRejected { reason: error.brief() });
        }
        let file_error = match &error {
            Error::BrokenFile(cause) => Some(&**cause),
            _ => (purpose == Purpose::Reload).then_some(&error),
        };
        if let Some(cause) = file_error {
            cx.set_alarm(Alarm::Configuration, Some(format!("the file is not in force: {}", cause.brief())));
        }
        if purpose == Purpose::Change {
            self.handle_change_refused(cx, error);
        }
    }
}
