//! How the rest of the program watches the agent and asks things of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use linewatch_core::camera::CameraHealth;
use linewatch_core::config::Config;
use linewatch_core::config::camera::CameraSpec;
use linewatch_core::counts::{Counts, Totals};
use linewatch_core::event::{Event, EventKind, NewEvent};
use linewatch_core::health::Health;
use linewatch_core::track::SceneFrame;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use super::{ModelChange, Options};

/// How many requests may wait for the agent, and how far a listener may fall behind before it misses something.
const QUEUE: usize = 1024;

pub type Reply<T> = oneshot::Sender<Result<T, String>>;
pub(super) type Requests = mpsc::Receiver<Request>;
/// Each camera's counts, by its name.
pub type CameraCounts = BTreeMap<String, Counts>;

/// A JPEG, with the boxes of that very frame.
#[derive(Debug, Clone)]
pub struct Picture {
    pub jpeg: Vec<u8>,
    pub frame: Arc<SceneFrame>,
}

/// Evidence that the agent's loop is turning, sent by that loop every 250 ms.
#[derive(Debug, Clone, Default)]
pub struct Progress {
    /// Frames analysed since the service started.
    pub frames: u64,
    pub worker_ready: bool,
    pub worker_restarts: u64,
    pub cameras: Vec<CameraHealth>,
    /// What each of them is to do, in the same order.
    pub specs: Vec<CameraSpec>,
}

#[derive(Debug)]
pub(super) enum Request {
    Raise(NewEvent),
    RestartWorker(String),
    Restart(String),
    SetRate { camera: String, fps: f64, reply: Reply<()> },
    Pause { camera: Option<String>, paused: bool, reply: Reply<()> },
    ResetCounter { camera: Option<String>, rule: Option<String>, reply: Reply<()> },
    Picture { camera: String, max_side: Option<u32>, reply: Reply<Picture> },
    Configure { change: Change, reply: Reply<()> },
    KeepConfig { reply: Reply<()> },
}

/// What is to be put in force.
#[derive(Debug, Clone)]
pub(super) enum Change {
    /// The file, read again.
    File,
    /// A text in place of the file's.
    Text(String),
    Model(ModelChange),
}

/// The channels between the agent's loop and everyone else.
#[derive(Debug)]
pub(super) struct Shared {
    pub options: Options,
    pub config: watch::Sender<Arc<Config>>,
    pub config_text: watch::Sender<Arc<str>>,
    pub health: watch::Sender<Arc<Health>>,
    pub counts: watch::Sender<Arc<CameraCounts>>,
    pub totals: watch::Sender<Option<Arc<Totals>>>,
    pub progress: watch::Sender<Progress>,
    pub load_budget: watch::Sender<Option<f64>>,
    pub stop_reason: watch::Sender<Option<String>>,
    pub wants_restart: watch::Sender<bool>,
    pub frames: broadcast::Sender<Arc<SceneFrame>>,
    events: broadcast::Sender<Arc<Event>>,
    requests: mpsc::Sender<Request>,
    /// The next health message, in which each part of the program writes its own fields.
    draft: Mutex<Health>,
}

/// A way to the running agent, from any task or thread. Only the `async` calls wait.
#[derive(Debug, Clone)]
pub struct Handle(pub(super) Arc<Shared>);

impl Handle {
    pub(super) fn new(options: Options, config: Arc<Config>, text: Arc<str>) -> (Self, Requests) {
        let (requests, receiver) = mpsc::channel(QUEUE);
        let shared = Shared {
            options,
            config: watch::Sender::new(config),
            config_text: watch::Sender::new(text),
            health: Default::default(),
            counts: Default::default(),
            totals: Default::default(),
            progress: Default::default(),
            load_budget: Default::default(),
            stop_reason: Default::default(),
            wants_restart: Default::default(),
            frames: broadcast::Sender::new(QUEUE),
            events: broadcast::Sender::new(QUEUE),
            requests,
            draft: Mutex::default(),
        };
        (Self(Arc::new(shared)), receiver)
    }

    /// The configuration in force.
    pub fn config(&self) -> watch::Receiver<Arc<Config>> {
        self.0.config.subscribe()
    }

    /// The text of the configuration in force, which need not be that of the file.
    pub fn config_text(&self) -> Arc<str> {
        self.0.config_text.borrow().clone()
    }

    pub fn config_file(&self) -> &Path {
        &self.0.options.config_file
    }

    /// The tree in which the board is read: `/` on a real one.
    pub fn root(&self) -> &Path {
        &self.0.options.root
    }

    /// The folder of the files that events and [`Self::save_snapshot`] name.
    pub fn snapshot_dir(&self) -> PathBuf {
        self.0.config.borrow().node.state_dir.join("snapshots")
    }

    /// Sent every `health.interval_s`, and at once on a change of state.
    pub fn health(&self) -> watch::Receiver<Arc<Health>> {
        self.0.health.subscribe()
    }

