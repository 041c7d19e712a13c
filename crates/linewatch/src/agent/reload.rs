//! Changing the configuration while running, and falling back when one does not work.
//!
//! A change is prepared beside the running service, which goes on untouched until every check has passed.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::event::{EventKind, NewEvent};
use linewatch_engine::LoadedModels;
use linewatch_worker::protocol::Staging;
use tokio::time::Instant;

use super::camera::Camera;
use super::setup::{Origin, Setup};
use super::succession::{self, Prepared, Succession};
use super::{Agent, Change, Options, Reply};
use crate::failure::Failure;

const ALARM: &str = "configuration";
const RETRY_INTERVAL: Duration = Duration::from_secs(300);
/// The longest reason in an event. The log has all of it.
const MAX_REASON_CHARS: usize = 1500;

pub struct Reload {
    work: Pin<Box<dyn Future<Output = Result<Prepared, Failure>>>>,
    cause: Cause,
}

pub enum Cause {
    Hangup,
    Request {
        change: Change,
        reply: Reply<()>,
    },
    /// What made the service fall back may have passed by itself, as when a driver or a disk came late.
    Retry,
}

impl Cause {
    fn change(&self) -> &Change {
        if let Self::Request { change, .. } = self { change } else { &Change::File }
    }
}

/// Waits for the change in progress, or for ever.
pub async fn prepared(reload: &mut Option<Reload>) -> Result<Prepared, Failure> {
    match reload {
        Some(reload) => reload.work.as_mut().await,
        None => std::future::pending().await,
    }
}

async fn prepare(
    options: Options,
    change: Change,
    running: Setup,
    serving: Option<LoadedModels>,
) -> Result<Prepared, Failure> {
    let (for_reading, base) = (options.clone(), running.clone());
    let read = move || match change {
        Change::File => Setup::read(&for_reading),
        Change::Text(text) => Setup::on_trial(&for_reading, &text),
        Change::Model(change) => base.with_model(&for_reading, &change),
    };
    let setup = tokio::task::spawn_blocking(read).await.map_err(Failure::failed)??;
    if setup.origin != Origin::Saved && setup.config.node != running.config.node {
        return Err(Failure::bad_input("the [node] table can be changed only in the file"));
    }
    succession::prepare(&options, setup, &running, serving).await
}

fn brief(failure: &Failure) -> String {
    failure.to_string().chars().take(MAX_REASON_CHARS).collect()
}

impl Agent {
    /// Whether a change that somebody asked for is being prepared.
    pub(super) fn is_changing(&self) -> bool {
        self.reload.as_ref().is_some_and(|reload| !matches!(reload.cause, Cause::Retry))
    }

    pub(super) fn begin_reload(&mut self, cause: Cause) {
        self.retry_due = Instant::now() + RETRY_INTERVAL;
        let serving = self.vision.roster.clone().filter(|_| self.vision.is_serving());
        let work =
            Box::pin(prepare(self.handle.0.options.clone(), cause.change().clone(), self.setup.clone(), serving));
        if let Some(Reload { cause: Cause::Request { reply, .. }, .. }) = self.reload.replace(Reload { work, cause }) {
            let _ = reply.send(Err("a later configuration took its place".into()));
        }
    }

    /// Tries the file again now and then, for as long as the last good configuration stands in for it.
    pub(super) fn retry_the_file(&mut self) {
        if self.setup.is_last_resort() && self.reload.is_none() && Instant::now() >= self.retry_due {
            self.begin_reload(Cause::Retry);
        }
    }

    pub(super) async fn finish_reload(&mut self, prepared: Result<Prepared, Failure>) {
        let Some(Reload { cause, .. }) = self.reload.take() else { return };
        if let Ok(Prepared { setup, models: Succession::Scouted(staging, roster, allowed) }) = prepared {
            let work = Box::pin(succession::staged(setup, roster, allowed, self.vision.stage(staging)));
            return self.reload = Some(Reload { work, cause });
        }
        // The page tries a change, saves it and reads it back, which is one change.
        let is_read_back = matches!(cause, Cause::Request { change: Change::File, .. })
            && self.setup.origin == Origin::Trial
            && prepared.as_ref().is_ok_and(|prepared| prepared.setup.text == self.setup.text);
        // A change of model builds on the running text, so it says nothing of a file that was refused.
        let leaves_the_file = matches!(cause.change(), Change::Model(_)) && !self.setup.is_last_resort();
        let outcome = match prepared {
            Ok(prepared) => self.take_over(prepared).await,
            Err(failure) => Err(failure),
        };
        // Lets go of any models that were staged in vain.
        drop(self.vision.stage(Staging::default()));
        match &outcome {
            Ok(()) => {
                tracing::info!("the new configuration is in force");
                if !leaves_the_file {
                    self.handle.set_alarm(ALARM, None);
                }
                let is_news = !is_read_back && !matches!(cause.change(), Change::Model(_));
                self.record(is_news.then(|| NewEvent::now(EventKind::ConfigApplied)));
            }
            Err(_) if matches!(cause, Cause::Retry) => {}
            Err(failure) => {
                tracing::error!("the new configuration is refused, and nothing has changed: {failure}");
                self.record([NewEvent::now(EventKind::ConfigRejected { reason: brief(failure) })]);
                if matches!(cause.change(), Change::File) {
                    self.handle.set_alarm(ALARM, Some(format!("the file is not in force: {}", brief(failure))));
                }
            }
        }
        if let Cause::Request { reply, .. } = cause {
            let _ = reply.send(outcome.map_err(|failure| failure.to_string()));
        }
    }

