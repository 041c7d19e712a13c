//! The HTTP side of the agent: the page, its JSON, `/metrics` and `/healthz`.

mod access;
mod app_state;
mod assets;
mod commands;
mod connections;
mod error_response;
mod export;
mod files;
mod history;
mod labels;
mod listener;
mod metrics;
mod previews;
mod recorder;
mod routes;
mod sessions;
mod sign_in;
mod teaching;
mod tls;
mod upload;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

pub use linewatch_core::command::{Rule, RuleChange, SavedIn};
use linewatch_core::config::Config;
use linewatch_core::config::http::HttpConfig;
use linewatch_core::counts::Counts;
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::history::HistoryReader;
use linewatch_core::track::SceneFrame;
use linewatch_core::update::JournalEntry;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::{broadcast, mpsc, watch};

use crate::access::AccessControl;
use crate::app_state::AppState;
pub use crate::commands::PageRequest;
use crate::connections::Connections;
pub use crate::previews::Preview;
use crate::recorder::Recorder;
use crate::sessions::Sessions;
pub use crate::teaching::{Lesson, PictureStep};
pub use crate::upload::Upload;

/// A result that takes time, or the reason for a refusal in words that the page can show.
pub type AsyncResult<T> = Pin<Box<dyn Future<Output = Result<T, String>> + Send>>;

/// The former name of [`AsyncResult`].
#[deprecated(note = "renamed to `AsyncResult`")]
pub type Answer<T> = AsyncResult<T>;

/// What the page shows and changes.
pub trait Appliance: Send + Sync {
    /// The active configuration.
    fn config(&self) -> Arc<Config>;
    /// Each health message.
    fn health(&self) -> watch::Receiver<Arc<Health>>;
    /// Each camera's counts, by its name.
    fn counts(&self) -> Arc<BTreeMap<String, Counts>>;
    /// Each event, once it is stored.
    fn events(&self) -> broadcast::Receiver<Arc<Event>>;
    /// The past. Without it, the page has only the events that it has seen itself.
    fn history(&self) -> Option<Arc<dyn HistoryReader>> {
        None
    }
    /// The latest step of a software update.
    fn update(&self) -> AsyncResult<Option<JournalEntry>>;
    /// The folder of the pictures that events name.
    fn snapshot_dir(&self) -> PathBuf;
    /// A camera's last analysed frame as a JPEG, with what was found in it.
    fn picture(&self, camera: &str, max_side: u32) -> AsyncResult<(Vec<u8>, Arc<SceneFrame>)>;
    /// The same, with what was found with too low a score.
    fn preview(&self, camera: &str, max_side: u32) -> AsyncResult<Preview> {
        let picture = self.picture(camera, max_side);
        Box::pin(async { picture.await.map(|(jpeg, frame)| Preview { jpeg, frame, weak_detections: Vec::new() }) })
    }
    /// Validates, applies and saves a change. It must run to its end even if the answer is dropped.
    fn change_rule(&self, change: RuleChange) -> AsyncResult<SavedIn>;
    /// The number of the configuration's revision.
    fn revision(&self) -> Option<u64> {
        None
    }
    /// Collects a camera's snapshot for labelling, or without one its newest frame.
    fn mark_wrong(&self, _camera: String, _snapshot: Option<String>) -> AsyncResult<()> {
        Box::pin(std::future::ready(Err("this appliance collects no frames".into())))
    }
    /// Carries out a command, and gives what was done with the reply's `data`.
    fn run_command(&self, _request: PageRequest) -> AsyncResult<(String, Option<Value>)> {
        not_offered()
    }
    /// The configuration's `tables` without their secrets, its `revision`, and the `labels` of each model.
    fn settings(&self) -> AsyncResult<Value> {
        not_offered()
    }
    /// A tar archive for support, which holds no password or key.
    fn support_archive(&self) -> AsyncResult<Vec<u8>> {
        not_offered()
    }
    /// The `blocks` of Modbus registers as a PLC would read them now, and the levels of the `wires`.
    fn plc_signals(&self) -> AsyncResult<Value> {
        not_offered()
    }
    /// Checks the machine, and gives the findings.
    fn findings(&self) -> AsyncResult<Value> {
        not_offered()
    }
    /// Stores a model where a command may name it, and gives its path.
    fn store_model(&self, _upload: Upload) -> AsyncResult<PathBuf> {
        not_offered()
    }
    /// Begins to teach a model, or without a lesson gives that up.
    fn teach(&self, _lesson: Option<Lesson>) -> Result<(), String> {
        Err("this appliance teaches no models".into())
    }
    /// Takes one picture for a lesson that is by hand, or takes one back.
    fn step_lesson(&self, _step: PictureStep) -> AsyncResult<()> {
        not_offered()
    }
    /// The last lesson, its `stage`, and what has come of it.
    fn teaching(&self) -> Value {
        serde_json::json!({"stage": "idle"})
    }
    /// Is told of events that the page's list has missed.
    fn count_missed_events(&self, _events: u64) {}
    /// Is told of each connection that was closed to make room for another.
    fn count_evicted_connection(&self) {}
}

