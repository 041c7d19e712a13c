//! The agent's side of the web page: joins the server to the agent's handle.

mod edit;
mod save;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::config::http::HttpConfig;
use linewatch_core::config::{Config, Problems};
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::track::SceneFrame;
use linewatch_core::update::{Journal, JournalEntry};
use linewatch_web::{Answer, Appliance, RuleChange, SavedIn, Server, SetupError};
use tokio::sync::{Mutex, broadcast, watch};
use tokio::task::{JoinSet, spawn_blocking};

use crate::agent::{CameraCounts, Handle};
use crate::failure::Failure;

const ALARM: &str = "http";
const RETRY: Duration = Duration::from_secs(2);

/// Reports a password, certificate or key that cannot be used.
pub fn check(config: &Config, problems: &mut Problems) {
    if let Some(Err(error)) = config.http.as_ref().map(server) {
        problems.add(&format!("http.{}", error.key), error);
    }
}

fn server(config: &HttpConfig) -> Result<Server, SetupError> {
    Server::new(config, &rustix::system::uname().nodename().to_string_lossy())
}

/// Serves while it lives, if there is an `[http]` table.
pub struct Site(JoinSet<()>);

impl Site {
    pub fn start(config: &Config, handle: Handle) -> Result<Self, Failure> {
        let mut tasks = JoinSet::new();
        match &config.http {
            Some(http) => drop(tasks.spawn(serve(server(http).map_err(Failure::bad_input)?, http.clone(), handle))),
            None => handle.set_alarm(ALARM, None),
        }
        Ok(Self(tasks))
    }

    /// Returns once the port is free.
    pub async fn stop(mut self) {
        self.0.shutdown().await;
    }
}

/// An address that is taken, or not yet up at boot, must not stop the counting: it is an alarm, and is tried again.
async fn serve(server: Server, config: HttpConfig, handle: Handle) {
    let mut has_warned = false;
    let listener = loop {
        match server.listen().await {
            Ok(listener) => break listener,
            Err(error) => {
                let message = format!("the page cannot be served on {}: {error}", config.listen);
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::error!("{message}");
                }
                handle.set_alarm(ALARM, Some(message));
                tokio::time::sleep(RETRY).await;
            }
        }
    };
    handle.set_alarm(ALARM, None);
    server.serve(listener, Arc::new(Agent { handle, saving: Arc::default() })).await;
}

struct Agent {
    handle: Handle,
    /// Held from reading the configuration until the changed one is saved.
    saving: Arc<Mutex<()>>,
}

impl Appliance for Agent {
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

    fn update(&self) -> Answer<Option<JournalEntry>> {
        let handle = self.handle.clone();
        let latest = spawn_blocking(move || Journal::read(handle.root()).entries.pop());
        Box::pin(async { latest.await.map_err(|error| error.to_string()) })
    }

    fn snapshot_dir(&self) -> PathBuf {
        self.handle.snapshot_dir()
    }

    fn picture(&self, camera: &str, max_side: u32) -> Answer<(Vec<u8>, Arc<SceneFrame>)> {
        let (handle, camera) = (self.handle.clone(), camera.to_owned());
        Box::pin(async move { handle.picture(&camera, Some(max_side)).await.map(|it| (it.jpeg, it.frame)) })
    }

    fn change_rule(&self, change: RuleChange) -> Answer<SavedIn> {
        let (handle, saving) = (self.handle.clone(), self.saving.clone());
        Box::pin(async move {
            let turn = saving.lock_owned().await;
            let work = tokio::spawn(async move {
                let _turn = turn;
                save::change_rule(&handle, &change).await
            });
            work.await.map_err(|error| error.to_string())?
        })
    }
}
