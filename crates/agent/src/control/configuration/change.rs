//! A change that came by command or from the page, from the request to its one reply. There is one at a time.
//!
//! ```text
//! Fetching ──► Loading ──► OnTrial ──► Saving ──► Pruning ──► reply
//! (a model)                   │          │           ▲        (only a model is pruned after)
//!                             └──────────┴──► Undoing┘
//! ```
//!
//! While it is `Loading`, a new model is also judged by its results. One that is to be a shadow goes no further.
//! A changed rule has no trial, nor has an edit on the page that the vision worker does not notice.
//! Nothing is written before `Saving`, so a crash or a power cut undoes a change too.

use std::io;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::CameraHealth;
use linewatch_core::command::SavedIn;
use linewatch_core::event::EventKind;
use linewatch_core::revision::Route;
use linewatch_core::trial::{Evidence, Trial};

use super::load::{Purpose, Scrutiny};
use super::{Configuration, rule_names};
use crate::command::{CommandError, ModelOffer, Outcome};
use crate::control::context::{Context, Stop};
use crate::control::effect::Effect;
use crate::control::input::{ChangeRequest, Responder, ShadowTerms};
use crate::control::vision::Vision;
use crate::error::Error;
use crate::setup::{ConfigSource, ModelChange, Setup};

const DEFAULT_TRIAL_TIMEOUT: Duration = Duration::from_secs(60);
/// More than all the page's viewers can have under way.
const MAX_WAITING: usize = 64;

pub struct Change {
    kind: Kind,
    phase: Phase,
    responder: Responder,
    /// What its reply adds, such as how its model compared with the one before.
    notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Config { timeout: Duration, force: bool },
    Model { force: bool },
    Shadow(ShadowTerms),
    ModelRollback,
    Rule,
}

pub enum Phase {
    Fetching,
    Loading,
    OnTrial(Trial<Duration>, Previous),
    /// There is nothing to return to if another configuration has taken over meanwhile.
    Saving(Option<Previous>),
    Undoing(Undo),
    Pruning(Result<Outcome, CommandError>),
}

/// What undoing a change returns to.
pub struct Previous {
    setup: Box<Setup>,
    alarm: Option<String>,
}

pub struct Undo {
    cause: String,
    /// The `configuration` alarm from before the change.
    alarm: Option<String>,
}

impl Kind {
    fn is_of_a_model(self) -> bool {
        matches!(self, Self::Model { .. } | Self::Shadow(_) | Self::ModelRollback)
    }

    fn noun(self) -> &'static str {
        if self.is_of_a_model() { "model" } else { "configuration" }
    }

    fn trial_timeout(self) -> Option<Duration> {
        match self {
            Self::Config { timeout, .. } => Some(timeout),
            Self::Model { .. } | Self::ModelRollback => Some(DEFAULT_TRIAL_TIMEOUT),
            Self::Rule | Self::Shadow(_) => None,
        }
    }

    fn outcome(self, saved_in: SavedIn, is_from_the_page: bool) -> Outcome {
        match self {
            Self::Config { .. } if is_from_the_page => Outcome::done(match saved_in {
                SavedIn::File => "saved in the configuration file",
                SavedIn::State => "saved in the state folder, not in the configuration file, whose later edits keep it",
            }),
            Self::Config { .. } => Outcome::done("the configuration is in force and saved"),
            Self::Model { .. } | Self::Shadow(_) => Outcome::done("the model is serving and saved"),
            Self::ModelRollback => Outcome::done("the earlier model is serving again"),
            Self::Rule => Outcome::Saved(saved_in),
        }
    }
}

impl Configuration {
    pub(super) fn phase(&self) -> Option<&Phase> {
        self.change.as_ref().map(|change| &change.phase)
    }

    /// Whether a restart would undo what runs now. It may lack a rule, so its time is not saved as covered.
    pub fn is_provisional(&self) -> bool {
        matches!(self.phase(), Some(Phase::OnTrial(..) | Phase::Saving(_) | Phase::Undoing(_)))
    }

    /// Whether the reply to a change depends on the disk's answer.
    pub fn is_saving(&self) -> bool {
        matches!(self.phase(), Some(Phase::Saving(_) | Phase::Pruning(_)))
    }

