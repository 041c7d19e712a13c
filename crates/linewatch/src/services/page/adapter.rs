//! What the page asks of the agent.

use std::path::PathBuf;
use std::sync::Arc;

use linewatch_agent::{CameraCounts, Command, Handle, Outcome, Sender};
use linewatch_core::command::{Command as Operator, RuleChange, SavedIn};
use linewatch_core::config::Config;
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::history::HistoryReader;
use linewatch_core::revision::Route;
use linewatch_core::track::SceneFrame;
use linewatch_core::update::{Journal, JournalEntry};
use linewatch_web::{Appliance, AsyncResult, Lesson, PageRequest, PictureStep, Preview, Upload};
use serde_json::{Value, json};
use tokio::sync::{broadcast, watch};
use tokio::task::spawn_blocking;

use super::doctor::Doctor;
use super::teaching::Teaching;
use super::uploads;
use crate::local_cameras;
use crate::services::plc::Signals;

pub struct Adapter {
    pub handle: Handle,
    pub root: PathBuf,
    pub signals: Signals,
    pub doctor: Arc<Doctor>,
    pub teaching: Teaching,
}

impl Adapter {
    /// `pick` takes what the page wants from the outcome.
    fn execute<T: 'static>(&self, command: Command, pick: fn(Outcome) -> Option<T>) -> AsyncResult<T> {
        let handle = self.handle.clone();
        Box::pin(async move {
            let outcome = handle.execute(command).await.map_err(|error| error.to_string())?;
            pick(outcome).ok_or_else(|| "the agent gave the wrong kind of answer".into())
        })
    }
}

impl Appliance for Adapter {
    fn config(&self) -> Arc<Config> {
        self.handle.config().borrow().clone()
    }

    fn health(&self) -> watch::Receiver<Arc<Health>> {
        self.handle.health()
    }

    fn counts(&self) -> Arc<CameraCounts> {
        self.handle.counts().borrow().clone()
    }

    fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.handle.events()
    }

    fn history(&self) -> Option<Arc<dyn HistoryReader>> {
        Some(self.handle.history())
    }

    fn update(&self) -> AsyncResult<Option<JournalEntry>> {
        let root = self.root.clone();
        let latest = spawn_blocking(move || Journal::read(&root).entries.pop());
        Box::pin(async { latest.await.map_err(|error| error.to_string()) })
    }

    fn snapshot_dir(&self) -> PathBuf {
        self.handle.snapshot_dir()
    }

    fn picture(&self, camera: &str, max_side: u32) -> AsyncResult<(Vec<u8>, Arc<SceneFrame>)> {
        let preview = self.preview(camera, max_side);
        Box::pin(async { preview.await.map(|preview| (preview.jpeg, preview.frame)) })
    }

    fn preview(&self, camera: &str, max_side: u32) -> AsyncResult<Preview> {
        self.execute(Command::Preview { camera: camera.into(), max_side }, |outcome| match outcome {
            Outcome::Preview(it) => {
                Some(Preview { jpeg: it.jpeg, frame: it.frame, weak_detections: it.weak_detections })
            }
            _ => None,
        })
    }

    fn revision(&self) -> Option<u64> {
        self.handle.revisions().last().map(|stored| stored.summary.revision)
    }

    fn run_command(&self, PageRequest { id, dry_run, command }: PageRequest) -> AsyncResult<(String, Option<Value>)> {
        let handle = self.handle.clone();
        Box::pin(async move {
            // The server's own memory of an id ends with a restart, and a revision's does not.
            let made = handle.revisions().into_iter().find(|stored| {
                let author = &stored.summary.author;
                author.route == Route::Page && author.request.as_ref() == Some(&id)
            });
            let sender = Sender { route: Route::Page, request: Some(id), is_dry_run: dry_run || made.is_some() };
            if let Some(stored) = made {
                let revision = stored.summary.revision;
                // A revision does not keep its command's text. One that would still change something is not in force.
                let is_the_same = stored.summary.author.command == Some(command.name())
                    && match handle.execute_from(&sender, command).await {
                        Ok(Outcome::Report { data, .. }) => data["changes"] == json!([]),
                        _ => true,
                    };
                if !is_the_same {
                    return Err(format!("the command that made revision {revision} has this id"));
                }
                return Ok((format!("saved earlier, as revision {revision}"), Some(json!(stored.summary))));
            }
            match handle.execute_from(&sender, command).await.map_err(|error| error.to_string())? {
                Outcome::Done(text) => Ok((text, None)),
                Outcome::Report { text, data } => Ok((text, Some(data))),
                _ => Err("that command gives a file: fetch it by its own route".to_owned()),
            }
        })
    }

    fn settings(&self) -> AsyncResult<Value> {
        let revisions = self.handle.revisions();
        let labels = self.handle.labels();
        let state_dir = self.handle.state_dir();
        let root = self.root.clone();
        let read = spawn_blocking(move || {
            let attached =
                local_cameras::list(&root).into_iter().map(|(source, name)| json!({"source": source, "name": name}));
            let files: Vec<_> = uploads::list(&state_dir).iter().map(|path| path.display().to_string()).collect();
            let listed = revisions.iter().rev().map(|stored| json!({"time": stored.time, "summary": stored.summary}));
            json!({
                "revision": revisions.last().map(|stored| stored.summary.revision),
                "tables": revisions.last().map(|stored| stored.settings()),
                "revisions": listed.collect::<Vec<_>>(),
                "labels": *labels,
                "model_files": files,
                "local_cameras": attached.collect::<Vec<_>>(),
            })
        });
        Box::pin(async { read.await.map_err(|error| error.to_string()) })
    }

    fn support_archive(&self) -> AsyncResult<Vec<u8>> {
        self.execute(Command::Operator(Operator::SupportBundle), |outcome| match outcome {
            Outcome::SupportArchive(tar) => Some(tar),
            _ => None,
        })
    }

    fn plc_signals(&self) -> AsyncResult<Value> {
        let signals = self.signals.clone();
        let config = self.config();
        Box::pin(async move { signals.read(&config).await })
    }

    fn findings(&self) -> AsyncResult<Value> {
        let doctor = self.doctor.clone();
        let state_dir = self.handle.state_dir();
        Box::pin(async move { doctor.findings(&state_dir).await })
    }

    fn store_model(&self, upload: Upload) -> AsyncResult<PathBuf> {
        let config = self.handle.config();
        let stored = spawn_blocking(move || uploads::receive(&config, upload));
        Box::pin(async { stored.await.unwrap_or_else(|error| Err(error.to_string())) })
    }

    fn teach(&self, lesson: Option<Lesson>) -> Result<(), String> {
        self.teaching.set(&self.handle, lesson)
    }

    fn step_lesson(&self, step: PictureStep) -> AsyncResult<()> {
        self.teaching.step_by_hand(step)
    }

    fn teaching(&self) -> Value {
        self.teaching.status()
    }

    fn count_missed_events(&self, events: u64) {
        self.handle.count_dropped(|dropped| dropped.page_events += events);
    }

    fn count_evicted_connection(&self) {
        self.handle.count_dropped(|dropped| dropped.connections += 1);
    }

    fn mark_wrong(&self, camera: String, snapshot: Option<String>) -> AsyncResult<()> {
        self.execute(Command::Operator(Operator::MarkWrong { camera, snapshot }), |_| Some(()))
    }

    fn change_rule(&self, change: RuleChange) -> AsyncResult<SavedIn> {
        self.execute(Command::ChangeRule(change), |outcome| match outcome {
            Outcome::Saved(saved_in) => Some(saved_in),
            _ => None,
        })
    }
}