fn not_offered<T: Send + 'static>() -> AsyncResult<T> {
    Box::pin(std::future::ready(Err("this appliance does not offer that".into())))
}

/// An `[http]` table that cannot be served.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SetupError {
    /// The key at fault, inside the table.
    pub key: &'static str,
    message: String,
}

impl SetupError {
    fn new(key: &'static str, message: impl ToString) -> Self {
        Self { key, message: message.to_string() }
    }
}

/// A server whose password and certificate have been read.
pub struct Server {
    address: SocketAddr,
    access: Arc<AccessControl>,
    tls: Option<tls::Identity>,
}

impl Server {
    /// Reads what `config` names, and opens no socket. `host_name` is the machine's own.
    pub fn new(config: &HttpConfig, host_name: &str) -> Result<Self, SetupError> {
        Ok(Self {
            address: config.address().map_err(|mistake| SetupError::new("listen", mistake))?,
            access: AccessControl::new(config, host_name)?.into(),
            tls: config.tls.as_ref().map(tls::identity).transpose()?,
        })
    }

    /// Opens the socket.
    pub async fn listen(&self) -> io::Result<TcpListener> {
        let listener = TcpListener::bind(self.address).await?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        tracing::info!("the page is at {scheme}://{}/", listener.local_addr()?);
        if self.tls.is_none() && !self.address.ip().is_loopback() {
            tracing::warn!("[http] has no `tls`, so its password crosses the network as plain text");
        }
        Ok(listener)
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self, listener: TcpListener, appliance: Arc<dyn Appliance>) {
        let (_none, renewals) = mpsc::channel(1);
        self.serve_renewing(listener, appliance, renewals).await;
    }

    /// [`Self::serve`], with each of `renewals` taking over if its password or certificate differs. That closes every
    /// connection, and keeps the socket and the page's history.
    pub async fn serve_renewing(
        self,
        listener: TcpListener,
        appliance: Arc<dyn Appliance>,
        renewals: mpsc::Receiver<Self>,
    ) {
        let recorder = Arc::new(Recorder::default());
        let serving = async {
            if let Err(error) = self.answer(listener, &appliance, &recorder, renewals).await {
                tracing::error!("the page is no longer served: {error}");
            }
        };
        tokio::join!(recorder.follow(&*appliance), serving);
    }

    async fn answer(
        mut self,
        listener: TcpListener,
        appliance: &Arc<dyn Appliance>,
        recorder: &Arc<Recorder>,
        mut renewals: mpsc::Receiver<Self>,
    ) -> io::Result<()> {
        let socket = listener.into_std()?;
        let counter = appliance.clone();
        let connections = Connections::new(move || counter.count_evicted_connection());
        let state_dir = appliance.config().node.state_dir.clone();
        let sessions = Arc::new(tokio::task::spawn_blocking(move || Sessions::read(state_dir)).await?);
        loop {
            let app =
                Arc::new(AppState::new(appliance.clone(), recorder.clone(), self.access.clone(), sessions.clone()));
            let acceptor = self.tls.as_ref().map(|tls| tls.acceptor.clone());
            let listener = TcpListener::from_std(socket.try_clone()?)?;
            self = tokio::select! {
                () = listener::serve(listener, acceptor, routes::router(app), connections.clone()) => return Ok(()),
                Some(renewed) = self.next_that_differs(&mut renewals) => renewed,
            };
            tracing::info!("the page has a new password or certificate");
        }
    }

    async fn next_that_differs(&self, renewals: &mut mpsc::Receiver<Self>) -> Option<Self> {
        loop {
            let other = renewals.recv().await?;
            let [own_chain, other_chain] = [self, &other].map(|server| server.tls.as_ref().map(|tls| &tls.chain_pem));
            if own_chain != other_chain || !self.access.has_the_password_of(&other.access) {
                return Some(other);
            }
        }
    }
}