    pub fn handle_change(
        &mut self,
        cx: &mut Context,
        vision: &mut Vision,
        request: ChangeRequest,
        responder: Responder,
    ) {
        if self.change.as_ref().is_some_and(|change| change.kind != Kind::Rule) {
            return cx.reply(responder, Err(CommandError::OnTrial));
        }
        if self.change.is_some() || self.is_loading() {
            match request {
                // The sender chose the model for the configuration that is being replaced.
                ChangeRequest::Model(_) | ChangeRequest::Shadow(..) | ChangeRequest::ModelRollback(..) => {
                    cx.reply(responder, Err(CommandError::Loading))
                }
                _ if self.waiting.len() == MAX_WAITING => cx.reply(responder, Err(CommandError::Busy)),
                _ => self.waiting.push_back((request, responder)),
            }
            return;
        }
        // A node that has been offline gets its model as it starts, and needs the old one to judge that by.
        let needs_old_model =
            matches!(&request, ChangeRequest::Model(ModelOffer { force: false, .. }) | ChangeRequest::Shadow(..));
        if needs_old_model && vision.is_starting(cx.now.at) && self.waiting.len() < MAX_WAITING {
            return self.waiting.push_back((request, responder));
        }
        let (kind, source) = match request {
            ChangeRequest::Model(offer) => return self.fetch(cx, Kind::Model { force: offer.force }, offer, responder),
            ChangeRequest::Shadow(offer, terms) => return self.fetch(cx, Kind::Shadow(terms), offer, responder),
            ChangeRequest::Config { edit, timeout, force } => {
                (Kind::Config { timeout: timeout.unwrap_or(DEFAULT_TRIAL_TIMEOUT), force }, ConfigSource::Sent(edit))
            }
            ChangeRequest::ModelRollback(model, sha256) => {
                let serving = vision.serving_models().and_then(|models| models.get(&model));
                if serving.zip(sha256.as_ref()).is_some_and(|(serving, wanted)| serving.digest.starts_with(wanted)) {
                    return cx.reply(responder, Ok(Outcome::done("that model is serving already")));
                }
                (Kind::ModelRollback, ConfigSource::Model(ModelChange::RollBack { model, sha256 }))
            }
            ChangeRequest::Rule(change) => (Kind::Rule, ConfigSource::Rule(change)),
        };
        self.change = Some(Change { kind, phase: Phase::Loading, responder, notes: Vec::new() });
        self.begin_load(cx, vision, Purpose::Change, source);
    }

    fn fetch(&mut self, cx: &mut Context, kind: Kind, offer: ModelOffer, responder: Responder) {
        self.change = Some(Change { kind, phase: Phase::Fetching, responder, notes: Vec::new() });
        cx.emit(Effect::FetchModel(offer));
    }

    /// What is to be done with the models of a load for this purpose, before they take over or instead.
    pub(super) fn scrutiny(&self, purpose: Purpose) -> Scrutiny {
        match self.change.as_ref().filter(|_| purpose == Purpose::Change) {
            Some(Change {
                kind: Kind::Model { force: false } | Kind::Config { force: false, .. },
                phase: Phase::Loading,
                ..
            }) => Scrutiny::Judge,
            Some(Change { kind: Kind::Shadow(terms), .. }) => Scrutiny::Shadow(*terms),
            _ => Scrutiny::None,
        }
    }

    pub(super) fn add_note(&mut self, note: String) {
        if let Some(change) = &mut self.change {
            change.notes.push(note);
        }
    }

    pub fn handle_fetched(&mut self, cx: &mut Context, vision: &mut Vision, result: Result<ModelChange, Error>) {
        match result {
            Ok(_) if self.is_loading() => self.end_change(cx, Err(CommandError::Loading)),
            Ok(model) => {
                vision.end_shadow(cx, "another model was loaded");
                self.replace_phase(Phase::Loading);
                self.begin_load(cx, vision, Purpose::Change, ConfigSource::Model(model));
            }
            Err(error) => self.end_change(cx, Err(error.into())),
        }
    }

    /// The change's load has ended, and has replaced `previous`.
    pub(super) fn handle_change_in_use(&mut self, cx: &mut Context, previous: Setup, cameras_before: &[CameraHealth]) {
        let Some(Change { kind, ref phase, .. }) = self.change else { return };
        if let Phase::Undoing(undo) = phase {
            // A reload that failed during the trial has raised a newer one.
            if !cx.alarms().contains_key(&Alarm::Configuration) {
                cx.set_alarm(Alarm::Configuration, undo.alarm.clone());
            }
            cx.record_kind(EventKind::ConfigApplied);
            return self.end_undo(cx);
        }
        let alarm = cx.alarms().get(&Alarm::Configuration).cloned();
        // A change of model builds on the running text, so it says nothing of a file that was refused.
        if !kind.is_of_a_model() || previous.is_last_good() {
            cx.set_alarm(Alarm::Configuration, None);
        }
        if !kind.is_of_a_model() {
            cx.record_kind(EventKind::ConfigApplied);
        }
        let has_nothing_to_try = self.setup.is_edited_on_the_page()
            && (&previous.specs, &previous.models) == (&self.setup.specs, &self.setup.models)
            && previous.config.power == self.setup.config.power;
        let deadline = kind.trial_timeout().filter(|_| !has_nothing_to_try).map(|timeout| cx.now.at + timeout);
        let mut trial =
            deadline.map(|deadline| Trial::new(&previous.config, cameras_before, &self.setup.config, deadline));
        if self.setup.is_edited_on_the_page() {
            trial.iter_mut().for_each(Trial::end_at_refused_login);
        }
        let previous = Previous { setup: Box::new(previous), alarm };
        match trial {
            Some(trial) => drop(self.replace_phase(Phase::OnTrial(trial, previous))),
            None => self.save(cx, previous),
        }
    }