    async fn take_over(&mut self, Prepared { setup, models }: Prepared) -> Result<(), Failure> {
        if setup.config.node != self.setup.config.node {
            self.restart("the [node] table changed".into());
            return Ok(());
        }
        if matches!(models, Succession::Staged(_)) && !self.vision.has_staged() {
            return Err(Failure::failed("the vision worker ended while the model was being changed"));
        }
        self.adopt(setup).await?;
        match models {
            Succession::NewWorker(worker, roster) => {
                self.lose_sight("the model was being changed");
                self.vision.close().await;
                self.install_worker(worker);
                self.note_models(roster);
            }
            Succession::Staged(roster) => {
                self.vision.swap_next();
                self.note_models(roster);
            }
            Succession::Unchanged | Succession::Scouted(..) => {}
        }
        self.send_cameras();
        self.remember_as_good();
        Ok(())
    }

    /// Answers a model that does not load, or lacks a label. Only a service that has never worked gives up.
    pub(super) async fn fall_back(&mut self, failure: Failure, may_give_up: bool) {
        let state_dir = self.setup.config.node.state_dir.clone();
        let is_last_resort = self.setup.is_last_resort();
        let last_good = (!is_last_resort).then(|| Setup::last_good(&self.handle.0.options, Some(&state_dir))).flatten();
        if let Some(mut last_good) = last_good {
            // The store and the topics are open already.
            Arc::make_mut(&mut last_good.config).node = self.setup.config.node.clone();
            if self.adopt(last_good).await.is_ok() {
                self.reload = None;
                self.raise_fallback_alarm(&failure);
                self.lose_sight("the model could not be loaded");
                return self.start_worker();
            }
        }
        if is_last_resort || !may_give_up {
            self.replace_worker(&format!("could not start: {}", brief(&failure)));
        } else {
            self.ending = Some(Err(failure));
        }
    }

    pub(super) fn raise_fallback_alarm(&mut self, failure: &Failure) {
        self.retry_due = Instant::now() + RETRY_INTERVAL;
        tracing::error!("using the last good configuration and model, because of this: {failure}");
        self.handle.set_alarm(ALARM, Some(format!("the last good configuration is in use: {}", brief(failure))));
    }

    /// Makes the configuration in force the one to fall back on, if a restart would use it too.
    pub(super) fn remember_as_good(&self) {
        let Some(roster) = self.vision.roster.clone().filter(|_| self.setup.origin == Origin::Saved) else { return };
        let (setup, handle) = (self.setup.clone(), self.handle.clone());
        self.disk.run(move || {
            let error = setup.save_as_last_good(&handle.0.options, &roster).err();
            handle.set_alarm("last_good", error.map(|error| format!("no copy to fall back on can be saved: {error}")));
        });
    }

    /// Puts a configuration in force, apart from its models. If a part will not start with it, the old one stays.
    async fn adopt(&mut self, setup: Setup) -> Result<(), Failure> {
        if let Some(services) = &mut self.services
            && let Err(failure) = services.follow(&setup.config, &self.handle).await
        {
            self.ending = services.follow(&self.setup.config, &self.handle).await.err().map(Err);
            return Err(failure);
        }
        self.handle.0.config.send_replace(setup.config.clone());
        self.handle.0.config_text.send_replace(setup.text.clone());
        self.setup = setup;
        self.arrange_cameras();
        self.reporter.hasten();
        Ok(())
    }

    /// Brings the cameras into line with the configuration. One that keeps its name keeps its state.
    pub(super) fn arrange_cameras(&mut self) {
        let mut old = std::mem::take(&mut self.cameras);
        let mut events = Vec::new();
        for (config, spec) in self.setup.config.cameras.iter().zip(&self.setup.specs) {
            let namesake = old.iter().position(|camera| camera.config.name == config.name);
            let mut camera = match namesake {
                Some(index) => old.swap_remove(index),
                None => Camera::new(config, spec, self.reporter.take_earlier_coverage(&config.name)),
            };
            if camera.config.source != config.source {
                self.vision.blame.pardon(&config.name);
            }
            events.extend(camera.configure(config, spec, self.setup.config.detector_of(config).score));
            self.cameras.push(camera);
        }
        for mut removed in old {
            self.vision.blame.pardon(&removed.config.name);
            events.extend(removed.finish());
        }
        self.record(events);
        self.publish_counts();
        self.reporter.coverage_due = Instant::now();
    }
}