    /// Committed totals and live occupancy.
    pub fn counts(&self) -> watch::Receiver<Arc<CameraCounts>> {
        self.0.counts.subscribe()
    }

    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.0.progress.subscribe()
    }

    pub fn frames(&self) -> broadcast::Receiver<Arc<SceneFrame>> {
        self.0.frames.subscribe()
    }

    /// Events, once they are committed.
    pub fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.0.events.subscribe()
    }

    /// Why the agent is shutting down, if it is.
    pub fn stop_reason(&self) -> Option<String> {
        self.0.stop_reason.borrow().clone()
    }

    /// Whether the agent has stopped in order to be started again.
    pub fn wants_restart(&self) -> bool {
        *self.0.wants_restart.borrow()
    }

    /// The store's word that these events and totals are on disk.
    pub fn committed(&self, events: Vec<Event>, totals: Arc<Totals>) {
        self.0.totals.send_replace(Some(totals));
        for event in events {
            let _ = self.0.events.send(Arc::new(event));
        }
    }

    pub fn raise(&self, event: NewEvent) {
        self.tell(Request::Raise(event));
    }

    /// Raises or clears an alarm. It is listed in health, and each change is an event.
    pub fn set_alarm(&self, alarm: &str, message: Option<String>) {
        let before = match &message {
            Some(message) => self.draft().alarms.insert(alarm.to_owned(), message.clone()),
            None => self.draft().alarms.remove(alarm),
        };
        if before != message {
            let alarm = alarm.to_owned();
            self.raise(NewEvent::now(match message {
                Some(message) => {
                    tracing::warn!(alarm, "{}", message.lines().next().unwrap_or_default());
                    EventKind::AlarmRaised { alarm, message }
                }
                None => {
                    tracing::info!(alarm, "the alarm has cleared");
                    EventKind::AlarmCleared { alarm }
                }
            }));
        }
    }

    /// Writes the caller's own fields of the coming health messages.
    pub fn report(&self, write: impl FnOnce(&mut Health)) {
        write(&mut self.draft());
    }

    /// Limits the frames analysed per second, over all cameras.
    pub fn set_load_budget(&self, frames_per_s: Option<f64>) {
        self.0.load_budget.send_if_modified(|budget| std::mem::replace(budget, frames_per_s) != frames_per_s);
    }

    pub fn restart_worker(&self, reason: impl Into<String>) {
        self.tell(Request::RestartWorker(reason.into()));
    }

    /// Stops the whole agent cleanly and starts it again.
    pub fn restart(&self, reason: impl Into<String>) {
        self.tell(Request::Restart(reason.into()));
    }

    /// Changes a camera's rate until its `fps` is next changed in the configuration, or the service restarts.
    pub async fn set_rate(&self, camera: &str, fps: f64) -> Result<(), String> {
        self.ask(|reply| Request::SetRate { camera: camera.into(), fps, reply }).await
    }

    /// Pauses or resumes one camera, or all.
    pub async fn pause(&self, camera: Option<&str>, paused: bool) -> Result<(), String> {
        self.ask(|reply| Request::Pause { camera: camera.map(Into::into), paused, reply }).await
    }

    /// Sets totals back to zero. `None` stands for all.
    pub async fn reset_counter(&self, camera: Option<&str>, rule: Option<&str>) -> Result<(), String> {
        self.ask(|reply| Request::ResetCounter { camera: camera.map(Into::into), rule: rule.map(Into::into), reply })
            .await
    }

    /// The frame that was analysed last. Without `max_side`, it is as large as a snapshot.
    pub async fn picture(&self, camera: &str, max_side: Option<u32>) -> Result<Picture, String> {
        self.ask(|reply| Request::Picture { camera: camera.into(), max_side, reply }).await
    }

    /// Reads the configuration file again, as SIGHUP does.
    pub async fn reload(&self) -> Result<(), String> {
        self.ask(|reply| Request::Configure { change: Change::File, reply }).await
    }

    /// Runs with this text in place of the file's. Nothing is saved, so a restart undoes it.
    pub async fn try_config(&self, text: &str) -> Result<(), String> {
        self.ask(|reply| Request::Configure { change: Change::Text(text.into()), reply }).await
    }

    /// Runs with another model. Nothing is saved, so a restart undoes it.
    pub async fn try_model(&self, change: ModelChange) -> Result<(), String> {
        self.ask(|reply| Request::Configure { change: Change::Model(change), reply }).await
    }

    /// Saves what is on trial in the state folder. It stands in for the file, or for a model, until that is changed.
    pub async fn keep_config(&self) -> Result<(), String> {
        self.ask(|reply| Request::KeepConfig { reply }).await
    }

    pub(super) fn draft(&self) -> MutexGuard<'_, Health> {
        self.0.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn tell(&self, request: Request) {
        if let Err(mpsc::error::TrySendError::Full(_)) = self.0.requests.try_send(request) {
            self.draft().dropped.requests += 1;
        }
    }

    async fn ask<T>(&self, request: impl FnOnce(Reply<T>) -> Request) -> Result<T, String> {
        let (reply, answer) = oneshot::channel();
        self.tell(request(reply));
        answer.await.unwrap_or_else(|_| Err("the service is busy or restarting".into()))
    }
}