    /// The change's load has failed.
    pub(super) fn handle_change_refused(&mut self, cx: &mut Context, error: Error) {
        let Some(Change { kind, phase: Phase::Undoing(_), .. }) = self.change else {
            return self.end_change(cx, Err(error.into()));
        };
        cx.stop(Ok(Stop::Restart(format!("a {} on trial could not be undone otherwise", kind.noun()))));
        self.end_undo(cx);
    }

    pub(super) fn observe_trial(&mut self, cx: &mut Context, vision: &mut Vision, is_connected: bool) {
        let Some(Change { phase: Phase::OnTrial(trial, _), .. }) = &mut self.change else { return };
        // Whoever uses the page needs no broker, and cannot change it.
        let is_from_the_page = self.setup.revisions.health().is_some_and(|latest| latest.route == Route::Page)
            && self.setup.revisions.number() > self.setup.lasting_revisions().number();
        let evidence = Evidence {
            model_ready: vision.is_serving(),
            connected: is_connected || is_from_the_page || self.setup.config.mqtt.is_none(),
            cameras: &vision.cameras.health(cx.now),
        };
        let Some(result) = trial.observe(&evidence, cx.now.at) else { return };
        let Some(Phase::OnTrial(_, previous)) = self.replace_phase(Phase::Saving(None)) else { return };
        match result {
            Ok(()) => self.save(cx, previous),
            Err(cause) => self.undo(cx, vision, previous, cause),
        }
    }

    pub fn handle_saved(&mut self, cx: &mut Context, vision: &mut Vision, result: io::Result<SavedIn>) {
        let Some(Change { kind, phase: Phase::Saving(previous), .. }) = &mut self.change else { return };
        let kind = *kind;
        match (result.map_err(Error::Save), previous.take()) {
            (Ok(saved_in), previous) => {
                let outcome = kind.outcome(saved_in, self.setup.is_edited_on_the_page());
                if let Some(previous) = previous {
                    rule_names::move_totals(cx, vision, &previous.setup, &self.setup);
                    self.setup.mark_saved(saved_in);
                    self.save_as_last_good(cx, vision);
                }
                self.end_change(cx, Ok(outcome));
            }
            (Err(error), Some(previous)) => self.undo(cx, vision, previous, error.to_string()),
            (Err(error), None) => self.end_change(cx, Err(error.into())),
        }
    }

    pub fn handle_pruned(&mut self, cx: &mut Context) {
        if let Some(Change { phase: Phase::Pruning(result), responder, .. }) = self.change.take() {
            cx.reply(responder, result);
        }
    }

    /// A configuration other than the change's own has taken over.
    pub(super) fn interrupt_change(&mut self, cx: &mut Context) {
        match self.change.as_mut().map(|change| &mut change.phase) {
            Some(Phase::Loading | Phase::OnTrial(..)) => self.end_change(cx, Err(CommandError::Superseded)),
            Some(Phase::Saving(previous)) => *previous = None,
            Some(Phase::Undoing(_)) => self.end_undo(cx),
            Some(Phase::Fetching | Phase::Pruning(_)) | None => {}
        }
    }

    /// A change of model is answered once the files that are no longer needed have gone.
    pub(super) fn end_change(&mut self, cx: &mut Context, result: Result<Outcome, CommandError>) {
        let Some(mut change) = self.change.take() else { return };
        let result = result.map(|outcome| match outcome {
            Outcome::Done(what) => Outcome::Done([vec![what], std::mem::take(&mut change.notes)].concat().join("; ")),
            other => other,
        });
        if change.kind.is_of_a_model() {
            self.change = Some(Change { phase: Phase::Pruning(result), ..change });
            cx.emit(Effect::PruneModels);
        } else {
            cx.reply(change.responder, result);
        }
    }

    fn save(&mut self, cx: &mut Context, previous: Previous) {
        self.replace_phase(Phase::Saving(Some(previous)));
        cx.emit(Effect::Save(Box::new(self.setup.clone())));
    }

    fn undo(&mut self, cx: &mut Context, vision: &mut Vision, previous: Previous, cause: String) {
        self.replace_phase(Phase::Undoing(Undo { cause, alarm: previous.alarm }));
        self.begin_load(cx, vision, Purpose::Change, ConfigSource::Previous(previous.setup));
    }

    fn end_undo(&mut self, cx: &mut Context) {
        let Some(Change { kind, phase: Phase::Undoing(undo), .. }) = &self.change else { return };
        let error = CommandError::Undone { what: kind.noun(), cause: undo.cause.clone() };
        cx.record_kind(EventKind::ConfigRejected { reason: error.to_string() });
        self.end_change(cx, Err(error));
    }

    fn replace_phase(&mut self, phase: Phase) -> Option<Phase> {
        self.change.as_mut().map(|change| std::mem::replace(&mut change.phase, phase))
    }
}
